"""Coarse copies of an image in blocks of whole voxels, and the way back to its own grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.ndimage.types import Floats, Spacing
from segfcm.parallel import map_rows


def block_sizes(spacing: Spacing, target: float) -> tuple[int, ...]:
    """How many voxels along each axis come nearest to the length `target`."""
    return tuple(max(int(target / length + 0.5), 1) for length in spacing)


def shrink(array: NDArray[Any], blocks: Sequence[int]) -> Floats:
    """Average an array in blocks. A block that the border cuts repeats its last voxel.

    Parameters
    ----------
    array : ndarray of shape ([z,] y, x)
    blocks : sequence of int
        The number of voxels in a block along each axis.

    Returns
    -------
    means : float32 array with one value for each block

    Examples
    --------
    >>> shrink(np.array([[0, 2, 4, 6]]), (1, 2)).tolist()
    [[1.0, 5.0]]
    """
    for axis, size in enumerate(blocks):
        if size > 1:
            starts = np.arange(0, array.shape[axis], size)
            total = array.take(starts, axis).astype(np.float32, copy=False)
            for offset in range(1, size):
                total += array.take(starts + offset, axis, mode="clip")
            array = total
    return np.divide(array, np.prod(blocks), dtype=np.float32)


def enlarge(
    array: NDArray[Any], blocks: Sequence[int], shape: Sequence[int], out: Floats | None = None
) -> Floats:
    """Undo `shrink` by linear interpolation between the centres of the blocks.

    Parameters
    ----------
    array : ndarray of shape ([z,] y, x)
    blocks : sequence of int
        The number of voxels in a block along each axis.
    shape : sequence of int
        The shape of the fine grid.
    out : contiguous float32 array, optional
        Where to write the result.

    Returns
    -------
    out : float32 array of `shape`

    Examples
    --------
    >>> enlarge(np.array([[1, 5]]), (1, 2), (1, 4)).tolist()
    [[1.0, 2.0, 4.0, 5.0]]
    """
    coarse = np.ascontiguousarray(array, np.float32).reshape(-1, *array.shape[-2:])
    out = np.empty(shape, np.float32) if out is None else out
    fine = out.reshape(-1, *shape[-2:])
    places = [
        ((np.arange(length) + 0.5) / size - 0.5).clip(0, count - 1).astype(np.float32)
        for length, size, count in zip(fine.shape, (1, *blocks)[-3:], coarse.shape, strict=True)
    ]

    def work(start: int, stop: int) -> None:
        _enlarge_rows(coarse, *places, start, stop, np.zeros(coarse.shape[2] + 1, np.float32), fine)

    map_rows(work, fine.shape)
    return out


@kernel
def _enlarge_rows(
    coarse: Floats,
    planes: Floats,
    lines: Floats,
    columns: Floats,
    start: int,
    stop: int,
    blend: Floats,
    out: Floats,
) -> None:
    """Blend the four coarse rows around each row of `out`, then interpolate along that blend."""
    depth, height, width = coarse.shape
    for row in range(start, stop):
        z, y = row // len(lines), row % len(lines)
        k, j = int(planes[z]), int(lines[y])
        up, down = planes[z] - np.float32(k), lines[y] - np.float32(j)
        above, below = min(k + 1, depth - 1), min(j + 1, height - 1)
        a, b, c, d = coarse[k, j], coarse[k, below], coarse[above, j], coarse[above, below]
        for i in range(width):
            near, far = a[i] + down * (b[i] - a[i]), c[i] + down * (d[i] - c[i])
            blend[i] = near + up * (far - near)
        target = out[z, y]
        for x in range(len(columns)):
            left = np.uint32(columns[x])
            rise = blend[left + np.uint32(1)] - blend[left]
            target[x] = blend[left] + (columns[x] - np.float32(left)) * rise
