"""The gain of each slice of a 2-D acquisition."""

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid
from segfcm.ndimage.filters import blur
from segfcm.ndimage.resampling import block_sizes
from segfcm.ndimage.types import Doubles, Floats

_THICK, _APART = 2.4, 2.5  # mm: the thinnest such slice, and the spacing of the samples in one.
_ALTERNATION_WIDTH = 4  # Slices over which the size of the alternation may change.
_CUT = 0.3  # An end slice with this share of the largest one's area lies within the brain.


def thick_axis(grid: Grid) -> int | None:
    """The axis across the slices of a 2-D acquisition."""
    axis = int(np.argmax(grid.steps))
    return axis if grid.steps[axis] >= max(_THICK, 2 * grid.finest) else None


def interleaving_gains(volume: Floats, grid: Grid, axis: int) -> Floats:
    """The gains that crosstalk gives: slices alternate, and the first and last stand out.

    Such steps can exceed the gap between grey and white matter, so tissues cannot tell them.
    Anatomy does not alternate, so the ratios of neighbouring slices can.
    """
    rises, shared = _rises(volume, grid, axis)
    if len(rises) < 4 or not shared.any():
        return np.ones(len(rises) + 1, np.float32)
    signs = (-1.0) ** np.arange(len(rises) + 1)
    peaks, weights = np.zeros((2, len(signs)))
    peaks[2:-2] = -np.diff(rises[1:-1]) / 4
    weights[2:-2] = np.minimum(shared[1:-2], shared[2:-1])
    total, weight = (
        blur(part[None], _ALTERNATION_WIDTH, zero_border=True)[0]
        for part in (weights * signs * peaks, weights)
    )
    logs = signs * total / (weight + 0.01 * shared.max())
    rest, cut = rises - np.diff(logs), shared > _CUT * shared.max()
    logs[0] -= cut[0] * (rest[0] - rest[1])
    logs[-1] += cut[-1] * (rest[-1] - rest[-2])
    return np.exp(logs, dtype=np.float32)


def residual_gains(plane: NDArray[np.intp], count: int, residual: Floats, weight: Floats) -> Floats:
    """Each slice's gain over its neighbours', from its voxels' departures from their tissues."""
    total = np.bincount(plane, weight, count)
    own = np.bincount(plane, weight * residual, count) / (total + 0.03 * total.max() + 1e-30)
    return np.exp(own - blur(own[None], 1.5)[0], dtype=np.float32)


def _rises(volume: Floats, grid: Grid, axis: int) -> tuple[Doubles, Doubles]:
    """The median log ratio of each slice to the one before, and the samples that they share."""
    lattice = tuple(slice(None, None, n) for n in block_sizes(grid.steps, _APART))
    values = np.moveaxis(volume[lattice], axis, 0)
    inside = np.moveaxis(grid.mask[lattice], axis, 0) & (values > 0)
    shared = inside[:-1] & inside[1:]
    rises = [
        np.log(np.median(after[both] / before[both])) if both.any() else 0
        for before, after, both in zip(values, values[1:], shared, strict=False)
    ]
    return np.array(rises, float), shared.sum(axis=(1, 2), dtype=float)
