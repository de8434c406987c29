"""The surroundings of a stroke, averaged into so few blocks that the cost of a cut is fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.features.colour import lab_block, unit_colours
from segfcm.grid import Grid, as_stack
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.components import Components
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Box, Floats, Mask, Spacing
from segfcm.strokes.lattice import Lattice

CERTAIN = 200
"""Log odds that no other term outweighs."""
_BLOCKS_IN_A_SLICE, _BLOCKS_IN_A_VOLUME = 14_000, 160_000
_LAB_WEIGHTS = np.array([1, 2, 2], np.float32).reshape(3, 1, 1, 1) / np.float32(100)
_TEXTURE_WEIGHT = 1.5
_FLAT = 1e-3
"""The least scale, so that rounding in a flat region is never taken for contrast."""


@dataclass(frozen=True, eq=False)
class Blocks:
    """An image and its blocks. Values on blocks are flat, in the order of the lattice."""

    values: Floats
    """Shape (channel, z, y, x), 0 outside the mask."""
    grid: Grid
    rgb: bool
    """Whether the channels are sRGB from 0 to 1."""

    @classmethod
    def of(
        cls,
        image: ArrayLike,
        mask: ArrayLike | None,
        spacing: Sequence[float] | None,
        channel_axis: int | None,
        rgb: bool,
    ) -> "Blocks":
        """From the arguments of a public function."""
        values, grid = as_stack(image, mask, spacing, channel_axis)
        rgb = rgb and len(values) == 3
        return cls(unit_colours(values) if rgb else values, grid, rgb)

    def within(self, box: Box) -> "Blocks":
        """The same for a box of the image, in blocks that are smaller to match."""
        grid = Grid(np.ascontiguousarray(self.grid.mask[box]), self.grid.steps)
        return Blocks(self.values[:, *box], grid, self.rgb)

    def only(self, where: Mask) -> "Blocks":
        """The same blocks, of the voxels `where` alone."""
        return Blocks(self.values * where, Grid(where, self.grid.steps), self.rgb)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Voxels along each side of a block, which is as near to a cube as they allow."""
        shape, length = np.array(self.grid.mask.shape), self.grid.finest
        most = _BLOCKS_IN_A_VOLUME if shape.min() > 1 else _BLOCKS_IN_A_SLICE
        while True:
            sizes = np.minimum(block_sizes(self.grid.steps, length), shape)
            if np.prod(shape / sizes) <= most:
                return tuple(sizes.tolist())
            length *= 1.1

    @cached_property
    def _cover(self) -> Floats:
        return shrink(self.grid.mask, self.sizes)

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(Grid(self._cover > 0, tuple(np.multiply(self.grid.steps, self.sizes))))

    def mean(self, values: NDArray[Any]) -> Floats:
        """The mean over each block of `values`, (z, y, x), which are 0 outside the mask."""
        return (shrink(values, self.sizes) / self._cover.clip(1e-9)).ravel()

    def enlarged(self, values: NDArray[Any]) -> Floats:
        """Values on blocks, interpolated to the voxels. Blocks outside the mask do not count."""
        inside, shape = self.lattice.grid.mask, self.grid.mask.shape
        return enlarge(values.reshape(inside.shape) * inside, self.sizes, shape) * self._edge_gain

    @cached_property
    def _edge_gain(self) -> Floats | float:
        inside = self.lattice.grid.mask
        return (
            1 if inside.all() else 1 / enlarge(inside, self.sizes, self.grid.mask.shape).clip(1e-6)
        )

    def blurred(self, rows: NDArray[Any], sigma: float) -> Floats:
        """Each of `rows`, (k, blocks), after a Gaussian filter of `sigma` blocks."""
        grid = self.lattice.grid
        smooth = LocalMean(grid.mask, sigma * grid.finest, grid.steps)
        return np.array([smooth(row.reshape(grid.mask.shape) * grid.mask).ravel() for row in rows])

    @cached_property
    def means(self) -> Floats:
        """The mean of each channel: (channel, blocks)."""
        return np.array([self.mean(channel) for channel in self.values])

    @cached_property
    def colours(self) -> Floats:
        """The means on scales that compare: CIELAB, with shading halved, or each one's spread."""
        if self.rgb:
            return (lab_block(self.means[:, None, None]) * _LAB_WEIGHTS).reshape(3, -1)
        return (self.means - self.means[:, self.lattice.inside][:, :1]) / self._spreads[:, None]

    @cached_property
    def _spreads(self) -> Floats:
        spreads = self.means[:, self.lattice.inside].std(axis=1)
        return np.maximum(spreads, _FLAT * np.abs(self.means).max(axis=1) + 1e-30)

    def features(self, marked: Mask) -> Floats:
        """Smoothed colours, then the roughness within a slice: (channel + 1, blocks).

        They are 0 at the mean of the `marked` blocks, and 1 away from it in the median block.
        Air or bone in the surroundings thus hides no soft contrast.
        """
        shares = np.full(3, 1 / 3, np.float32) if self.rgb else 1 / self._spreads / len(self.values)
        grey = sum(share * channel for share, channel in zip(shares, self.values, strict=True))
        rough, mask = np.zeros(self.grid.mask.shape, np.float32), self.grid.mask
        rough[:, 1:] = np.abs(np.diff(grey, axis=1)) * (mask[:, 1:] & mask[:, :-1])
        rough[:, :, 1:] += np.abs(np.diff(grey, axis=2)) * (mask[:, :, 1:] & mask[:, :, :-1])
        texture = _TEXTURE_WEIGHT * self.blurred(self.mean(rough)[None], 1)
        # The blocks of a volume are larger, and hold more voxels to average.
        smoothed = self.blurred(self.colours, 0.7 if len(mask) == 1 else 0.4)
        features = np.concatenate([smoothed, texture])
        features -= features[:, marked].mean(axis=1, keepdims=True)
        apart = np.linalg.norm(features[:, self.lattice.inside], axis=0)
        return features / max(np.median(apart), 0.1 * apart.mean(), _FLAT)

    def slopes(self, rows: Floats) -> Floats:
        """How fast `rows` change along each link, where 1 is typical of these surroundings."""
        slopes = np.sqrt(self.lattice.contrast(rows)) / self.lattice.lengths
        # Square roots keep a few strong edges from setting the scale.
        typical = (np.sqrt(slopes).sum() / max(int(self.lattice.linked.sum()), 1)) ** 2
        return np.divide(slopes, max(1.8 * typical, _FLAT), dtype=np.float32)

    def affinities(self) -> Floats:
        """What it costs to cut each link: 1 over its length where flat, and little on an edge."""
        return np.divide(
            0.02 + 1 / (1 + self.slopes(self.colours) ** 2), self.lattice.lengths, dtype=np.float32
        )

    def holding(self, where: Mask) -> Mask:
        """The blocks that hold any voxel of `where`."""
        return self.mean(where) > 0


def longest_side(where: Mask, steps: Spacing) -> float:
    """The largest distance along an axis between two voxels of `where`."""
    sides = zip(bounding_box(where), steps, strict=True)
    return max((side.stop - side.start - 1) * step for side, step in sides)


def checked_strokes(strokes: ArrayLike, grid: Grid, labels: int, role: str) -> NDArray[np.uint8]:
    """A public function's strokes as (z, y, x), if they fit the grid and name only `labels`."""
    strokes = np.asarray(strokes)
    if (1, *strokes.shape)[-3:] != grid.mask.shape:
        raise InputError(f"the {role} have shape {strokes.shape}, which is not the image's")
    if len(unknown := np.setdiff1d(strokes[strokes != 0], np.arange(labels + 1))):
        raise InputError(
            f"the {role} hold {unknown[-1]}, but the labels are 1 to {labels}; "
            "draw with those numbers, and leave the rest 0"
        )
    return strokes.astype(np.uint8, copy=False).reshape(grid.mask.shape)


def reached_from(strokes: Mask, within: Mask) -> Mask:
    """The connected parts of `within` that hold a voxel of `strokes`."""
    parts = Components(within)
    return parts.select(parts.sum(strokes) > 0)
