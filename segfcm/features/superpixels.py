"""Superpixels, found on a copy of the image that is no larger than they need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.features.colour import lab_block, unit_range
from segfcm.features.pooling import PoolingBlocks
from segfcm.features.scaling import pca_features
from segfcm.features.slic import slic
from segfcm.features.upsampling import follow_edges
from segfcm.grid import Grid, as_stack
from segfcm.kernels.cpu import strongest
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.types import Floats, Labels

_LEAST_BLOCKS, _BLOCKS_PER_SUPERPIXEL = 150_000, 64
_CHROMA_GAIN = np.array([1, 2, 2], np.float32)[:, None, None, None]
_MOST_COLOURS = 64


def superpixel_labels(
    image: ArrayLike,
    count: int = 1200,
    *,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
) -> Labels:
    """Divide a 2-D image into compact groups of like pixels, by SLIC.

    Parameters
    ----------
    image : array_like of shape (y, x)
        With one more axis if it has channels. Three channels are read as sRGB.
    count : int
        About how many superpixels to make.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    labels : int32 array of shape (y, x)
        Numbered from 1, and 0 outside `mask`.

    References
    ----------
    .. [1] Achanta et al. (2012). SLIC superpixels compared to state-of-the-art superpixel methods.
       IEEE TPAMI 34(11).

    Examples
    --------
    >>> superpixel_labels(np.repeat([[0] * 9 + [255] * 11], 10, axis=0), 2)[0, 7:11].tolist()
    [1, 1, 2, 2]
    """
    return tile_array(image, count, mask, channel_axis).at_pixels() + 1


def tile_array(
    image: ArrayLike, count: int, mask: ArrayLike | None, channel_axis: int | None
) -> "Superpixels":
    """The superpixels of a public function's arguments."""
    stack, grid = as_stack(image, mask, None, channel_axis)
    if np.ndim(image) != 2 + (channel_axis is not None):
        raise InputError(f"superpixels need a 2-D image, got {np.shape(image)}; check channel_axis")
    if count < 1 or not grid.count:
        raise InputError("superpixels need a count of 1 or more, and a pixel inside the mask")
    canvas = Canvas(unit_range(stack, grid), grid, len(stack) == 3, count)
    return Superpixels.of(canvas, count)


class Canvas:
    """A 2-D image averaged in square blocks, so that the work does not grow with its size."""

    def __init__(self, stack: Floats, grid: Grid, colour: bool, superpixels: int) -> None:
        wanted = max(_LEAST_BLOCKS, _BLOCKS_PER_SUPERPIXEL * superpixels)
        self.side = max(round((grid.mask.size / wanted) ** 0.5), 1)
        self.pooling = PoolingBlocks(grid, np.array([1, self.side, self.side]))
        self.full, self.colour, self.grid = stack, colour, self.pooling.grid
        self.mask = self.grid.mask[0]
        self.values = stack if self.side == 1 else np.stack([self.pooling.mean(c) for c in stack])

    @cached_property
    def sharp(self) -> Floats:
        """(3, 1, y, x) in Lab units. Chroma counts double, since it changes less with the light."""
        if self.colour:
            return lab_block(self.values) * _CHROMA_GAIN
        values = self.values.clip(-1, 2)
        if len(values) > 1:
            values = pca_features(values, 3, mask=self.grid.mask) / np.float32(len(values) ** 0.5)
            values[0] += np.float32(0.5) * self.grid.mask
        return np.pad(100 * values, [(0, 3 - len(values)), (0, 0), (0, 0), (0, 0)])

    @cached_property
    def soft(self) -> Floats:
        """`sharp` after a Gaussian of one block."""
        blurred = LocalMean(self.grid.mask, 1)
        return np.stack([blurred(channel) for channel in self.sharp])


@dataclass(frozen=True, eq=False)
class Superpixels:
    """The superpixels of a canvas."""

    canvas: Canvas
    labels: Labels
    """Shape (y, x) of the canvas: from 0, and -1 outside the mask."""

    @classmethod
    def of(cls, canvas: Canvas, count: int) -> "Superpixels":
        """About `count` superpixels. On a canvas too small for that, each pixel is one."""
        mask = canvas.mask
        if canvas.grid.count <= 4 * count:
            return cls(canvas, np.where(mask, mask.cumsum(dtype="i4").reshape(mask.shape) - 1, -1))
        return cls(canvas, slic(canvas.soft[:, 0], mask, count))

    @cached_property
    def _bins(self) -> NDArray[np.intp]:
        return self.labels.reshape(-1) + np.intp(1)

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        """The number of blocks in each superpixel."""
        return np.bincount(self._bins)[1:]

    def mean(self, block: NDArray[np.floating]) -> NDArray[np.float64]:
        """The mean of (features, *canvas) in each superpixel: shape (features, superpixels)."""
        return (
            np.array([np.bincount(self._bins, row.reshape(-1))[1:] for row in block]) / self.sizes
        )

    @cached_property
    def colours(self) -> NDArray[np.float64]:
        """Each superpixel's mean of the canvas's `sharp`: shape (3, superpixels)."""
        return self.mean(self.canvas.sharp)

    @cached_property
    def places(self) -> NDArray[np.float64]:
        """Each centroid's y and x as shares of the height and width: shape (2, superpixels)."""
        shape = self.labels.shape
        return (self.mean(np.indices(shape, float)) + 0.5) / np.array(shape)[:, None]

    def enlarge(self, memberships: Floats) -> Floats:
        """From (clusters, superpixels) to the full image: shape (clusters, 1, y, x)."""
        full, side = self._followed(memberships, blend=True), self.canvas.side
        labels = strongest(full.reshape(len(full), -1))
        if all((labels == k).any() for k in np.unique(strongest(memberships))):
            return full
        # Following the edges erased a thin cluster, so the blocks are simply repeated instead.
        mask = self.canvas.pooling.fine.mask[0]
        coarse = self.labels[np.ix_(*(np.arange(length) // side for length in mask.shape))]
        del full
        return paint(memberships, np.where(mask, coarse, -1))

    def at_pixels(self) -> Labels:
        """The superpixel of each pixel of the full image; -1 outside the mask."""
        if self.canvas.side == 1:
            return self.labels
        numbers = np.arange(1, len(self.sizes) + 1, dtype=np.float32)
        return self._followed(numbers[None], blend=False)[0, 0].astype(np.int32) - 1

    def _followed(self, values: Floats, blend: bool) -> Floats:
        canvas = self.canvas
        image, mask = canvas.full[:, 0], canvas.pooling.fine.mask[0]
        colours = self.mean(canvas.values)
        return follow_edges(values, self.labels, colours, canvas.side, image, mask, blend)[:, None]


def paint(values: Floats, labels: NDArray[np.integer]) -> Floats:
    """`values`, (n, pieces), on a (y, x) map of pieces: (n, 1, y, x), and 0 where the map is -1."""
    return np.pad(values, [(0, 0), (0, 1)]).take(labels[None], axis=1)


def find_palette(stack: Floats, grid: Grid) -> tuple[Floats, NDArray[np.int8]] | None:
    """For a drawing, its palette, (channel, colours), and a (y, x) map of indices into it.

    None for any other image. Superpixels would swallow a drawing's thin lines.
    """
    rows, inside = stack.reshape(len(stack), -1), grid.mask.reshape(-1)
    # Irrational weights give each colour a sum of its own, which serves as its key.
    mixing = np.sqrt(np.arange(2, 2 + len(rows)) * np.pi)[:, None]

    def keys(index: NDArray[np.intp]) -> NDArray[np.float64]:
        return (rows[:, index] * mixing).sum(axis=0)

    probe = grid.sample[:: len(grid.sample) // 2048 + 1]
    if len(np.unique(keys(probe))) > _MOST_COLOURS:
        return None
    changes = np.r_[True, (rows[:, 1:] != rows[:, :-1]).any(axis=0) | (inside[1:] != inside[:-1])]
    starts = np.flatnonzero(changes)
    drawn = starts[inside[starts]]
    _, first, entry = np.unique(keys(drawn), return_index=True, return_inverse=True)
    # Noise and dithering also have few values, but no runs of them.
    if len(first) > _MOST_COLOURS or len(drawn) > max(
        grid.count / 3, _MOST_COLOURS, len(grid.mask[0])
    ):
        return None
    runs = np.full(len(starts), -1, np.int8)
    runs[inside[starts]] = entry
    labels = runs.repeat(np.diff(starts, append=len(inside)))
    return rows[:, drawn[first]], labels.reshape(grid.mask.shape[1:])
