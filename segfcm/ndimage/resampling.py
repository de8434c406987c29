"""Coarse copies of an image in blocks of whole voxels, and the way back to its own grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.types import Floats, Spacing


def block_sizes(spacing: Spacing, target: float) -> tuple[int, ...]:
    """How many voxels along each axis come nearest to the length `target`."""
    return tuple(max(int(target / length + 0.5), 1) for length in spacing)


def shrink(array: NDArray[Any], blocks: Sequence[int]) -> Floats:
    """The mean of each block; a block that the border cuts repeats its last voxel."""
    for axis, size in enumerate(blocks):
        if size > 1:
            starts = np.arange(0, array.shape[axis], size)
            total = array.take(starts, axis).astype(np.float32, copy=False)
            for offset in range(1, size):
                total += array.take(starts + offset, axis, mode="clip")
            array = total
    return np.divide(array, np.prod(blocks), dtype=np.float32)


def enlarge(array: NDArray[Any], blocks: Sequence[int], shape: Sequence[int]) -> Floats:
    """Undo `shrink` by linear interpolation, giving an array of `shape`."""
    values = array.astype(np.float32, copy=False)
    for axis, size in reversed(list(enumerate(blocks))):
        if size > 1:
            place = ((np.arange(shape[axis], dtype=np.float32) + 0.5) / size - 0.5).clip(0)
            below = place.astype(np.intp)
            rise = np.diff(values, axis=axis, append=values.take([-1], axis)).take(below, axis)
            rise *= (place % 1).reshape(-1, *[1] * (array.ndim - axis - 1))
            values = np.add(values.take(below, axis), rise, out=rise)
    return values
