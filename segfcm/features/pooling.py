"""Pooling blocks of a few voxels. One voxel has no texture, so it is measured once per block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid, box_offsets
from segfcm.jit import kernel
from segfcm.ndimage.filters import Offsets, blur, filter_row
from segfcm.ndimage.resampling import enlarge
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_rows

ENERGY_FLOOR = 1e-6
"""Detail fainter than a thousandth of the image's range counts as flat."""

_FEWEST_ALONG_AXIS = 8


def textured_axes(grid: Grid) -> NDArray[np.intp]:
    """1 for each axis along which texture is measured: all but the one across thick slices."""
    in_plane = grid.nearness >= np.median(grid.nearness)
    return (in_plane & (grid.nearness > 0)) | grid.fine_axes


def directions(grid: Grid, distance: int) -> Offsets:
    """The offsets to 4 neighbours in a plane, or 13 in a volume, one of each opposite pair."""
    offsets = box_offsets(textured_axes(grid))
    return offsets[len(offsets) // 2 + 1 :] * voxels_in(grid, distance * grid.finest)


def voxels_in(grid: Grid, length: float) -> NDArray[np.intp]:
    """How many voxels along each axis come nearest to `length`; 1 at least."""
    return np.maximum(length * grid.nearness / grid.finest + 0.5, 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class PoolingBlocks:
    """Boxes of `size` voxels that tile the grid `fine`."""

    fine: Grid
    size: NDArray[np.intp]

    @classmethod
    def of(cls, fine: Grid, length: float) -> "PoolingBlocks":
        """Blocks about `length` across, or smaller where the image would hold too few."""
        most = max(max(fine.mask.shape) // _FEWEST_ALONG_AXIS, 1)
        return cls(fine, voxels_in(fine, min(length, most * fine.finest)))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of blocks along z, y and x."""
        return tuple((-(-np.array(self.fine.mask.shape) // self.size)).tolist())

    @cached_property
    def grid(self) -> Grid:
        """The grid of the blocks. A block is inside its mask if any of its voxels is."""
        inside = self.fine.mask
        if inside.all():
            inside = np.ones(self.shape, bool)
        elif prod(self.size) > 1:
            inside = self.mean(inside) > 0
        return Grid(inside, tuple((self.size * self.fine.steps).tolist()))

    def with_gaps(self, volume: Floats) -> Floats:
        """`volume` with NaN outside the mask, so that no filter mistakes the mask for an edge."""
        if self.fine.count == volume.size:
            return volume
        return np.where(self.fine.mask, volume, np.float32(np.nan))

    def mean(self, volume: NDArray[Any]) -> Floats:
        """The mean of a (z, y, x) volume in each block; 0 outside the mask."""
        return self._pooled(self.with_gaps(np.ascontiguousarray(volume, np.float32)))[0]

    def log_energy(self, volume: Floats, offsets: Offsets, weights: NDArray[Any]) -> Floats:
        """The log of a filter's mean squared response in each block.

        `volume` is NaN outside the mask, as `with_gaps` gives it.
        """
        energy, share = self._pooled(volume, offsets, weights, squared=True)
        return self.filled(np.log(energy + np.float32(ENERGY_FLOOR)), share)

    def filled(self, values: Floats, share: Floats) -> Floats:
        """Replace the value of each block whose measured `share` is under half by a local mean."""
        inside = self.grid.mask
        if (doubtful := inside & (share < 0.5)).any():
            # The global mean has a tiny weight, so it counts only where no neighbour was measured.
            weighted, faint = values * share, np.float32(1e-4)
            usual = weighted.sum() / max(share.sum(), faint)
            total, weight = (
                blur(v, self.grid.finest, self.grid.steps, zero_border=True)
                for v in (weighted, share)
            )
            values[doubtful] = (total[doubtful] + faint * usual) / (weight[doubtful] + faint)
        values *= inside
        return values

    def enlarge(self, stack: Floats) -> Floats:
        """Interpolate (n, *shape), which is 0 outside the mask, linearly back to the voxels."""
        if prod(self.size) == 1:
            return stack
        mask, size = self.fine.mask, self.size.tolist()
        out = np.empty((len(stack), *mask.shape), np.float32)
        for coarse, fine in zip(stack, out, strict=True):
            enlarge(coarse, size, mask.shape, fine)
        if self.fine.count < mask.size:  # Blocks outside the mask must not dim their neighbours.
            out *= mask / enlarge(self.grid.mask, size, mask.shape).clip(1e-30)
        return out

    def map_rows(self, work: Callable[[int, int], None]) -> None:
        """Call `work(start, stop)` on ranges of the rows of blocks, counted through z and y."""
        map_rows(work, (*self.shape[:2], self.shape[2] * prod(self.size.tolist())))

    def _pooled(
        self,
        volume: Floats,
        offsets: Any = ((0, 0, 0),),
        weights: Any = (1,),
        squared: bool = False,
    ) -> Floats:
        """Each block's mean response, and the share of its voxels that gave one."""
        out = np.empty((2, *self.shape), np.float32)
        offsets, weights = np.array(offsets, np.intp, order="C"), np.array(weights, np.float32)
        # From `first` up to `last`, the filter lies wholly inside the image.
        first, last = np.maximum(-offsets.min(0), 0), volume.shape - np.maximum(offsets.max(0), 0)

        def work(start: int, stop: int) -> None:
            scratch = np.empty((3, self.shape[2] * self.size[2]), np.float32)
            _pool_rows(
                volume, offsets, weights, squared, first, last, self.size, start, stop, scratch, out
            )

        self.map_rows(work)
        return out


@kernel
def _pool_rows(
    volume: Floats,
    offsets: Offsets,
    weights: Floats,
    squared: bool,
    first: NDArray[np.intp],
    last: NDArray[np.intp],
    size: NDArray[np.intp],
    start: int,
    stop: int,
    scratch: Floats,
    out: Floats,
) -> None:
    """Fill `out` with the mean response and the measured share of each block in these rows."""
    row, one, zero = scratch[0], np.float32(1), np.float32(0)
    response, sums, counts = row[first[2] :], scratch[1, first[2] :], scratch[2, first[2] :]
    across, voxels = size[2], np.float32(size[0] * size[1] * size[2])
    for line in range(start, stop):
        k, j = line // out.shape[2], line % out.shape[2]
        for x in range(len(row)):
            scratch[1, x], scratch[2, x] = 0, 0
        for z in range(max(k * size[0], first[0]), min((k + 1) * size[0], last[0])):
            for y in range(max(j * size[1], first[1]), min((j + 1) * size[1], last[1])):
                filter_row(volume, offsets, weights, z, y, row)
                for x in range(last[2] - first[2]):
                    value = response[x] * response[x] if squared else response[x]
                    sums[x] += value if value == value else zero
                    counts[x] += one if value == value else zero
        means, shares = out[0, k, j], out[1, k, j]
        for i in range(len(means)):
            means[i], shares[i] = 0, 0
        for within in range(across):
            total, count = scratch[1, within::across], scratch[2, within::across]
            for i in range(len(means)):
                means[i] += total[i]
                shares[i] += count[i]
        for i in range(len(means)):
            means[i] /= max(shares[i], one)
            shares[i] /= voxels
