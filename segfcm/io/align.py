"""Bringing one image onto the grid of another, by world position."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.parallel import thread_count
from segfcm.progress import notice

_SAME_PLACE = 0.01  # voxels; headers round their geometry
_MUCH = 0.25  # of a mask; less is usual where the image is a slab


def _name(image: Image) -> str:
    return str(image.source.path) if image.source else "the array"


def _size(image: Image) -> tuple[int, ...]:
    return (*image.shape[::-1], 1)[:3]


def _corners(image: Image) -> NDArray[Any]:
    """The indices of the eight corner voxels, as columns (x, y, z, 1)."""
    return np.array([*itertools.product(*((0, n - 1) for n in _size(image)), [1])]).T


def _lost_position(image: Image, onto: Image) -> bool:
    """Whether `image` lies where a library puts a bare array, and `onto` lies elsewhere."""
    axes = image.affine[:3, :3]
    by_default = any(np.array_equal(np.sign(axes), np.diag([s, s, 1])) for s in (1, -1))
    if not by_default or image.affine[:3, 3].any():
        return False
    own, other = (np.sort(each.affine @ _corners(each)) for each in (image, onto))
    return not np.allclose(own, other, atol=_SAME_PLACE * min(onto.geometry.steps(3)))


def _share_outside(image: Image, onto: Image) -> float:
    """The share of a label map's marked voxels that `onto` does not cover, from a sample."""
    marked = np.flatnonzero(image.array.reshape(-1, image.channels)[:, 0])
    if not len(marked):
        return 0.0
    index = np.unravel_index(marked[:: len(marked) // 10_000 + 1], _size(image)[::-1])[::-1]
    there = np.linalg.solve(onto.affine, image.affine)[:3] @ [*index, np.ones(len(index[0]))]
    # One slice is expected to meet only a part of a volume.
    inside = ((there > -0.5) & (there < np.reshape(_size(onto), (3, 1)) - 0.5))[: onto.ndim]
    return float(1 - inside.all(0).mean())


def align(
    image: Image, onto: Image, *, nearest: bool, note: Callable[[str], object] = notice
) -> NDArray[Any]:
    """Bring an image onto the grid of another, by world position.

    Parameters
    ----------
    image, onto : Image
    nearest : bool
        True keeps the type and gives 0 outside `image`. False interpolates linearly and gives
        float32, with NaN outside `image` and on its padding.
    note : callable, optional
        Gets a sentence if `image` has lost its position or lies largely outside `onto`. By default
        that is logged.

    Returns
    -------
    ndarray of shape (*onto.shape[, channel])
        The array of `image` itself if the grids agree, or if the shapes do and one of the two has
        no world position.

    Examples
    --------
    >>> from segfcm import io
    >>> align(io.from_array([[0, 1]]), io.from_array([[5, 9]]), nearest=True).tolist()
    [[0, 1]]
    """
    shape = (*onto.shape, *image.array.shape[image.ndim :])
    same_size = _size(image) == _size(onto)
    role = "A mask or label map" if nearest else "A channel or prior"  # Notes hold no file name.
    untouched = image.array if image.shape == onto.shape else None
    if not (image.geometry.oriented and onto.geometry.oriented):
        if not same_size:
            raise InputError(
                f"{_name(image)} has shape {image.shape} and {_name(onto)} has {onto.shape}, "
                "with no world position to match them by; save both on one grid"
            )
        return image.array.reshape(shape) if untouched is None else untouched
    to_index = np.linalg.solve(image.affine, onto.affine)
    corners = _corners(onto)
    if same_size and np.abs(to_index @ corners - corners).max() < _SAME_PLACE:
        return image.array.reshape(shape) if untouched is None else untouched
    if same_size and _lost_position(image, onto):
        note(
            f"{role} has the image's shape but no position of its own; it was laid voxel on voxel."
        )
        return image.array.reshape(shape) if untouched is None else untouched
    if _size(image) == _size(onto)[::-1] and _lost_position(image, onto):
        raise InputError(
            f"{_name(image)} has no position of its own, and the shape of {_name(onto)} with its "
            "axes reversed; save it again with the header of that image"
        )

    def resample(values: NDArray[Any], linear: bool) -> NDArray[Any]:
        return _resample(values.reshape(_size(image)[::-1]), to_index, _size(onto), linear)

    values = image.array.reshape(*image.shape, -1)
    if not nearest:
        values = values.astype(np.float32)
        if image.valid is not None:
            values[~image.valid] = np.nan
    maps = [resample(values[..., at], not nearest) for at in range(image.channels)]
    blank = not maps[0].any() if nearest else np.isnan(maps[0]).all()
    if blank and not resample(np.ones(image.shape, np.uint8), False).any():
        raise InputError(
            f"{_name(image)} does not overlap {_name(onto)} in world coordinates; "
            "register the two, or check that they belong together"
        )
    if nearest and (share := _share_outside(image, onto)) > _MUCH:
        note(f"{role} lies {share:.0%} outside the image; check that the two belong together.")
    return (np.stack(maps, axis=-1) if len(maps) > 1 else maps[0]).reshape(shape)


def _resample(
    values: NDArray[Any], to_index: NDArray[Any], size: tuple[int, ...], linear: bool
) -> NDArray[Any]:
    import SimpleITK as sitk

    # ITK's grids cannot shear, but its transforms can, so both grids are plain index space.
    resampler = sitk.ResampleImageFilter()
    resampler.SetTransform(sitk.AffineTransform(to_index[:3, :3].ravel(), to_index[:3, 3]))
    resampler.SetSize(size)
    resampler.SetInterpolator(sitk.sitkLinear if linear else sitk.sitkNearestNeighbor)
    resampler.SetDefaultPixelValue(np.nan if linear else 0)
    resampler.SetNumberOfThreads(thread_count())
    return sitk.GetArrayFromImage(resampler.Execute(sitk.GetImageFromArray(values, False)))
