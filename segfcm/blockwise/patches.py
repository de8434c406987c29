"""The voxels that a run in memory would sample, each with its neighbours, cut from blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise.overview import Mask, Overview
from segfcm.grid import Grid
from segfcm.io.zarr import Box
from segfcm.ndimage.subsampling import jittered, sample_stride, subsample
from segfcm.parallel import map_threads
from segfcm.pipeline import patches
from segfcm.pipeline.preprocessed import as_volume

Points = NDArray[np.intp]
"""Voxels of the whole volume, shape (n, axes)."""

_MOST_POINTS = 1 << 23


@dataclass(frozen=True, eq=False)
class _PatchGrid(Grid):
    """A grid whose sample is the middle voxel of each patch."""

    middles: Any = None

    @cached_property
    def sample(self) -> NDArray[np.intp]:
        return self.middles


def sample_points(overview: Overview, most: int) -> Points:
    """The voxels that `Grid.sample` would try; about `most` at most are in the mask."""
    first, last = overview.extent.corners()
    size, count = int(np.prod(last - first)), overview.extent.count
    stride = max(sample_stride(count), size / _MOST_POINTS)
    index = subsample(jittered(size, stride), most * size // count)
    return np.transpose(np.unravel_index(index, last - first)) + first


def most_patches(overview: Overview, side: int, budget: int) -> int:
    """How many patches hold `budget` values."""
    return max(budget // (int(_size(overview, side).prod()) * overview.volume.channels), 8)


class PatchCutter:
    """Collects the patches around `points` from the overview's blocks, in any order."""

    def __init__(self, overview: Overview, points: Points, side: int) -> None:
        self._points, self._size = points, _size(overview, side)
        self.reach = side // 2
        """How far a patch extends past the block that its point lies in."""
        self._origins = points // overview.block * overview.block
        self._steps = (1.0, *overview.volume.geometry.steps(points.shape[1]))[-3:]
        # For each block: the numbers of its points, and their patches of the mask and each channel.
        self._cuts: list[tuple[NDArray[Any], ...]] = []

    def points_in(self, block: Box) -> NDArray[np.intp]:
        """The numbers of the points in one block."""
        return np.flatnonzero((self._origins == [at.start for at in block]).all(axis=1))

    def add(self, block: Box, outer: Box, values: NDArray[Any], mask: Mask) -> None:
        """Cut from `values`, (channel, [z,] y, x), of `outer`, which is `block` or holds it.

        A patch ends where `outer` does. Points outside the mask are dropped.
        """
        own = self.points_in(block)
        local = self._points[own] - [at.start for at in outer]
        kept = mask[*local.T]
        middles = [*[np.zeros(kept.sum(), np.intp)] * (3 - mask.ndim), *local[kept].T]
        cuts = (patches.cut(as_volume(each), middles, self._size) for each in (mask, *values))
        self._cuts.append((own[kept], *cuts))

    def side_by_side(self) -> tuple[NDArray[Any], Grid, Points]:
        """Hand over the patches as one (channel, z, y, x) image, their grid and their points."""
        size, found, self._cuts = self._size, self._cuts, []
        used = np.sort(np.concatenate([numbers for numbers, *_ in found]))
        # The patches lie in the order of their points, as the sample of a run in memory does.
        inside = np.empty((*size[:2], len(used), size[2]), bool)
        stack = np.empty((len(found[0]) - 2, *inside.shape), found[0][-1].dtype)

        def place(cuts: tuple[NDArray[Any], ...]) -> None:
            numbers, mask, *channels = cuts
            places = np.searchsorted(used, numbers)
            mask[..., -1] = False
            inside[:, :, places] = np.moveaxis(mask, 0, 2)
            for row, values in zip(stack, channels, strict=True):
                np.copyto(values, 0, where=~mask)
                row[:, :, places] = np.moveaxis(values, 0, 2)

        map_threads(place, found)
        inside = inside.reshape(*size[:2], -1)
        z, y, x = patches.patch_middle(size)
        sample = np.ravel_multi_index((z, y, x + size[2] * np.arange(len(used))), inside.shape)
        grid = _PatchGrid(inside, self._steps, sample)
        return stack.reshape(-1, *inside.shape), grid, self._points[used]


def _size(overview: Overview, side: int) -> patches.Size:
    return patches.patch_size((1, *overview.volume.shape)[-3:], side)
