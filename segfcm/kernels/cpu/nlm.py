"""The two passes of non-local means."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.cpu.tiles import filter_tiles
from segfcm.kernels.formulas import ZERO, f32, likeness, patch_cost, patch_weight
from segfcm.ndimage.types import Floats

_RUN = 4096  # So many voxels stay in the cache while all offsets are applied to them.
_SHORT_RUN = 512


def non_local_means(
    volume: Floats,
    mask: NDArray[np.bool_],
    offsets: NDArray[np.intp],
    patch: NDArray[np.intp],
    variance: float,
    reach: float,
    out: Floats,
) -> None:
    """Average each voxel of `volume`, (z, y, x), with those at plus and minus `offsets`, (n, 3).

    A patch is 3 x 3 x 3 voxels that lie `patch` apart along each axis. `variance` is the mean
    squared difference that noise explains; a weight falls to 0 at 1 / `reach` above it.
    """

    def work(strides: NDArray[np.intp], tile: Floats) -> Floats:
        taps = patch * strides
        totals, weights = tile.copy(), np.ones_like(tile)
        scratch = np.empty((2, _RUN + 2 * (taps[1] + taps[2])), f32)
        shifts = np.abs(offsets @ strides)
        _accumulate(tile, shifts, taps, f32(variance), f32(reach), scratch, totals, weights)
        return np.divide(totals, weights, out=totals)

    filter_tiles([volume], mask, np.abs(offsets).max(axis=0) + patch, work, out)


@kernel
def _accumulate(
    tile: Floats,
    shifts: NDArray[np.intp],
    taps: NDArray[np.intp],
    variance: f32,
    reach: f32,
    scratch: Floats,
    totals: Floats,
    weights: Floats,
) -> None:
    # Each weight is computed once and serves both voxels of its pair.
    dz, dy, dx = taps[0], taps[1], taps[2]
    margin = dz + dy + dx
    wide, narrow = scratch[0], scratch[1]
    for first in range(margin, len(tile) - margin, _RUN):
        for shift in shifts:
            n = min(_RUN, len(tile) - margin - shift - first)
            # The patch distance is a box filter of squared differences, one axis at a time.
            at = first - dy - dx
            a0, a1, a2 = tile[at - dz :], tile[at:], tile[at + dz :]
            b0, b1, b2 = a0[shift:], a1[shift:], a2[shift:]
            for i in range(n + 2 * (dy + dx) if n > 0 else 0):
                wide[i] = (
                    patch_cost(a0[i], b0[i], variance)
                    + patch_cost(a1[i], b1[i], variance)
                    + patch_cost(a2[i], b2[i], variance)
                )
            middle, last = wide[dy:], wide[2 * dy :]
            for i in range(n + 2 * dx):
                narrow[i] = wide[i] + middle[i] + last[i]
            middle, last = narrow[dx:], narrow[2 * dx :]
            a1, b1 = tile[first:], tile[first + shift :]
            for i in range(n):
                cost = narrow[i] + middle[i] + last[i]
                wide[i] = patch_weight(cost, a1[i], b1[i], variance, reach)
            for side in range(2):
                here = first + side * shift
                total, weight = totals[here:], weights[here:]
                other = tile[first + (1 - side) * shift :]
                for i in range(n):
                    value, w = other[i], wide[i]
                    total[i] += w * value if value == value else ZERO
                    weight[i] += w if value == value else ZERO


def guided_mean(
    volume: Floats,
    guide: Floats,
    mask: NDArray[np.bool_],
    offsets: NDArray[np.intp],
    reach: float,
    out: Floats,
) -> None:
    """Average each voxel with those at plus and minus `offsets` that are alike in `guide`."""

    def work(strides: NDArray[np.intp], tile: Floats, pilot: Floats) -> Floats:
        shifts, means = np.abs(offsets @ strides), np.empty_like(tile)
        margin = int(shifts.max())
        _guided(tile, pilot, shifts, margin, f32(reach), np.empty((2, _SHORT_RUN), f32), means)
        return means

    filter_tiles([volume, guide], mask, np.abs(offsets).max(axis=0), work, out)


@kernel
def _guided(
    tile: Floats,
    guide: Floats,
    shifts: NDArray[np.intp],
    margin: int,
    reach: f32,
    scratch: Floats,
    means: Floats,
) -> None:
    """Fill `means`. First, NaN in `tile` becomes 0, since a weight of 0 would not cancel it."""
    total, weight = scratch[0], scratch[1]
    for i in range(len(tile)):
        means[i] = tile[i] if tile[i] == tile[i] else ZERO
    for i in range(len(tile)):
        tile[i] = means[i]
    for first in range(margin, len(tile) - margin, _SHORT_RUN):
        n, own, here = min(_SHORT_RUN, len(tile) - margin - first), tile[first:], guide[first:]
        some = False
        for i in range(n):
            total[i], weight[i] = own[i], f32(1)
            some |= here[i] == here[i]
        for shift in shifts[: len(shifts) * some]:
            before, after = tile[first - shift :], tile[first + shift :]
            behind, ahead = guide[first - shift :], guide[first + shift :]
            for i in range(n):
                a = likeness((behind[i] - here[i]) * (behind[i] - here[i]), reach)
                b = likeness((ahead[i] - here[i]) * (ahead[i] - here[i]), reach)
                total[i] += a * before[i] + b * after[i]
                weight[i] += a + b
        out = means[first:]
        for i in range(n):
            out[i] = total[i] / weight[i]
