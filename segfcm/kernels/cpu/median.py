"""A median filter as a sorting network, which compares whole runs of voxels at once."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid, box_offsets
from segfcm.jit import kernel
from segfcm.kernels.cpu.tiles import filter_tiles
from segfcm.kernels.formulas import larger, smaller
from segfcm.ndimage.types import Floats

_RUN = 256


def median_filter(stack: Floats, grid: Grid) -> Floats:
    """Each channel's median over 3 voxels along each fine axis.

    A neighbour outside the mask is replaced by the voxel itself.
    """
    offsets, out = box_offsets(grid.fine_axes), np.empty_like(stack)
    network, last = _median_network(len(offsets))

    def work(strides: NDArray[np.intp], tile: Floats) -> Floats:
        medians, wires = np.empty_like(tile), np.empty((len(offsets) + 2, _RUN), np.float32)
        shifts = offsets @ strides
        _select(tile, shifts, int(shifts.max()), network, last, wires, medians)
        return medians

    for volume, target in zip(stack, out, strict=True):
        filter_tiles([volume], grid.mask, grid.fine_axes, work, target)
    return out


@cache
def _median_network(size: int) -> tuple[NDArray[np.intp], int]:
    """The steps of Batcher's odd-even merge sort that reach the median, and its last row."""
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
    # Comparing in place compiles to masked stores, which are slow, so results go to spare rows.
    rows, spare, steps = list(range(size)), (size, size + 1), []
    for low, high in reversed(kept):
        steps.append((rows[low], rows[high], *spare))
        (rows[low], rows[high]), spare = spare, (rows[low], rows[high])
    return np.array(steps, np.intp).reshape(-1, 4), rows[size // 2]


@kernel
def _select(
    tile: Floats,
    shifts: NDArray[np.intp],
    margin: int,
    network: NDArray[np.intp],
    last: int,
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
            one, other = wires[network[step, 0]], wires[network[step, 1]]
            low, high = wires[network[step, 2]], wires[network[step, 3]]
            for i in range(n):
                a, b = one[i], other[i]
                low[i], high[i] = smaller(a, b), larger(a, b)
        middle, out = wires[last], medians[first:]
        for i in range(n):
            out[i] = middle[i]
