"""Bringing one image onto the grid of another, by world position."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.parallel import thread_count

_SAME_PLACE = 0.01  # voxels; headers round their geometry


def _name(image: Image) -> str:
    return str(image.source.path) if image.source else "the array"


def _size(image: Image) -> tuple[int, ...]:
    return (*image.shape[::-1], 1)[:3]


def align(image: Image, onto: Image, *, nearest: bool) -> NDArray[Any]:
    """The array of `image` on the grid of `onto`, shape (*onto.shape[, channel]).

    It is the same array if the grids agree, or if either has no world position and the shapes
    do. Otherwise `nearest` keeps the type and gives 0 outside `image`; linear interpolation gives
    float32, with NaN outside `image` and on its padding.
    """
    shape = (*onto.shape, *image.array.shape[image.ndim :])
    same_size = _size(image) == _size(onto)
    untouched = image.array if image.shape == onto.shape else None
    if not (image.geometry.oriented and onto.geometry.oriented):
        if not same_size:
            raise InputError(
                f"{_name(image)} has shape {image.shape} and {_name(onto)} has {onto.shape}, "
                "with no world position to match them by; save both on one grid"
            )
        return image.array.reshape(shape) if untouched is None else untouched
    to_index = np.linalg.solve(image.affine, onto.affine)
    corners = np.array([*itertools.product(*((0, n - 1) for n in _size(onto)), [1])]).T
    if same_size and np.abs(to_index @ corners - corners).max() < _SAME_PLACE:
        return image.array.reshape(shape) if untouched is None else untouched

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
