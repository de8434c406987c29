"""Binary morphology with balls measured in millimetres, on 2-D and 3-D masks.

Whole-array shifts of bytes make these tens of times faster than `scipy.ndimage`'s.
Nothing is assumed beyond the border of the image, so a cut-off object is not eroded there.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.types import Box, Mask, Spacing

_RADIUS_SQUARED = 126  # In the units of `dilate`: two squared lengths must add up within a byte.


def _margined(mask: Mask, margins: Sequence[int], fill: bool) -> tuple[Mask, Box]:
    """`mask` with room after each row and plane, so that it can be shifted as one flat run."""
    inner = tuple(map(slice, mask.shape))
    roomy = np.full(np.add(mask.shape, [0, *margins[1:]]), fill)
    roomy[inner] = mask
    return roomy, inner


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
    """Everything within `radius` of `mask`; squared distances are rounded to 1% of radius²."""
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
    """The part of `mask` farther than `radius` from its outside."""
    return ~dilate(~mask, radius, spacing)


def close(mask: Mask, radius: float, spacing: Spacing) -> Mask:
    """`mask` with every gap filled that a ball of `radius` cannot enter."""
    margins = [int(radius / length) + 1 for length in spacing]
    padded = np.pad(mask, [(margin, margin) for margin in margins], "edge")
    closed = erode(dilate(padded, radius, spacing), radius, spacing)
    return closed[tuple(slice(margin, -margin) for margin in margins)]


def spread(mask: Mask, within: Mask, distance: float, spacing: Spacing) -> Mask:
    """Grow `mask` from face to face through `within`, by about `distance`."""
    finest, margins = min(spacing), [1] * mask.ndim
    (mask, inner), (within, _) = _margined(mask, margins, False), _margined(within, margins, False)
    flat = mask.ravel()
    for step in range(round(distance / finest)):
        grown = flat.copy()
        for stride, length in zip(mask.strides, spacing, strict=True):
            # Coarser axes rest on some steps, to keep pace.
            if int((step + 1) * finest / length + 0.5) > int(step * finest / length + 0.5):
                grown[stride:] |= flat[:-stride]
                grown[:-stride] |= flat[stride:]
        flat |= grown & within.ravel()
    return mask[inner].copy()


def between(mask: Mask) -> Mask:
    """What has `mask` on both sides along at least two axes: a hull that gaps do not drain."""
    axes = np.zeros(mask.shape, np.uint8)
    for axis, length in enumerate(mask.shape):
        place = np.arange(1, length + 1, dtype=np.min_scalar_type(length))
        place = place.reshape(-1, *[1] * (mask.ndim - axis - 1))
        ahead, behind = ((mask * p).max(axis, keepdims=True) >= p for p in (place, place[::-1]))
        axes += ahead & behind
    return axes >= 2
