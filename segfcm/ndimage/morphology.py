"""Binary morphology with balls measured in millimetres, on 2-D and 3-D masks.

Each step shifts a whole array of bytes, which is several times faster than `scipy.ndimage`.
Nothing is assumed beyond the border of the image, so an object that it cuts is not eroded there.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.types import Box, Mask, Spacing

_RADIUS_SQUARED = 126  # In the units of `dilate`: two squared lengths must add up within a byte.


def _margined(mask: Mask, margins: Sequence[int], fill: bool) -> tuple[Mask, Box]:
    """Pad the end of each row and plane, so that a shift of the flat array does not wrap.

    Returns the padded mask, and the box of the original in it.
    """
    inner = tuple(map(slice, mask.shape))
    padded = np.full(np.add(mask.shape, [0, *margins[1:]]), fill)
    padded[inner] = mask
    return padded, inner


def combine_neighbours(array: NDArray[Any], combine: np.ufunc, axes: Iterable[int]) -> NDArray[Any]:
    """Apply `combine` over each window of three voxels along each of `axes`."""
    for axis in axes:
        before, array = np.moveaxis(array, axis, 0), array.copy()
        after = np.moveaxis(array, axis, 0)
        combine(after[1:], before[:-1], out=after[1:])
        combine(after[:-1], before[1:], out=after[:-1])
        for end in (0, -1):  # The border repeats itself.
            combine(after[end], before[end], out=after[end])
    return array


def majority(mask: Mask, spacing: Spacing) -> Mask:
    """`mask` smoothed by a vote among neighbours that are less than 2 mm away."""
    axes = [axis for axis, length in enumerate(spacing) if length < 2]
    return combine_neighbours(mask.view(np.uint8), np.add, axes) > 3 ** len(axes) // 2


def dilate(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """Add everything within `radius` of a mask.

    Squared distances are rounded to 1% of the squared radius.

    Parameters
    ----------
    mask : bool array of shape ([z,] y, x)
    radius : float
        In the units of `spacing`.
    spacing : sequence of float
        The size of a voxel along each axis.

    Returns
    -------
    dilated : bool array shaped like `mask`

    Examples
    --------
    >>> int(dilate(np.pad([[True]], 3), 2, (2, 1)).sum())
    7
    """
    steps = [min(int(radius / d), n - 1) for d, n in zip(spacing, mask.shape, strict=True)]
    squared, inner = _margined(~mask, steps, True)
    flat = squared.view(np.uint8).ravel()
    flat *= _RADIUS_SQUARED + 1
    for count, stride, length in zip(steps, squared.strides, spacing, strict=True):
        before = flat.copy()
        for step in range(1, count + 1):
            moved = before + int(_RADIUS_SQUARED * (step * length / radius) ** 2)
            shift = step * stride
            np.minimum(flat[shift:], moved[:-shift], out=flat[shift:])
            np.minimum(flat[:-shift], moved[shift:], out=flat[:-shift])
    return flat.reshape(squared.shape)[inner] <= _RADIUS_SQUARED


def erode(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """The part of `mask` farther than `radius` from its outside. Arguments are as in `dilate`."""
    return ~dilate(~mask, radius, spacing)


def close(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """`mask` with every gap filled that a ball of `radius` cannot enter; see `dilate`."""
    margins = [int(radius / length) + 1 for length in spacing]
    padded = np.pad(mask, [(margin, margin) for margin in margins], "edge")
    closed = erode(dilate(padded, radius, spacing), radius, spacing)
    return closed[tuple(slice(margin, -margin) for margin in margins)]


def spread(mask: Mask, within: Mask, distance: float, spacing: Spacing) -> Mask:
    """Grow a mask through another one, face to face: a geodesic dilation.

    Parameters
    ----------
    mask : bool array of shape ([z,] y, x)
    within : bool array shaped like `mask`
        The voxels that may be entered.
    distance : float
        About how far to grow, in the units of `spacing`.
    spacing : sequence of float
        The size of a voxel along each axis.

    Returns
    -------
    grown : bool array shaped like `mask`
    """
    finest, margins = min(spacing), [1] * mask.ndim
    (mask, inner), (within, _) = _margined(mask, margins, False), _margined(within, margins, False)
    flat = mask.ravel()
    for step in range(round(distance / finest)):
        grown = flat.copy()
        for stride, length in zip(mask.strides, spacing, strict=True):
            # An axis with longer voxels skips some steps, so all grow by the same distance.
            if int((step + 1) * finest / length + 0.5) > int(step * finest / length + 0.5):
                grown[stride:] |= flat[:-stride]
                grown[:-stride] |= flat[stride:]
        flat |= grown & within.ravel()
    return mask[inner].copy()


def between(mask: Mask) -> Mask:
    """The voxels that have `mask` on both sides along two axes or more.

    Unlike `fill_holes`, this also fills an outline that has gaps.
    """
    axes = np.zeros(mask.shape, np.uint8)
    for axis, length in enumerate(mask.shape):
        place = np.arange(1, length + 1, dtype=np.min_scalar_type(length))
        place = place.reshape(-1, *[1] * (mask.ndim - axis - 1))
        ahead, behind = ((mask * p).max(axis, keepdims=True) >= p for p in (place, place[::-1]))
        axes += ahead & behind
    return axes >= 2


def surface(mask: Mask) -> Mask:
    """The voxels of `mask` that have a face on its outside or on the border of the image."""
    interior = mask.copy()
    for axis in np.flatnonzero(np.array(mask.shape) > 1):
        source, target = np.moveaxis(mask, axis, 0), np.moveaxis(interior, axis, 0)
        target[1:] &= source[:-1]
        target[:-1] &= source[1:]
        target[[0, -1]] = False
    return mask & ~interior
