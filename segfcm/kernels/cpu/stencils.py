"""Linear filters given as offsets and weights, and the masked Gaussian that is built on them."""

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid
from segfcm.jit import kernel, scalar
from segfcm.parallel import map_ranges

Floats = NDArray[np.float32]
Offsets = NDArray[np.intp]
"""Shape (taps, 3): z, y, x."""

VOXELS_A_TASK = 1 << 19


def correlate(volume: Floats, offsets: Offsets, weights: Floats) -> Floats:
    """The weighted sum of a (z, y, x) volume at `offsets`, with 0 beyond its border."""
    out = np.empty(volume.shape, np.float32)
    depth, height, width = volume.shape
    map_ranges(
        lambda start, stop: _correlate_rows(volume, offsets, weights, start, stop, out),
        depth * height,
        max(VOXELS_A_TASK // width, 1),
    )
    return out


def blur(volume: Floats, grid: Grid, sigma: float) -> Floats:
    """Gaussian filter of `sigma`, in the units of the grid's steps, with 0 beyond the border."""
    for axis, width in enumerate(sigma * grid.nearness / grid.finest):
        if reach := min(int(3 * width + 0.5), volume.shape[axis] - 1):
            taps = np.arange(-reach, reach + 1)
            weights = np.exp(-0.5 * (taps / width) ** 2)
            offsets = np.outer(taps, np.arange(3) == axis)
            volume = correlate(volume, offsets, (weights / weights.sum()).astype(np.float32))
    return volume


class LocalMean:
    """The Gaussian mean over the voxels inside the mask, so that no edge fades."""

    def __init__(self, grid: Grid, sigma: float) -> None:
        self.grid, self.sigma = grid, sigma
        if grid.count < grid.mask.size:
            cover = blur(grid.mask.astype(np.float32), grid, sigma)
            self._gains = [np.divide(1, cover, out=np.zeros_like(cover), where=grid.mask)]
        else:  # A full box is covered axis by axis.
            depth, height, width = grid.mask.shape
            parts = (np.ones(shape, np.float32) for shape in ((depth, 1, 1), (1, height, width)))
            self._gains = [1 / blur(part, grid, sigma) for part in parts]

    def __call__(self, volume: Floats) -> Floats:
        """`volume` is (z, y, x) and 0 outside the mask, as is the result."""
        mean = blur(volume, self.grid, self.sigma)
        for gain in self._gains:
            mean = np.multiply(mean, gain, out=None if mean is volume else mean)
        return mean


@scalar
def filter_row(
    volume: Floats, offsets: Offsets, weights: Floats, z: int, y: int, row: Floats
) -> None:
    """Fill `row` with one row of `correlate`."""
    depth, height, width = volume.shape
    for x in range(width):
        row[x] = 0
    for tap in range(len(weights)):
        plane, line, shift = z + offsets[tap, 0], y + offsets[tap, 1], offsets[tap, 2]
        if 0 <= plane < depth and 0 <= line < height:
            source, target = volume[plane, line, max(shift, 0) :], row[max(-shift, 0) :]
            weight = weights[tap]
            for x in range(width - abs(shift)):
                target[x] += weight * source[x]


@kernel
def _correlate_rows(
    volume: Floats, offsets: Offsets, weights: Floats, start: int, stop: int, out: Floats
) -> None:
    height = volume.shape[1]
    for row in range(start, stop):
        z, y = row // height, row % height
        filter_row(volume, offsets, weights, z, y, out[z, y])
