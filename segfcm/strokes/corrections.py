"""Mending one place of a result with a stroke of the right label."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.grid import Grid
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.types import Box, Floats, Mask
from segfcm.strokes.appearance import log_odds
from segfcm.strokes.blocks import CERTAIN, Blocks, checked_strokes, longest_side, reached_from
from segfcm.strokes.edges import onto_voxels
from segfcm.strokes.lattice import Lattice

_LEAST_REACH = 0.05
"""Of the image's longest side: a dab counts as a stroke of this length."""
_AT_THE_STROKE = 3.2
_PATH_WEIGHT, _DISTANCE_WEIGHT, _DEPTH_WEIGHT, _LOOKS_WEIGHT = 3.3, 4.0, 2.5, 0.3
_SMOOTHNESS = 0.5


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
    stroke's own length. No centre moves, so nothing else changes.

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
    for label, stroke in _strokes(drawn):
        box = bounding_box(stroke, 1.5 * max(longest_side(stroke, steps), least), steps)
        blocks, maps, stroke = whole.within(box), memberships[:, *box], stroke[box]
        labels = (maps.argmax(axis=0) + 1) * (maps.any(axis=0) & blocks.grid.mask)
        for wrong in np.setdiff1d(labels[stroke], [0, label]):
            region = labels == wrong
            marked, kept = stroke & region, (drawn[box] == wrong) & region
            if (region & (drawn[box] == 0)).any():
                length = max(longest_side(marked, steps), least)
                odds = _patch(blocks, reached_from(marked, region), marked, kept, length)
                claimed = reached_from(marked, (odds > 0) & region & (drawn[box] == 0) | marked)
                yield label, box, odds * claimed


def _strokes(drawn: NDArray[np.uint8]) -> Iterator[tuple[int, Mask]]:
    """Each connected stroke, with its label."""
    for label, box in enumerate(ndimage.find_objects(drawn), 1):
        if box is not None:
            numbers, count = ndimage.label(drawn[box] == label, np.ones((3, 3, 3)))
            for number in range(1, count + 1):
                stroke = np.zeros(drawn.shape, bool)
                stroke[box] = numbers == number
                yield label, stroke


def _patch(around: Blocks, region: Mask, marked: Mask, kept: Mask, length: float) -> Floats:
    """The log odds that each voxel of `region` is in the wrong patch that was `marked`."""
    blocks = around.only(region)
    lattice, marked, kept = blocks.lattice, blocks.holding(marked), blocks.holding(kept & region)
    length /= lattice.grid.finest
    outside = around.mean(~region & around.grid.mask) > 0.4
    outside |= ~around.lattice.inside
    full = Lattice(Grid(np.ones_like(lattice.grid.mask), lattice.grid.steps))
    depth = 1 + full.distances(outside, full.lengths).clip(max=4 * length)
    # People draw along the middle of a patch, so the depth at the stroke is about its radius.
    stroke_depth = np.quantile(depth[marked], 0.9)
    radius = min(stroke_depth, length + 1)
    features = blocks.features(marked)
    distance = lattice.distances(marked, lattice.lengths)
    path = lattice.distances(marked, lattice.lengths * (0.1 + blocks.slopes(features)))
    odds = (
        _AT_THE_STROKE
        - _PATH_WEIGHT * np.log((path + 1) / radius + 0.5)
        - _DISTANCE_WEIGHT * distance / length
        - _DEPTH_WEIGHT * (depth / stroke_depth).clip(max=3)
    )
    if (beyond := lattice.inside & (distance > 0.7 * length)).any():
        odds += _LOOKS_WEIGHT * log_odds(features, marked, beyond).clip(-6, 6)
    if kept.any():
        nearer = (lattice.distances(kept, lattice.lengths) + 1) / (distance + 1)
        odds += _DISTANCE_WEIGHT * np.log(nearer).clip(max=0)
    odds = odds.clip(-6, 6) + CERTAIN * (marked.astype(np.float32) - kept)
    return onto_voxels(blocks, lattice.smoothed(odds, _SMOOTHNESS * radius * blocks.affinities()))
