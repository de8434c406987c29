"""The voxels that a run in memory would sample, each with its neighbours, cut from blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise import blocks
from segfcm.blockwise.overview import Mask, Overview
from segfcm.grid import Grid
from segfcm.image import Image
from segfcm.ndimage.subsampling import jittered, sample_stride, subsample
from segfcm.pipeline.patches import patch_index, patch_middle, patch_shape
from segfcm.pipeline.preprocessed import as_volume
from segfcm.progress import counted

_MOST_POINTS = 1 << 23


@dataclass(frozen=True, eq=False)
class _PatchGrid(Grid):
    """A grid whose sample is the middle voxel of each patch."""

    middles: Any = None

    @cached_property
    def sample(self) -> NDArray[np.intp]:
        return self.middles


class Patches(NamedTuple):
    values: NDArray[np.float32]
    """Shape (channel, z, y, x), with the patches side by side along x."""
    grid: Grid
    raw_middles: NDArray[Any]
    """The input's values at the grid's sample, (n, channel)."""


def cut_patches(
    overview: Overview,
    side: int,
    budget: int,
    treat: Callable[[Image, Mask], NDArray[Any]],
    reach: int = 0,
) -> Patches:
    """Patches of `budget` values at most.

    `treat` turns a block, read `reach` past its edges, into (channel, [z,] y, x) to cut from.
    """
    shape, channels = overview.volume.shape, overview.volume.channels
    in_3d = (1, *shape)[-3:]
    size = patch_shape(in_3d, side)
    points = _sample_points(overview, max(budget // (int(size.prod()) * channels), 8))
    origins, found = points // overview.block * overview.block, []
    parts = blocks.boxes(shape, overview.block)
    for box in counted(parts, len(parts), "blocks sampled"):
        (own,) = np.nonzero((origins == [at.start for at in box]).all(axis=1))
        if not len(own):
            continue
        image, mask = overview.read(outer := blocks.widened(box, reach + side // 2, shape))
        middles = np.ravel_multi_index(
            tuple((points[own] - [at.start for at in outer]).T), mask.shape
        )
        if not (kept := mask.reshape(-1)[middles]).any():
            continue
        index, inside = patch_index(as_volume(mask), middles[kept], side, in_3d)
        values = treat(image, mask).reshape(channels, -1).take(index, axis=1)
        raw = image.array.reshape(-1, channels)[middles[kept]]
        found.append((own[kept], raw, np.where(inside, values, 0).astype("f4", copy=False), inside))
    numbers, raws, stacks, masks = zip(*found, strict=True)
    order = np.argsort(np.concatenate(numbers))

    def joined(pieces: tuple[NDArray[Any], ...]) -> NDArray[Any]:
        row = np.concatenate(pieces, axis=-1)
        return row.reshape(*row.shape[:-1], -1, size[2]).take(order, axis=-2).reshape(row.shape)

    inside, (z, y, x) = joined(masks), patch_middle(size)
    middles = np.ravel_multi_index((z, y, x + size[2] * np.arange(len(order))), inside.shape)
    steps = (1.0, *overview.volume.geometry.steps(len(shape)))[-3:]
    return Patches(joined(stacks), _PatchGrid(inside, steps, middles), np.concatenate(raws)[order])


def _sample_points(overview: Overview, most: int) -> NDArray[np.intp]:
    """Voxels, (n, axes), as `Grid.sample` takes them; about `most` at most are in the mask."""
    first, last = overview.extent.corners()
    size, count = int(np.prod(last - first)), overview.extent.count
    stride = max(sample_stride(count), size / _MOST_POINTS)
    index = subsample(jittered(size, stride), most * size // count)
    return np.transpose(np.unravel_index(index, last - first)) + first
