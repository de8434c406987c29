"""The ground beneath a picture's objects, estimated on a coarse copy."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy import ndimage

from segfcm.grid import Grid
from segfcm.microscopy.levels import two_levels
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.morphology import dilate
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Mask
from segfcm.preprocess.noise import noise_at_lag

_SMOOTHING = 0.8  # In blocks.
_ABOVE_OPENING = 8  # In deviations of the noise, whose troughs an opening follows 3 below the mean.
_TREND_SAMPLES = 701


def noise_left(grid: Grid, sigma: float) -> float:
    """The share of white noise's deviation that a Gaussian filter of `sigma` leaves."""
    voxels = np.maximum(2 * np.sqrt(np.pi) * sigma / np.array(grid.steps), 1)
    return float(np.minimum(voxels, grid.mask.shape).prod() ** -0.5)


@dataclass(frozen=True, eq=False)
class CoarseImage:
    """A (z, y, x) image in blocks of whole voxels, slightly smoothed."""

    values: Floats
    grid: Grid
    blocks: tuple[int, ...]
    noise: float
    """The deviation of the noise in `values`."""

    @classmethod
    def of(cls, volume: Floats, grid: Grid, step: float) -> Self:
        """`volume`, which is 0 outside its mask, in blocks about `step` wide."""
        blocks = tuple(np.minimum(block_sizes(grid.steps, step), volume.shape).tolist())
        values = shrink(volume, blocks)
        cover = np.ones_like(values) if grid.count == volume.size else shrink(grid.mask, blocks)
        coarse = Grid(cover > 0, tuple(np.multiply(grid.steps, blocks).tolist()))
        values /= cover.clip(1e-6)
        sigma = _SMOOTHING * coarse.finest
        noise = noise_at_lag(values[None], coarse, 1)[0] * noise_left(coarse, sigma)
        rounding = 1e-5 * np.abs(values).max() + 1e-30
        smooth = LocalMean(coarse.mask, sigma, coarse.steps)(values)
        return cls(smooth, coarse, blocks, float(max(noise, rounding)))

    def times(self, sign: int) -> Self:
        """The same image, or with -1 its negative."""
        return replace(self, values=sign * self.values)

    def enlarged(self, values: Floats, shape: tuple[int, ...]) -> Floats:
        """A map on the blocks, interpolated at the voxels."""
        return enlarge(values, self.blocks, shape)

    def window(self, width: float) -> list[int]:
        """The odd number of blocks along each axis that spans about `width`."""
        sizes = zip(block_sizes(self.grid.steps, width), self.values.shape, strict=True)
        return [min(size, 2 * length - 1) | 1 for size, length in sizes]

    def trend(self, where: Mask, degree: int = 2) -> Floats:
        """The polynomial surface that fits the values at `where` best, as of a lamp or a lens."""
        lines = (np.linspace(-1, 1, length, dtype=np.float32) for length in where.shape)
        axes = [axis for axis in np.meshgrid(*lines, indexing="ij", sparse=True) if axis.size > 1]
        factors = [np.ones((1, 1, 1), np.float32), *axes]
        terms = [math.prod(each) for each in combinations_with_replacement(factors, degree)]
        index = np.unravel_index(subsample(np.flatnonzero(where), _TREND_SAMPLES), where.shape)
        design = np.transpose([np.broadcast_to(term, where.shape)[index] for term in terms])
        weights = np.linalg.lstsq(design, self.values[index], rcond=1e-3)[0]
        surface = np.zeros_like(self.values)
        for weight, term in zip(weights, terms, strict=True):
            surface += weight * term
        return surface

    def ground(self, width: float) -> tuple[Floats, Mask]:
        """The ground under bright objects narrower than `width`, and where those objects are.

        It is a trend plus a morphological opening, which is then lifted onto the bare voxels.
        """
        inside = bare = self.grid.mask
        window, half = self.window(width), self.window(width / 2)
        # The objects bend the first trend, and one that fills the picture would become its dome.
        fills = width > np.multiply(inside.shape, self.grid.steps).max()
        for degree in (1 if fills else 2, 2):
            trend = self.trend(bare, degree)
            rest = self.values - trend
            eroded = ndimage.minimum_filter(np.where(inside, rest, rest.max()), window)
            opened = ndimage.maximum_filter(np.where(inside, eroded, rest.min()), window)
            ground = trend + ndimage.uniform_filter(opened * inside, half)
            found = self._standing_out(self.values - ground)
            bare = inside & ~dilate(found, self.grid.finest, self.grid.steps)
            if not bare.any():
                return ground, found
        total, weight = (
            ndimage.uniform_filter(ndimage.uniform_filter(part, half), half)
            for part in ((self.values - ground) * bare, bare.astype(np.float32))
        )
        return ground + total / (weight + np.float32(1e-3)), found

    def _standing_out(self, heights: Floats) -> Mask:
        # On the root of the heights, a few very bright objects do not outweigh the faint ones.
        cut = np.mean(two_levels(np.sqrt(heights[self.grid.mask].clip(0)))) ** 2
        return (heights > max(cut, _ABOVE_OPENING * self.noise)) & self.grid.mask
