"""A median filter as a sorting network, which compares whole runs of voxels at once."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid, box_offsets
from segfcm.jit import kernel
from segfcm.kernels.cpu.tiles import Floats, filter_tiles

_RUN = 256


def median_filter(stack: Floats, grid: Grid) -> Floats:
    """Each channel's median over 3 voxels a fine axis. A voxel stands in for absent neighbours."""
    offsets, out = box_offsets(grid.fine_axes), np.empty_like(stack)
    network = _median_network(len(offsets))

    def work(tile: Floats, strides: NDArray[np.intp]) -> Floats:
        medians, wires = np.empty_like(tile), np.empty((len(offsets), _RUN), np.float32)
        shifts = offsets @ strides
        _select(tile, shifts, int(shifts.max()), network, wires, medians)
        return medians

    for volume, target in zip(stack, out, strict=True):
        filter_tiles(volume, grid.mask, grid.fine_axes, work, target)
    return out


@cache
def _median_network(size: int) -> NDArray[np.intp]:
    """The comparisons of Batcher's odd-even merge sort that reach the middle wire."""
    pairs = []
    for run in (1 << level for level in range((size - 1).bit_length())):
        for gap in (run >> level for level in range(run.bit_length())):
            for base in range(gap % run, size - gap, 2 * gap):
                lows = range(base, min(base + gap, size - gap))
                pairs += [(a, a + gap) for a in lows if a // (2 * run) == (a + gap) // (2 * run)]
    needed, kept = {size // 2}, []
    for pair in reversed(pairs):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return np.array(kept[::-1], np.intp).reshape(-1, 2)


@kernel
def _select(
    tile: Floats,
    shifts: NDArray[np.intp],
    margin: int,
    network: NDArray[np.intp],
    wires: Floats,
    medians: Floats,
) -> None:
    for first in range(margin, len(tile) - margin, _RUN):
        n, own = min(_RUN, len(tile) - margin - first), tile[first:]
        for w in range(len(shifts)):
            wire, source = wires[w], tile[first + shifts[w] :]
            for i in range(n):
                value, fallback = source[i], own[i]
                wire[i] = value if value == value else fallback
        for step in range(len(network)):
            low, high = wires[network[step, 0]], wires[network[step, 1]]
            for i in range(n):
                a, b = low[i], high[i]
                low[i], high[i] = a if a < b else b, a if a > b else b
        middle, out = wires[len(shifts) // 2], medians[first:]
        for i in range(n):
            out[i] = middle[i]
