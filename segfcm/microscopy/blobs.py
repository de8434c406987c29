"""A first look at a picture of objects: whether they are bright or dark, and how large."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.grid import Grid
from segfcm.microscopy.ground import CoarseImage
from segfcm.microscopy.levels import two_levels
from segfcm.ndimage.morphology import combine_neighbours
from segfcm.ndimage.types import Box, Floats
from segfcm.objects.splitting import hills, typical

Polarity = Literal["auto", "bright", "dark"]

WINDOW = 4.5
"""The width, in typical radii, that the ground is taken over. A clump of two fits within it."""
_VOXELS = 1 << 14
_RESOLVED = 3.5  # The least radius, in blocks, that a coarse copy measures well.
_SHARP = 0.5  # An object gains this share of its height at its edge. Haze does not.
_SURROUNDS = 2 / 3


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
        return max(typical(self.radii, counted), self.image.grid.finest)

    @property
    def window(self) -> float:
        """A width that no object fills."""
        return max(WINDOW * self.radius, 2.2 * self.widest)


def find_blobs(volume: Floats, grid: Grid, polarity: Polarity = "auto") -> Blobs:
    """Find the objects of a (z, y, x) volume, zooming in until a coarse copy resolves them."""
    widest = 0.0
    while True:
        sides = np.multiply(grid.mask.shape, grid.steps)[grid.nearness > 0]
        image = CoarseImage.of(volume, grid, (sides.prod() / _VOXELS) ** (1 / max(len(sides), 1)))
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
    """The ground is the side that runs along the border, or else that which most voxels are on."""
    inside = image.grid.mask
    rest = image.values - image.trend(inside)
    spanned = np.flatnonzero(image.grid.nearness)
    rim = inside & combine_neighbours(~inside, np.maximum, spanned)
    for axis in spanned:
        np.moveaxis(rim, axis, 0)[[0, -1]] = np.moveaxis(inside, axis, 0)[[0, -1]]
    bright = rest > np.mean(two_levels(rest[inside]))
    for sign, side in ((1, ~bright & inside), (-1, bright & inside)):
        along = np.bincount(ndimage.label(side)[0][rim], minlength=2)[1:]
        if along.max() > _SURROUNDS * np.count_nonzero(rim):
            return sign
    return 1 if np.mean(rest[inside].astype(float) ** 3) >= 0 else -1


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
