"""Cutting out the thing that was marked, from a stroke in it and strokes around it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.types import Box, Floats, Mask
from segfcm.strokes.appearance import log_odds
from segfcm.strokes.blocks import CERTAIN, Blocks, checked_strokes, longest_side, reached_from
from segfcm.strokes.edges import onto_voxels

_ROUNDS = 4
_LOOKS_WEIGHT, _DISTANCE_WEIGHT, _PATH_WEIGHT = 0.7, 2.5, 1.0
_SMOOTHNESS = 0.5
_FARTHEST = 1.5
"""Distance counts no more than this, so that a distinct vessel is followed to its end."""


def cut_out(
    image: ArrayLike,
    seeds: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rgb: bool = True,
) -> NDArray[np.float32]:
    """The memberships of a marked object and of the ground around it.

    A voxel's log odds add up how it looks, by fuzzy clusters of each side, and a spatial prior
    from its distance to each side's strokes, both straight and along the image. They are smoothed
    everywhere but across edges, and the clusters are fitted again to the cut.

    Parameters
    ----------
    image : array, shape ([z,] y, x), with any channels along `channel_axis`
    seeds : array of int, shape ([z,] y, x)
        2 in the object, 1 on the ground and 0 where nothing is drawn. The numbers may be swapped
        if the strokes of 2 surround those of 1, or lie far nearer to the image's border.
    mask : array of bool, shape ([z,] y, x), optional
        The voxels that count. Strokes outside it are passed over.
    spacing : sequence of float, optional
        The size of a voxel along each axis.
    channel_axis : int, optional
    rgb : bool
        Whether three channels are red, green and blue.

    Returns
    -------
    memberships : array of float32, shape (2, [z,] y, x)
        Of labels 1 and 2; 0 outside `mask`. Drawn voxels keep their number, and every part of the
        object touches one of its strokes.

    References
    ----------
    Price, Morse and Cohen (2010). Geodesic graph cut for interactive image segmentation. CVPR.

    Examples
    --------
    >>> image, seeds = np.zeros((2, 40, 60), int)
    >>> image[10:30, 5:25] = image[10:30, 35:55] = 9
    >>> seeds[20, 10:20], seeds[5:35, 30] = 2, 1
    >>> found = cut_out(image, seeds)[1] > 0.5
    >>> int(found[:, :30].sum()), int(found[:, 30:].sum())
    (400, 0)
    """
    whole = Blocks.of(image, mask, spacing, channel_axis, rgb)
    drawn = checked_strokes(seeds, whole.grid, 2, "seeds") * whole.grid.mask
    sides = [drawn == 1, drawn == 2]
    if not all(side.any() for side in sides):
        raise InputError("cutting out needs seeds of both 1 and 2 inside the mask; draw them there")
    k = 0 if _is_object(*sides) else 1
    box, odds = _search(whole, sides[k], sides[1 - k])
    memberships = np.zeros((2, *drawn.shape), np.float32)
    memberships[k][box] = (0.5 + 0.5 * np.tanh(odds / 2)) * whole.grid.mask[box]
    memberships[1 - k] = whole.grid.mask - memberships[k]
    return memberships.reshape(2, *np.shape(seeds))


def _is_object(one: Mask, other: Mask) -> bool:
    """Whether `other` surrounds `one`, or else lies far nearer to the border of the image."""
    ends = np.array([[(s.start, s.stop) for s in bounding_box(side)] for side in (one, other)])
    # The room between each side's strokes and each border, leaving out a slice that holds all.
    room = np.abs(ends - np.outer(one.shape, [0, 1]))[:, np.ptp(ends, axis=(0, 2)) > 1]
    if (room[0] >= room[1]).all() or (room[0] <= room[1]).all():
        return bool(room[0].sum() > room[1].sum())
    return bool(room[0].min() > 3 * room[1].min() + 0.1 * max(one.shape))


def _search(whole: Blocks, thing: Mask, ground: Mask) -> tuple[Box, Floats]:
    """A box that holds the object, and each of its voxels' log odds of being in the object."""
    steps, found = whole.grid.steps, np.zeros_like(thing)

    def around(where: Mask, share: float) -> Box:
        return bounding_box(
            where, share * longest_side(where, steps) + 4 * whole.grid.finest, steps
        )

    box = around(thing | ground, 0.15)
    while True:
        blocks = whole.within(box)
        odds = _cut(blocks, thing[box], ground[box])
        found[box] |= blocks.enlarged(odds) > 0
        if not (found[box] & _rim(box, found.shape)).any():
            break
        box = around(found | thing | ground, 0.3)
    # Where the ground was marked far from a small object, look again from close by.
    close = around(found | thing, 0.4)
    if 1.5 * max(whole.within(close).sizes) < max(blocks.sizes):
        nearby = (ground[close] | _rim(close, found.shape)) & whole.grid.mask[close]
        if nearby.any():
            box, blocks = close, whole.within(close)
            odds = _cut(blocks, thing[box], nearby)
    odds = onto_voxels(blocks, odds)
    odds[thing[box]], odds[ground[box]] = CERTAIN, -CERTAIN
    return box, _connected(odds, thing[box], blocks.grid.mask)


def _rim(box: Box, shape: tuple[int, ...]) -> Mask:
    """The faces of `box` beyond which the image goes on."""
    rim = np.zeros([side.stop - side.start for side in box], bool)
    for axis, (side, length) in enumerate(zip(box, shape, strict=True)):
        np.moveaxis(rim, axis, 0)[0] |= side.start > 0
        np.moveaxis(rim, axis, 0)[-1] |= side.stop < length
    return rim


def _connected(odds: Floats, thing: Mask, mask: Mask) -> Floats:
    """`odds`, turned against the object wherever it does not touch its strokes."""
    kept = reached_from(thing.reshape(mask.shape), (odds > 0).reshape(mask.shape) & mask)
    return np.where(kept.reshape(odds.shape), odds, -np.abs(odds))


def _cut(blocks: Blocks, thing: Mask, ground: Mask) -> Floats:
    """The log odds of each block."""
    lattice, thing, ground = blocks.lattice, blocks.holding(thing), blocks.holding(ground)
    features = blocks.features(thing)
    looks = log_odds(features, thing, ground)
    # A path pays for each change in the image, and for each change in which side it looks like.
    turns = np.sqrt(lattice.contrast(np.tanh(looks[None] / 2)))
    paths = lattice.lengths * (0.1 + blocks.slopes(features)) + 3 * turns
    prior = CERTAIN * (thing.astype(np.float32) - ground)
    for weight, costs, reach in (
        (_DISTANCE_WEIGHT, lattice.lengths, 0.6),
        (_PATH_WEIGHT, paths, 0.8),
    ):
        to_thing, to_ground = (lattice.distances(side, costs) for side in (thing, ground))
        # Where nobody drew, as in other slices, the ground is taken to be as near as elsewhere.
        to_ground = np.minimum(to_ground, reach * np.median(to_thing[ground]))
        prior += weight * np.log((to_ground + 3) / (to_thing + 3)).clip(min=-_FARTHEST)
    # Smoothing shrinks a thin object most, so it follows the thickness that the prior expects.
    expected = (prior > 0) & lattice.inside
    surface = (lattice.contrast(expected[None].astype(np.float32)) / lattice.lengths).sum()
    thickness = len(lattice.shifts) * expected.sum() / max(surface, 1)
    weights = _SMOOTHNESS * thickness * blocks.affinities()
    for remaining in reversed(range(_ROUNDS)):
        odds = lattice.smoothed(prior + _LOOKS_WEIGHT * looks, weights)
        odds = _connected(odds, thing, lattice.grid.mask)
        if remaining:
            looks = log_odds(features, (odds > 0) | thing, ((odds <= 0) & lattice.inside) | ground)
    return odds
