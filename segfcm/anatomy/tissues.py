"""What the placed atlas says of the three tissues: where each can be, and how bright it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy import atlas
from segfcm.anatomy.atlas import atlas_volume
from segfcm.anatomy.names import CSF, GREY, WHITE
from segfcm.anatomy.warp import Warp, from_blocks, probabilities
from segfcm.grid import Grid
from segfcm.ndimage.resampling import block_sizes, enlarge
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats

Doubles = NDArray[np.float64]

LEAN = 0.01
"""How much of a prior follows the atlas's probability. Folds never register, so more does harm."""

_RARE_GREY, _RARE_WHITE = 0.03, 0.015  # Probabilities below which a tissue is ruled out.
_FINEST = 1.55  # mm. The atlas holds no finer detail.
_SAMPLES, _LEAST_SURE = 45_000, 30
_CONTRASTS = {
    (CSF, GREY, WHITE): "T1",
    (WHITE, GREY, CSF): "T2",
    (CSF, WHITE, GREY): "FLAIR",
    (WHITE, CSF, GREY): "PD",
}
_T2_FLUID = 1.35  # CSF over grey matter. On proton density they are nearly alike.


@dataclass(frozen=True, eq=False)
class AtlasSample:
    """Voxels spread through a mask."""

    index: NDArray[np.intp]
    """Flat indices of the grid."""
    chances: Floats
    """Shape (3, n): the atlas's probability of CSF, of cortex and of white matter."""


def atlas_sample(grid: Grid, warp: Warp) -> AtlasSample:
    """Sample a grid, whose indices `warp` starts from."""
    index = subsample(grid.sample, _SAMPLES)
    where = np.zeros(grid.mask.shape, bool)
    where.reshape(-1)[index] = True
    volume = atlas_volume("head")
    chances = probabilities(volume, warp.places(where, volume))[:, : atlas.WHITE + 1].T
    return AtlasSample(index, np.ascontiguousarray(chances))


def tissue_levels(values: NDArray[Any], chances: Floats, weights: Any = 1) -> Doubles | None:
    """The median of (feature, n) `values` where each row of `chances` is sure: (tissue, feature).

    None if a tissue is not in view.
    """
    if np.count_nonzero(chances > 0.6, axis=1).min() < _LEAST_SURE:
        return None
    sure = np.square(np.square(chances)) * weights
    levels = np.empty((len(chances), len(values)))
    for feature, row in enumerate(values):
        order = row.argsort()
        for tissue, passed in enumerate(sure.take(order, axis=1).cumsum(axis=1)):
            levels[tissue, feature] = row[order[passed.searchsorted(passed[-1] / 2)]]
    return levels


def membership_priors(warp: Warp, grid: Grid, order: Sequence[int], *, trust_mask: bool) -> Floats:
    """The factor on each tissue's membership, (3, z, y, x), with row k for the tissue `order[k]`.

    It leaves the choice to intensity wherever a tissue is possible. It rules out grey matter deep
    in the white, white matter at the surface, and both outside the brain. CSF is possible
    everywhere, as an old infarct can be anywhere. With `trust_mask`, so is every tissue in any
    part of the mask that the atlas takes for no brain.
    """
    blocks = block_sizes(grid.steps, _FINEST)
    shape = [-(-length // size) for length, size in zip(grid.mask.shape, blocks, strict=True)]
    coarse = np.empty((3, *shape), np.float32)

    def fill(planes: slice, priors: Floats) -> None:
        fluid, cortex, white, nuclei = np.ascontiguousarray(priors[:, atlas.INTRACRANIAL].T)
        rows = [(1 - LEAN) + LEAN * chance for chance in (fluid, cortex, white)]
        if trust_mask:
            outside = 1 - (fluid + cortex + white + nuclei)
            cortex, white = cortex + outside, white + outside
        rows[1] *= np.square(((cortex + nuclei) / _RARE_GREY).clip(0.02, 1))
        rows[2] *= np.square((white / _RARE_WHITE).clip(0.02, 1))
        for layer, tissue in zip(coarse, order, strict=True):
            layer[planes] = rows[tissue].reshape(-1, *shape[1:])

    warp.after(from_blocks(blocks)).map_priors(atlas_volume("head"), np.ones(shape, bool), fill)
    found = np.empty((3, *grid.mask.shape), np.float32)
    for layer, out in zip(coarse, found, strict=True):
        enlarge(layer, blocks, out.shape, out)
    return found


def chances_of(priors: Floats) -> Floats:
    """The atlas's probabilities that `membership_priors` leant on."""
    return ((priors - (1 - LEAN)) / LEAN).clip(0, 1)


def match_clusters(memberships: Floats, chances: Floats) -> list[int] | None:
    """The tissue of each of three clusters, from (3, n) of both; None unless they pair off."""
    overlap = np.einsum("kn,tn->kt", memberships, np.square(np.square(chances)), dtype=float)
    shares = overlap / (overlap.sum(axis=0) + 1e-9)  # Of each tissue, by cluster.
    best = max(permutations(range(3)), key=lambda each: shares[range(3), each].sum())
    odds = shares / (shares.sum(axis=1, keepdims=True) + 1e-9)
    return list(best) if odds[range(3), best].min() > 0.4 else None


def contrast_of(names: Sequence[str], levels: Doubles) -> str | None:
    """ "T1", "T2", "FLAIR" or "PD", from the MR intensity of each named tissue, as in adults."""
    contrast = _CONTRASTS.get(tuple(names[k] for k in levels.argsort()))
    if contrast == "T2" and levels[names.index(CSF)] < _T2_FLUID * levels[names.index(GREY)]:
        return "PD"
    return contrast
