"""The table of objects: one row of measurements for each."""

import csv
import io
from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry

Table = dict[str, NDArray[Any]]
"""Columns by name, as `pandas.DataFrame` takes them."""


def measure_objects(
    objects: ArrayLike,
    intensity: ArrayLike | None = None,
    membership: ArrayLike | None = None,
    *,
    geometry: Geometry | None = None,
) -> Table:
    """Measure the size, place, brightness and shape of each numbered object.

    Parameters
    ----------
    objects : array of int, shape ([z,] y, x)
        Each object's number on its voxels, and 0 elsewhere.
    intensity : array, shape ([z,] y, x[, channel]), optional
        The image.
    membership : array, shape ([z,] y, x), optional
        The membership of the objects' cluster.
    geometry : Geometry, optional
        Where the voxels lie, as in `Image.geometry`. Without it, lengths are in voxels.

    Returns
    -------
    dict of str to array
        One column a key and one row an object, by ascending label:

        - ``label``.
        - ``size_mm2`` or ``size_ml`` where the spacing is known, and always ``size_voxels``.
        - ``centroid_z``, ``_y``, ``_x`` as array indices, and ``position_r_mm``, ``_a_mm``,
          ``_s_mm`` where the patient's axes are known.
        - ``mean_intensity``, or ``mean_intensity_1``, ``_2``, ... for channels.
        - ``major_axis`` and ``minor_axis`` of the ellipse or ellipsoid with the same second
          moments, with ``_mm`` where the spacing is known, and its ``eccentricity``.
        - ``mean_membership``.
        - ``on_border``: whether the edge of the image cuts the object.

    Examples
    --------
    >>> table = measure_objects([[1, 1, 0, 2]], [[10, 20, 0, 7]])
    >>> table["size_voxels"].tolist(), table["mean_intensity"].tolist()
    ([2, 1], [15.0, 7.0])
    """
    objects, geometry = np.asarray(objects), geometry or Geometry()
    ndim = objects.ndim
    if ndim not in (2, 3) or objects.dtype.kind not in "biu":
        raise InputError(f"expected 2-D or 3-D integer labels, got {objects.dtype} {objects.shape}")
    index = np.flatnonzero(objects > 0)
    owner = objects.reshape(-1)[index].astype(np.intp)
    # Neighbours mostly share their object, so sums are taken over runs first.
    starts = np.flatnonzero(np.diff(owner, prepend=0))
    sizes = np.bincount(owner[starts], np.diff(starts, append=len(owner))).astype(np.intp)
    labels = np.flatnonzero(sizes)

    def mean(values: NDArray[Any]) -> NDArray[np.float64]:
        runs = np.add.reduceat(values, starts, dtype=float)
        return np.bincount(owner[starts], runs)[labels] / sizes[labels]

    def means(name: str, image: ArrayLike) -> Table:
        image = np.asarray(image)
        if image.shape[:ndim] != objects.shape:
            raise InputError(f"the {name} has shape {image.shape}, the objects {objects.shape}")
        channels = image.reshape(objects.size, -1).take(index, axis=0).T
        if len(channels) == 1:
            return {f"mean_{name}": mean(channels[0])}
        return {f"mean_{name}_{n}": mean(channel) for n, channel in enumerate(channels, 1)}

    places = _places_of(index, objects.shape)
    centroids = np.array([mean(place) for place in places])
    # A voxel is a box of side 1, whose own variance is 1/12.
    moments = np.tile(np.eye(ndim) / 12, (len(labels), 1, 1))
    for a, b in combinations_with_replacement(range(ndim), 2):
        moments[:, a, b] += mean(places[a] * places[b]) - centroids[a] * centroids[b]
        moments[:, b, a] = moments[:, a, b]
    rims = [objects.take([0, -1], axis) for axis in range(ndim) if objects.shape[axis] > 1]
    return {
        "label": labels,
        **_sizes(sizes[labels], ndim, geometry),
        **_places(centroids, geometry),
        **({} if intensity is None else means("intensity", intensity)),
        **_shapes(moments, geometry),
        **({} if membership is None else means("membership", membership)),
        "on_border": np.isin(labels, np.concatenate([[0], *(rim.ravel() for rim in rims)])),
    }


def table_csv(table: Mapping[str, NDArray[Any]]) -> str:
    """Write a table of columns as CSV text, with six significant digits.

    Parameters
    ----------
    table : mapping of str to array
        Columns of equal length, as from `measure_objects`.

    Examples
    --------
    >>> table_csv({"label": np.array([1]), "size_ml": np.array([1 / 3])}).splitlines()
    ['label,size_ml', '1,0.333333']
    """
    columns = [
        np.char.mod("%.6g", column) if column.dtype.kind == "f" else column
        for column in table.values()
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([table.keys(), *zip(*columns, strict=True)])
    return text.getvalue()


def _places_of(index: NDArray[np.intp], shape: tuple[int, ...]) -> NDArray[np.float64]:
    """`np.unravel_index` as floats, several times sooner."""
    places = np.empty((len(shape), len(index)))
    for axis in reversed(range(len(shape))):
        rest = index // shape[axis]
        places[axis], index = index - rest * shape[axis], rest
    return places


def _sizes(counts: NDArray[np.intp], ndim: int, geometry: Geometry) -> Table:
    if not geometry.calibrated:
        return {"size_voxels": counts}
    size = counts * geometry.voxel_size(ndim)
    return {
        **({"size_mm2": size} if ndim == 2 else {"size_ml": size / 1000}),
        "size_voxels": counts,
    }


def _places(centroids: NDArray[np.float64], geometry: Geometry) -> Table:
    ndim = len(centroids)
    table = {f"centroid_{axis}": row for axis, row in zip("zyx"[-ndim:], centroids, strict=True)}
    if geometry.oriented and geometry.calibrated:
        world = geometry.affine[:3, :ndim] @ centroids[::-1] + geometry.affine[:3, 3:]
        table |= {f"position_{axis}_mm": row for axis, row in zip("ras", world, strict=True)}
    return table


def _shapes(moments: NDArray[np.float64], geometry: Geometry) -> Table:
    ndim = moments.shape[1]
    to_world = geometry.affine[:3, :ndim][:, ::-1]
    variances = np.linalg.eigvalsh(to_world @ moments @ to_world.T)[:, -ndim:]
    # Along a semi-axis of length a, a solid ellipsoid has the variance a² / (ndim + 2).
    axes = 2 * np.sqrt((ndim + 2) * variances)
    unit = "_mm" if geometry.calibrated else ""
    return {
        f"major_axis{unit}": axes[:, -1],
        f"minor_axis{unit}": axes[:, 0],
        "eccentricity": np.sqrt(1 - variances[:, 0] / variances[:, -1]),
    }
