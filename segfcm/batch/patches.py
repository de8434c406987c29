"""The voxels that a whole-volume run would sample, each with its neighbours, cut from blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.batch import blocks
from segfcm.batch.countdown import counted
from segfcm.batch.survey import Mask, Survey
from segfcm.grid import Grid
from segfcm.image import Image
from segfcm.ndimage.subsampling import jittered, sample_stride, subsample

_MOST_POINTS = 1 << 23


@dataclass(frozen=True, eq=False)
class _PatchGrid(Grid):
    """A grid whose sample is the middle voxel of each patch."""

    middles: Any = None

    @cached_property
    def sample(self) -> NDArray[np.intp]:
        return self.middles


def cut_patches(
    survey: Survey,
    side: int,
    budget: int,
    treat: Callable[[Image, Mask], NDArray[Any]],
    reach: int = 0,
) -> tuple[NDArray[np.float32], Grid, NDArray[Any]]:
    """Patches side by side along x, (channel, z, y, x), with a masked column between them.

    They hold `budget` values at most. `treat` turns a block, read `reach` past its edges, into
    the values to cut from. Also returns their grid, and its sample's raw values, (n, channel).
    """
    shape, channels = survey.volume.shape, survey.volume.channels
    size = np.where(np.array(shape) > 1, side, 1)
    middle = ((size - 1) // 2).tolist()
    size[-1] += 1
    offsets = [np.arange(n) - at for n, at in zip(size, middle, strict=True)]
    points = _sample_points(survey, max(budget // (int(size.prod()) * channels), 8))
    owners, found = points // survey.block, []
    parts = blocks.boxes(shape, survey.block)
    for box in counted(parts, len(parts), "blocks sampled"):
        (own,) = np.nonzero((owners * survey.block == [at.start for at in box]).all(axis=1))
        if not len(own):
            continue
        image, mask = survey.read(outer := blocks.widened(box, reach + side // 2, shape))
        local = points[own] - [at.start for at in outer]
        if not (kept := mask[*local.T]).any():
            continue
        index, inside = [], np.ones(size, bool)
        inside[..., -1] = False
        for axis, spread in enumerate(np.ix_(*offsets)):
            wanted = local[kept, axis].reshape(-1, *[1] * len(shape)) + spread
            index.append(wanted.clip(0, mask.shape[axis] - 1))
            inside = inside & (index[-1] == wanted)
        values, inside = treat(image, mask).reshape(*mask.shape, -1)[*index], inside & mask[*index]
        values[~inside] = 0
        raw = image.array[*local[kept].T].reshape(-1, channels)
        found.append((own[kept], raw, values.astype(np.float32, copy=False), inside))
    numbers, raw, values, inside = map(np.concatenate, zip(*found, strict=True))
    del found
    order = np.argsort(numbers)
    values, inside = (np.moveaxis(part[order], 0, len(shape) - 1) for part in (values, inside))
    middles = np.ravel_multi_index((*middle[:-1], np.arange(len(order)), middle[-1]), inside.shape)
    joined = inside.reshape(-1, size[-2], len(order) * size[-1])
    stack = np.ascontiguousarray(np.moveaxis(values, -1, 0)).reshape(channels, *joined.shape)
    steps = (1.0, *survey.volume.geometry.steps(len(shape)))[-3:]
    return stack, _PatchGrid(joined, steps, middles), raw[order]


def _sample_points(survey: Survey, most: int) -> NDArray[np.intp]:
    """Voxels, (n, axes), as `Grid.sample` takes them; about `most` at most are in the mask."""
    first, last = survey.extent.corners()
    size, count = int(np.prod(last - first)), survey.extent.count
    stride = max(sample_stride(count), size / _MOST_POINTS)
    index = subsample(jittered(size, stride), most * size // count)
    return np.transpose(np.unravel_index(index, last - first)) + first
