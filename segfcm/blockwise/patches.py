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
from segfcm.parallel import map_threads
from segfcm.pipeline import patches
from segfcm.pipeline.preprocessed import as_volume
from segfcm.progress import counted

Points = NDArray[np.intp]
"""Voxels of the whole volume, shape (n, axes)."""

_MOST_POINTS = 1 << 23
_BLOCKS_AT_ONCE = 2  # More would need more memory on a machine with more cores.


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
    overview: Overview,
    read: Callable[[Box], tuple[NDArray[Any], Mask]],
    points: Points,
    side: int,
    overlap: int,
) -> tuple[NDArray[Any], Grid, Points]:
    """The patches around `points` side by side, (channel, z, y, x), their grid and their points.

    `read` gives a box's values, (channel, [z,] y, x), and its mask. Points outside are dropped.
    A patch ends `overlap` voxels past the edge of its block.
    """
    shape, size = overview.volume.shape, _size(overview, side)
    origins = points // overview.block * overview.block

    def cut_block(box: Box) -> tuple[NDArray[Any], ...] | None:
        """The numbers of the box's points, and their patches of the mask and of each channel."""
        (own,) = np.nonzero((origins == [at.start for at in box]).all(axis=1))
        if not len(own):
            return None
        values, mask = read(outer := blocks.widened(box, overlap, shape))
        local = points[own] - [at.start for at in outer]
        kept = mask[*local.T]
        middles = [*[np.zeros(kept.sum(), np.intp)] * (3 - len(shape)), *local[kept].T]
        return own[kept], *(patches.cut(as_volume(each), middles, size) for each in (mask, *values))

    parts = blocks.boxes(shape, overview.block)
    found: list[tuple[NDArray[Any], ...]] = []
    starts = range(0, len(parts), _BLOCKS_AT_ONCE)
    for start in counted(starts, len(starts), "pairs of blocks sampled"):
        found += filter(None, map_threads(cut_block, parts[start : start + _BLOCKS_AT_ONCE]))
    used = np.sort(np.concatenate([numbers for numbers, *_ in found]))
    # The patches lie in the order of their points, as the sample of a run in memory does.
    inside = np.empty((*size[:2], len(used), size[2]), bool)
    stack = np.empty((overview.volume.channels, *inside.shape), found[0][-1].dtype)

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
    steps = (1.0, *overview.volume.geometry.steps(len(shape)))[-3:]
    return stack.reshape(-1, *inside.shape), _PatchGrid(inside, steps, sample), points[used]


def _size(overview: Overview, side: int) -> patches.Size:
    return patches.patch_size((1, *overview.volume.shape)[-3:], side)
