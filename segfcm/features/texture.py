"""What the texture features share: their sizes, and the way to pooling blocks and back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from segfcm.errors import InputError
from segfcm.features.pooling import PoolingBlocks, textured_axes
from segfcm.grid import Grid, as_stack
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.types import Floats

Measure = Callable[[Floats, PoolingBlocks], Iterator[Floats]]
"""From one (z, y, x) channel of about unit range, yield each feature on the pooling blocks."""


@dataclass(frozen=True, eq=False)
class TextureSampling:
    """Where texture is measured on `grid`. Lengths are in the units of its steps."""

    grid: Grid
    scale: float | None = None
    """The finest detail that counts. None: one voxel."""

    def __post_init__(self) -> None:
        if self.grid.mask.size == 1:
            raise InputError("a single voxel has no texture; give a larger image")

    @cached_property
    def pooling(self) -> PoolingBlocks:
        """The pooling blocks, with their size in the image's own voxels."""
        return PoolingBlocks(self.grid, self._scaled.size * self._scaled_pooling.size)

    @cached_property
    def cell_width(self) -> float:
        """A pooling block's width: 4 times the scale in a plane, and 2 times in a volume."""
        return self._scaled.grid.finest * (2 if textured_axes(self.grid).all() else 4)

    def measure(self, measure: Measure, stack: Floats) -> Floats:
        """The features of every channel in turn, (features, *pooling.shape)."""
        coarser = (self._scaled.size > 1).any()
        channels = map(self._scaled.mean, stack) if coarser else stack
        return np.stack([each for one in channels for each in measure(one, self._scaled_pooling)])

    def at_voxels(self, features: Floats, window: float | None) -> Floats:
        """Average `features` by a Gaussian of sigma `window`, and bring them to every voxel."""
        mean = LocalMean(self.pooling.grid.mask, window or self.cell_width, self.pooling.grid.steps)
        for feature in features:
            feature[:] = mean(feature)
        return self.pooling.enlarge(features)

    @cached_property
    def _scaled(self) -> PoolingBlocks:
        """Blocks of the size of `scale`. The image is averaged in them before it is filtered."""
        return PoolingBlocks.of(self.grid, self.scale or self.grid.finest)

    @cached_property
    def _scaled_pooling(self) -> PoolingBlocks:
        """The pooling blocks on the grid of `_scaled`."""
        return PoolingBlocks.of(self._scaled.grid, self.cell_width)


def energy_features(
    measure: Measure,
    image: ArrayLike,
    window: float | None,
    scale: float | None,
    mask: ArrayLike | None,
    spacing: Sequence[float] | None,
    channel_axis: int | None,
) -> Floats:
    """Run a block of log energies on a plain array, and give them in the array's own units."""
    if not all(length is None or length > 0 for length in (window, scale)):
        raise InputError(f"window and scale must be positive, got {window} and {scale}")
    stack, grid = as_stack(image, mask, spacing, channel_axis)
    spans = np.array([np.subtract(*value_range(one, grid)[::-1]) or 1 for one in stack], np.float32)
    stack /= spans[:, None, None, None]
    sampling = TextureSampling(grid, scale)
    features = sampling.measure(measure, stack)
    for channel, span in zip(np.split(features, len(stack)), spans, strict=True):
        channel += 2 * np.log(span) * sampling.pooling.grid.mask
    return like_image(sampling.at_voxels(features, window), image, channel_axis)


def value_range(volume: Floats, grid: Grid) -> tuple[float, float]:
    """The least and the greatest value inside the mask."""
    if not grid.count:
        raise InputError("the mask is empty, or every voxel is NaN; nothing is left to measure")
    inside = volume if grid.count == volume.size else volume[grid.mask]
    return float(inside.min()), float(inside.max())


def like_image(features: Floats, image: ArrayLike, channel_axis: int | None) -> Floats:
    """(n, z, y, x), without the z axis if `image` is a plane."""
    return features[:, 0] if np.ndim(image) - (channel_axis is not None) == 2 else features
