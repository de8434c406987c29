"""The voxels that a run in memory would sample, each with its neighbours, cut from blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise import blocks
from segfcm.blockwise.overview import Mask, Overview
from segfcm.grid import Grid
from segfcm.io.zarr import Box
from segfcm.ndimage.subsampling import jittered, sample_stride, subsample
from segfcm.pipeline import patches
from segfcm.pipeline.preprocessed import as_volume
from segfcm.progress import counted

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


def cut_patches(
    overview: Overview, read: Callable[[Box], tuple[NDArray[Any], Mask]], points: Points, side: int
) -> tuple[NDArray[Any], Grid, Points]:
    """The patches around `points` side by side, (channel, z, y, x), their grid and their points.

    `read` gives a box's values, (channel, [z,] y, x), and its mask. Points outside are dropped.
    """
    shape, size = overview.volume.shape, _size(overview, side)
    origins, found = points // overview.block * overview.block, []
    parts = blocks.boxes(shape, overview.block)
    for box in counted(parts, len(parts), "blocks sampled"):
        (own,) = np.nonzero((origins == [at.start for at in box]).all(axis=1))
        if not len(own):
            continue
        values, mask = read(outer := blocks.widened(box, side // 2, shape))
        local = points[own] - [at.start for at in outer]
        kept = mask[*local.T]
        middles = [*[np.zeros(kept.sum(), np.intp)] * (3 - len(shape)), *local[kept].T]
        cuts = [patches.cut(as_volume(each), middles, size) for each in (mask, *values)]
        found.append((own[kept], *cuts))
    numbers, *maps = zip(*found, strict=True)
    order = np.argsort(used := np.concatenate(numbers))
    inside = patches.mask_side_by_side(np.concatenate(maps[0])[order])
    stack = np.stack([patches.side_by_side(np.concatenate(each)[order]) for each in maps[1:]])
    np.copyto(stack, 0, where=~inside)
    z, y, x = patches.patch_middle(size)
    sample = np.ravel_multi_index((z, y, x + size[2] * np.arange(len(order))), inside.shape)
    steps = (1.0, *overview.volume.geometry.steps(len(shape)))[-3:]
    return stack, _PatchGrid(inside, steps, sample), points[used[order]]


def _size(overview: Overview, side: int) -> patches.Size:
    return patches.patch_size((1, *overview.volume.shape)[-3:], side)
