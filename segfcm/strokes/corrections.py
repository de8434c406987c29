"""Mending one place of a result with a stroke of the right label."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.grid import Grid
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.resampling import shrink
from segfcm.ndimage.types import Box, Floats, Mask
from segfcm.strokes.appearance import log_odds
from segfcm.strokes.blocks import CERTAIN, Blocks, checked_strokes, longest_side, reached_from
from segfcm.strokes.edges import onto_voxels
from segfcm.strokes.lattice import Lattice

_LEAST_REACH = 0.05
"""Of the image's longest side: a dab counts as a stroke of this length."""
_FURTHER = (1.7, 2.8, 4.5)
"""The multiples of that which a dab may reach, to get to the rim of its patch."""
_WELL_WITHIN = 0.7
_ON_AN_ISLAND = 4
_AT_THE_STROKE = 3.1
_PATH_WEIGHT, _DISTANCE_WEIGHT, _DEPTH_WEIGHT, _LOOKS_WEIGHT = 3.3, 4.0, 2.5, 0.3
_SMOOTHNESS = 2
_UNLIKE = 6
"""In nats: a block that looks this little like the stroke is something else."""


def mend(
    memberships: ArrayLike,
    corrections: ArrayLike,
    image: ArrayLike,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rgb: bool = True,
) -> NDArray[np.float32]:
    """Memberships in which each stroke has mended the wrong patch that it lies in.

    A stroke gives a spatial prior for its label, within the connected region of the wrong label
    under it. The prior falls with distance, across edges of the image, and where the region is
    thicker than at the stroke, since that is the part of it that was right. It ends at about the
    stroke's own length, or at the rim of a small patch. No centre moves, so nothing else changes.

    Parameters
    ----------
    memberships : array, shape (clusters, [z,] y, x)
        They sum to 1 inside the mask and are 0 outside.
    corrections : array of int, shape ([z,] y, x)
        The right label, from 1, and 0 where nothing is drawn. A stroke on its own label holds
        other strokes back. One outside the mask adds its own voxels to it.
    image : array, shape ([z,] y, x), with any channels along `channel_axis`
    spacing : sequence of float, optional
        The size of a voxel along each axis.
    channel_axis : int, optional
    rgb : bool
        Whether three channels are red, green and blue.

    Returns
    -------
    memberships : array of float32, shape (clusters, [z,] y, x)
        A new array, in which drawn voxels wholly belong to their label.

    References
    ----------
    Bai and Sapiro (2009). Geodesic matting. International Journal of Computer Vision 82.

    Examples
    --------
    >>> image, corrections = np.zeros((2, 40, 60), int)
    >>> image[10:30, 5:25] = image[15:25, 40:55] = 9
    >>> corrections[20, 43:52] = 1
    >>> found = mend([image == 0, image == 9], corrections, image)[1] > 0.5
    >>> int(found[:, :30].sum()), int(found[:, 30:].sum())
    (400, 0)
    """
    whole = Blocks.of(image, None, spacing, channel_axis, rgb)
    mended, shape = np.array(memberships, np.float32, order="C"), whole.grid.mask.shape
    drawn = checked_strokes(corrections, whole.grid, len(mended), "corrections")
    if mended.shape[1:] != np.shape(corrections):
        raise InputError(f"the memberships have shape {mended.shape}, which is not the image's")
    maps = mended.reshape(-1, *shape)
    # Every stroke sees the unmended result and the surest wins, so their order plays no part.
    odds, winners = np.zeros(shape, np.float32), drawn.copy()
    for label, box, claim in _claims(whole, maps, drawn):
        surer = claim > odds[box]
        odds[box][surer], winners[box][surer] = claim[surer], label
    index, flat = np.flatnonzero(winners), mended.reshape(len(mended), -1)
    prior = np.where(drawn.flat[index] > 0, 1, 1 / (1 + np.exp(-odds.flat[index])))
    flat[:, index] *= 1 - prior
    flat[winners.flat[index] - 1, index] += prior
    return mended


def _claims(
    whole: Blocks, memberships: Floats, drawn: NDArray[np.uint8]
) -> Iterator[tuple[int, Box, Floats]]:
    """For each stroke and each wrong label under it: its label, a box, and log odds in the box."""
    steps = whole.grid.steps
    least = max(_LEAST_REACH * np.multiply(drawn.shape, steps)[1:].max(), 8 * whole.grid.finest)
    for label, index in _strokes(drawn):
        under = memberships.reshape(len(memberships), -1)[:, index]
        labels = (under.argmax(axis=0) + 1) * (under.any(axis=0) & whole.grid.mask.flat[index])
        for wrong in np.setdiff1d(labels, [0, label]):
            marked = np.zeros(drawn.shape, bool)
            marked.flat[index[labels == wrong]] = True
            length = max(longest_side(marked, steps), least)
            lengths = [length, *(each * least for each in _FURTHER if each * least > length)]
            patch = _chosen(_Patch(whole, memberships, drawn, marked, wrong, n) for n in lengths)
            yield label, patch.box, patch.odds()


def _chosen(patches: Iterator["_Patch"]) -> "_Patch":
    """Of ever wider patches the first, unless a wider one gets to a rim that the first does not."""
    tried = []
    for patch in patches:
        if patch.is_island():
            return patch
        tried.append(patch)
        if patch.stroke_depth < _WELL_WITHIN * patch.length:
            break
    return next((patch for patch in tried if patch.has_rim()), tried[0])


def _strokes(drawn: NDArray[np.uint8]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each connected stroke: its label, and the flat indices of its voxels."""
    for label, box in enumerate(ndimage.find_objects(drawn), 1):
        if box is not None:
            numbers, _ = ndimage.label(drawn[box] == label, np.ones((3, 3, 3)))
            for places in ndimage.value_indices(numbers, ignore_value=0).values():
                starts = np.array([[side.start] for side in box])
                yield label, np.ravel_multi_index(tuple(places + starts), drawn.shape)


class _Patch:
    """The region of the `wrong` label around a stroke, as far as a stroke of `length` reaches."""

    def __init__(
        self,
        whole: Blocks,
        memberships: Floats,
        drawn: NDArray[np.uint8],
        marked: Mask,
        wrong: int,
        length: float,
    ) -> None:
        self.box = box = bounding_box(marked, 1.5 * length, whole.grid.steps)
        around, maps = whole.within(box), memberships[:, *box]
        labelled = (maps[wrong - 1] == maps.max(axis=0)) & (maps[wrong - 1] > 0) & around.grid.mask
        self.stroke, self.free = marked[box], drawn[box] == 0
        self.blocks = blocks = around.only(reached_from(self.stroke, labelled))
        self.marked, self.kept = (
            blocks.holding(each & blocks.grid.mask) for each in (self.stroke, drawn[box] == wrong)
        )
        self.outside = shrink(blocks.grid.mask, blocks.sizes).ravel() < 0.6
        lattice = blocks.lattice
        self.length = length / lattice.grid.finest
        # People draw along the middle of a patch, so the depth at the stroke is about its radius.
        self.depth = self._depth(self.outside)
        self.stroke_depth = float(np.quantile(self.depth[self.marked], 0.9))
        self.features = blocks.features(self.marked)
        self.distance = lattice.distances(self.marked, lattice.lengths)
        beyond = lattice.inside & (self.distance > _WELL_WITHIN * self.length)
        # A dab alone would show too little of its patch's noise.
        near = self.distance <= 2
        self.looks = log_odds(self.features, near, beyond) if beyond.any() else 0 * self.distance

    def _depth(self, outside: Mask) -> Floats:
        """One more than each block's distance to `outside`."""
        grid = self.blocks.lattice.grid
        lattice = Lattice(Grid(np.ones_like(grid.mask), grid.steps))
        return 1 + lattice.distances(outside, lattice.lengths).clip(max=4 * self.length)

    def is_island(self) -> bool:
        """Whether a dab lies in the middle of a compact region, and so points at all of it."""
        lattice = self.blocks.lattice
        extent = longest_side(self.stroke, self.blocks.grid.steps) / lattice.grid.finest
        compact = self.distance[lattice.inside].max() < min(
            2.5 * self.stroke_depth, 1.4 * self.length
        )
        return bool(compact and extent < 0.6 * self.stroke_depth)

    def has_rim(self) -> bool:
        """Whether another label, or something unlike the stroke, lies well within its reach."""
        unlike = self.blocks.blurred(self.looks[None], 1.5)[0] < -_UNLIKE  # Not by noise alone.
        depth = self._depth(self.outside | unlike)
        return bool(depth[self.marked].max() < _WELL_WITHIN * self.length)

    def odds(self) -> Floats:
        """The log odds that each voxel of the box is wrong, where they are positive; else 0."""
        blocks, lattice, marked = self.blocks, self.blocks.lattice, self.marked
        radius = min(self.stroke_depth, self.length + 1)
        path = lattice.distances(marked, lattice.lengths * (0.1 + blocks.slopes(self.features)))
        odds = (
            _AT_THE_STROKE
            + _ON_AN_ISLAND * self.is_island()
            - _PATH_WEIGHT * np.log((path + 1) / radius + 0.5)
            - _DISTANCE_WEIGHT * self.distance / self.length
            - _DEPTH_WEIGHT * (self.depth / self.stroke_depth).clip(max=3)
            + _LOOKS_WEIGHT * self.looks.clip(min=-_UNLIKE)
        )
        if self.kept.any():
            nearer = (lattice.distances(self.kept, lattice.lengths) + 1) / (self.distance + 1)
            odds += _DISTANCE_WEIGHT * np.log(nearer).clip(max=0)
        odds = odds.clip(-6, 6) + CERTAIN * (marked.astype(np.float32) - self.kept)
        weights = _SMOOTHNESS * radius / max(len(lattice.shifts), 1) * blocks.affinities()
        odds = onto_voxels(blocks, lattice.smoothed(odds, weights))
        claimed = (odds > 0) & blocks.grid.mask & self.free
        return odds * (claimed & reached_from(self.stroke, claimed | self.stroke))
