"""Homomorphic illumination correction."""

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid
from segfcm.preprocess.denoise import gaussian


def illumination_field(
    stack: NDArray[np.float32], grid: Grid, colour: bool, sigma: float | None
) -> NDArray[np.float32]:
    """The smooth positive field, (1 or channels, z, y, x), that (channel, z, y, x) is divided by."""
    light = stack.mean(axis=0, keepdims=True) if colour else stack
    sigma = sigma or max(np.multiply(grid.steps, grid.mask.shape)) / 12
    smooth = gaussian(np.log(np.maximum(light, 0.01)) * grid.mask, grid, sigma)
    return np.exp(smooth - smooth[:, grid.mask].mean(axis=1)[:, None, None, None])
