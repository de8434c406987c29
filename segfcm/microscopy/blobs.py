"""A first look at a picture of objects: whether they are bright or dark, and how large."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.grid import Grid
from segfcm.microscopy.ground import CoarseImage
from segfcm.ndimage.morphology import erode
from segfcm.ndimage.types import Box, Floats
from segfcm.objects.splitting import hills, typical

Polarity = Literal["auto", "bright", "dark"]

WINDOW = 4.5
"""The width, in typical radii, that the ground is taken over. A clump of two fits within it."""
_VOXELS = {2: 1 << 14, 3: 1 << 17}  # Of a coarse copy, by its number of axes.
_RESOLVED = 3  # The least radius, in blocks, that a coarse copy measures well.
_SHARP = 0.5  # An object gains this share of its height at its edge. Haze does not.


@dataclass(frozen=True, eq=False)
class Blobs:
    """The objects of a coarse copy. Lengths are in the grid's units."""

    sign: int
    """1 if the objects are brighter than their ground, -1 if they are darker."""
    image: CoarseImage
    """Multiplied by `sign`."""
    heights: Floats
    """`image` less its ground."""
    numbers: NDArray[np.int32]
    """Each object's number, from 1."""
    sizes: NDArray[np.intp]
    """In blocks, by number."""
    radii: Floats
    """Of the largest ball within each object, by number."""
    sharp: NDArray[np.bool_]
    """Whether each object has an edge, by number."""
    widest: float
    """The largest radius of an object with an edge."""

    @property
    def radius(self) -> float:
        """That of the typical object."""
        counted = self.sizes * self.sharp if self.sharp.any() else self.sizes
        block = self.image.grid.finest  # Smoothing has widened each object by about one.
        return max(typical(self.radii, counted) - block, block)

    @property
    def window(self) -> float:
        """A width that no object fills."""
        return max(WINDOW * self.radius, 2.2 * self.widest)


def find_blobs(volume: Floats, grid: Grid, polarity: Polarity = "auto") -> Blobs:
    """Find the objects of a (z, y, x) volume, zooming in until a coarse copy resolves them."""
    widest = 0.0
    while True:
        sides = np.multiply(grid.mask.shape, grid.steps)[grid.nearness > 0]
        image = CoarseImage.of(
            volume, grid, (sides.prod() / _VOXELS[max(len(sides), 2)]) ** (1 / max(len(sides), 1))
        )
        sign = {"bright": 1, "dark": -1}.get(polarity) or _sign(image)
        blobs = _blobs(image, sign, 0.7 * sides.max(initial=1))
        if blobs.sizes.any():
            blobs = _blobs(image, sign, blobs.window)
        box = _busiest_half(blobs)
        if blobs.radius > _RESOLVED * image.grid.finest or volume[box].size == volume.size:
            return replace(blobs, widest=max(blobs.widest, widest))
        widest = max(widest, blobs.widest if blobs.widest > _RESOLVED * image.grid.finest else 0)
        volume, grid = volume[box], Grid(np.ascontiguousarray(grid.mask[box]), grid.steps)


def _busiest_half(blobs: Blobs) -> Box:
    """The box of voxels that holds most of the objects, halved along each axis that has blocks."""
    image = blobs.image
    amount = (blobs.numbers > 0) + 1e-6 * image.grid.mask
    box = []
    for axis, size in enumerate(image.blocks):
        profile = np.moveaxis(amount, axis, 0).reshape(amount.shape[axis], -1).sum(axis=1)
        length = len(profile) if size == 1 else -(-len(profile) // 2)
        start = int(np.convolve(profile, np.ones(length), "valid").argmax())
        amount = amount.take(range(start, start + length), axis)
        box.append(slice(start * size, (start + length) * size))
    return tuple(box)


def _sign(image: CoarseImage) -> int:
    """Objects are convex, so their edges curve toward them, however few or crowded they are."""
    grid, axes = image.grid, np.flatnonzero(image.grid.nearness).tolist()
    rest = (image.values - image.trend(grid.mask)).astype(float)
    slopes = {a: np.gradient(rest, grid.steps[a], axis=a) for a in axes}
    # The curvature of the level lines, times the cube of the slope so that faint ones do not count.
    bend = np.zeros_like(rest)
    for a, b in permutations(axes, 2):
        along, across = (np.gradient(slopes[a], grid.steps[each], axis=each) for each in (a, b))
        bend += slopes[b] * (along * slopes[b] - across * slopes[a])
    return 1 if bend[erode(grid.mask, 2 * grid.finest, grid.steps)].sum() <= 0 else -1


def _blobs(image: CoarseImage, sign: int, width: float) -> Blobs:
    image, grid = image.times(sign), image.grid
    ground, found = image.ground(width)
    heights = image.values - ground
    numbers, sizes, radii, depth = hills(found, grid.steps)
    owner = numbers[found]
    edge, near = found & (depth < 1.5 * grid.finest), image.window(5 * grid.finest)
    rise = ndimage.morphological_gradient(heights * grid.mask, near)[edge]
    rises, lengths = (np.bincount(numbers[edge], each, len(sizes)) for each in (rise, None))
    sharp = rises * sizes > _SHARP * np.bincount(owner, heights[found], len(sizes)) * lengths
    return Blobs(
        sign, image, heights, numbers, sizes, radii, sharp, float(radii[sharp].max(initial=0))
    )
