"""The way out: each map in the format and on the grid of the image that it belongs to."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.palette import palette

Kind = Literal["labels", "memberships", "scalar", "regions"]

_WRITERS = {name: name for name in ("nifti", "nrrd", "mha", "tiff", "npy")} | {"slices": "tiff"}


def _stacked(array: NDArray[Any], like: Image, kind: Kind) -> NDArray[Any]:
    """`array` in the type of its kind, with the shape (map, z, y, x)."""
    dtype = np.dtype("<u4" if kind == "regions" else "<f4")
    if kind == "labels":
        dtype = np.min_scalar_type(int(array.max()))
        if array.dtype in (np.uint16, np.uint32):  # One map has one type throughout a cohort.
            dtype = array.dtype
    maps = np.asarray(array, dtype)
    if kind != "memberships":
        maps = maps[None] if maps.ndim == like.ndim else np.moveaxis(maps, -1, 0)
    if maps.shape[1:] != like.shape:
        raise ValueError(f"a map has shape {array.shape}, but the image has {like.shape}")
    return maps if like.ndim == 3 else maps[:, None]


def write_map(
    folder: Path,
    name: str,
    array: NDArray[Any],
    like: Image,
    *,
    kind: Kind,
    tissues: Sequence[str | None] | None = None,
) -> Path:
    """Write a map on the grid of an image, in the format that suits the image's own.

    Parameters
    ----------
    folder : Path
    name : str
        The file's name without an extension.
    array : ndarray of shape `like.shape`
        Memberships have a first axis of clusters as well, and a scalar map may have a last axis
        of channels.
    like : Image
        Only its geometry and format are used.
    kind : {"labels", "regions", "memberships", "scalar"}
        Labels are stored as uint8, unless they are uint16 or uint32 or need that range. Regions
        are uint32, and the others float32.
    tissues : sequence of str or None, optional
        The names of labels 1, 2 and so on, for the colours of an indexed PNG.

    Returns
    -------
    Path
        The file. The same array always gives the same bytes.

    Examples
    --------
    >>> write_map(folder, "labels", result.labels, image, kind="labels").name  # doctest: +SKIP
    'labels.nii.gz'
    """
    maps, stem = _stacked(array, like, kind), Path(folder, name)
    writer = _WRITERS.get(like.source.format if like.source else "")
    if writer is None and (like.medical or like.ndim == 3 or like.geometry.oriented):
        writer = "nifti"
    if writer is None and maps.dtype == np.uint8:
        from segfcm.io.pictures import write_labels

        return write_labels(stem, maps[0, 0], palette(tissues))
    return import_module(f"segfcm.io.{writer or 'tiff'}").write(stem, maps, like)


def write_cutout(folder: Path, name: str, opacity: NDArray[Any], like: Image) -> Path:
    """Write a picture with a soft transparent ground, as an RGBA PNG.

    Parameters
    ----------
    folder : Path
    name : str
        The file's name without an extension.
    opacity : ndarray of shape (y, x)
        From 0, transparent, to 1.
    like : Image
        A 2-D grey or colour image. uint8 and uint16 keep their values; others are stretched to
        uint8. Wholly transparent pixels are made black, so that the file keeps no hidden ground.

    Returns
    -------
    Path
    """
    from segfcm.io.pictures import write_rgba

    if like.ndim != 2 or not (like.colour or like.channels == 1):
        raise InputError("a cut-out picture needs a 2-D grey or colour image")
    values = np.atleast_3d(like.array)
    if values.dtype not in (np.uint8, np.uint16):
        finite = values[np.isfinite(values)].astype(float)
        share = (values - finite.min()) / (np.ptp(finite) or 1)
        values = np.rint(255 * np.nan_to_num(share).clip(0, 1)).astype(np.uint8)
    samples = np.empty((*like.shape, 4), values.dtype)
    samples[..., 3] = np.rint(np.clip(opacity, 0, 1) * float(np.iinfo(values.dtype).max))
    samples[..., :3] = values * (samples[..., 3:] > 0)
    return write_rgba(Path(folder, f"{name}.png"), samples)


def to_nibabel(array: NDArray[Any], like: Image, *, kind: Kind = "labels") -> Any:
    """Make a nibabel image of a map on the grid of an image.

    Parameters
    ----------
    array, like, kind
        As for `write_map`.

    Returns
    -------
    nibabel.Nifti1Image
        Shape (x, y, z[, map]), with the geometry of `like`.

    Examples
    --------
    >>> from segfcm import io
    >>> image = io.from_array(np.ones((2, 5, 6)), spacing=(3, 1, 1))
    >>> to_nibabel(image.array, image).shape
    (6, 5, 2)
    """
    from segfcm.io import nifti

    return nifti.to_nibabel(_stacked(array, like, kind).copy(), like)


def to_simpleitk(array: NDArray[Any], like: Image, *, kind: Kind = "labels") -> Any:
    """Make a SimpleITK image of a map on the grid of an image.

    Parameters
    ----------
    array, like, kind
        As for `write_map`.

    Returns
    -------
    SimpleITK.Image
        With the geometry of `like`. Several maps make a vector image. A slice with a position in
        the patient is a volume of depth one, as ITK reads it.

    Examples
    --------
    >>> from segfcm import io
    >>> image = io.from_array(np.ones((2, 5, 6)), spacing=(3, 1, 1))
    >>> to_simpleitk(image.array, image).GetSpacing()
    (1.0, 1.0, 3.0)
    """
    from segfcm.io import itk

    return itk.to_simpleitk(_stacked(array, like, kind), like)


def check_seg(like: Image) -> None:
    """Raise `InputError` if `write_seg` would refuse an image. Call it before the work starts.

    Parameters
    ----------
    like : Image
    """
    from segfcm.io.dicom.seg import check_source

    check_source(like)


def write_seg(folder: Path, labels: NDArray[Any], like: Image, names: Sequence[str]) -> Path:
    """Write labels as `segmentation.dcm`, a DICOM SEG on the source slices.

    Parameters
    ----------
    folder : Path
    labels : ndarray of shape `like.shape`
    like : Image
        Read from DICOM.
    names : sequence of str
        The names of labels 1, 2 and so on.

    Returns
    -------
    Path
    """
    from segfcm.io.dicom.seg import write

    return write(Path(folder, "segmentation.dcm"), labels, like, names)
