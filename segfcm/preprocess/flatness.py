"""Weights that let voxels of one pure tissue count, and mixed ones at borders count little."""

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import FACES, Grid
from segfcm.kernels import Array, backend, threads_for
from segfcm.ndimage.subsampling import subsample
from segfcm.parallel import map_ranges

_SAMPLES_PER_TASK = 1 << 14


def flatness(
    stack: Array, grid: Grid, index: NDArray[np.intp], width: float = 1
) -> NDArray[np.float32]:
    """Weights near 1 where the image is flat, and near 0 at edges and on the surface of the mask.

    They are `exp(-(gradient / (width * median gradient))^2)` at the flat `index` of `stack`, which
    is (channel, z, y, x).
    """
    rows, take = stack.reshape(stack.shape[0], -1), backend(stack).take
    squared, interior = (
        np.empty((stack.shape[0], len(index)), np.float32),
        np.empty(len(index), bool),
    )

    def measure(start: int, stop: int) -> None:
        around, found = grid.shifted(index[start:stop], FACES)
        steps = take(rows, around.ravel()).reshape(-1, 2, 3, stop - start)
        slopes = (steps[:, 0] - steps[:, 1]) * grid.nearness.astype(np.float32)[:, None]
        squared[:, start:stop] = np.square(slopes).sum(axis=1)
        interior[start:stop] = found[np.tile(grid.fine_axes, 2) == 1].all(axis=0)

    with threads_for(stack):
        map_ranges(measure, len(index), _SAMPLES_PER_TASK)
    typical = np.maximum(np.median(subsample(squared, 20_000), axis=1, keepdims=True), 1e-6)
    steepness = (squared / (typical * np.float32(width**2))).mean(axis=0)
    return np.exp(-np.minimum(steepness, 30)) * interior + np.float32(1e-4)
