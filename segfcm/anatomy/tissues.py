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
from segfcm.anatomy.warp import Warp, from_blocks, index_map
from segfcm.grid import Grid
from segfcm.ndimage.resampling import block_sizes, enlarge
from segfcm.ndimage.types import Doubles, Floats

LEAN = 0.01
"""How much of a prior follows the atlas's probability. Folds never register, so more does harm."""

_RARE_GREY, _RARE_WHITE = 0.03, 0.015  # Probabilities below which a tissue is ruled out.
_UNLIKELY_WHITE = 0.2
_FINEST = 1.55  # mm. The atlas holds no finer detail.
_BINS = 2048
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
    outside: float
    """The share of them that the atlas puts outside the intracranial space."""


def atlas_sample(grid: Grid, warp: Warp, corner: Sequence[int]) -> AtlasSample:
    """Sample a grid, whose indices `warp` starts from, on a lattice through the index `corner`.

    If that is a place in the head, the sample is the same however the scan is stored.
    """
    strides = block_sizes(grid.steps, np.cbrt(grid.count * np.prod(grid.steps) / _SAMPLES))
    first = np.mod(corner, strides)
    where = grid.mask[tuple(slice(at, None, n) for at, n in zip(first, strides, strict=True))]
    index = np.ravel_multi_index(tuple((np.argwhere(where) * strides + first).T), grid.mask.shape)
    priors = warp.after(index_map(strides, first)).priors(atlas_volume("head"), where)
    return AtlasSample(
        index, _chances(priors), float(priors[:, atlas.BONE :].sum() / max(len(index), 1))
    )


def tissue_levels(
    values: NDArray[Any], chances: Floats, weights: Any = 1, fluid: int = atlas.FLUID
) -> Doubles | None:
    """Each tissue's level, (3, feature), from (feature, n) `values`; None if one is not in view.

    For grey and white matter it is the median where their row of `chances` is sure. In a young
    brain, most of what the atlas takes for CSF, the row `fluid`, is mixed with them. So its level
    is near the end of its values that lies further from theirs.
    """
    if np.count_nonzero(chances > 0.6, axis=1).min() < _LEAST_SURE:
        return None
    sure = np.square(np.square(chances))
    solid = [tissue for tissue in range(3) if tissue != fluid]
    levels = np.empty((3, len(values)))
    for row, level in zip(values, levels.T, strict=True):
        level[solid] = [_quantiles(row, sure[tissue] * weights, [0.5])[0] for tissue in solid]
        ends = _quantiles(row, sure[fluid], [0.08, 0.15, 0.85, 0.92])
        level[fluid] = ends[0] if ends[1] + ends[2] < level[solid].sum() else ends[3]
    return levels


def _quantiles(values: NDArray[Any], weights: Floats, shares: list[float]) -> NDArray[Any]:
    """Weighted quantiles, read from a fine histogram, which is far quicker than sorting."""
    low, width = values.min(), max(np.ptp(values), 1e-9) / _BINS
    passed = np.bincount(((values - low) / width).astype(np.intp), weights).cumsum()
    return low + width * (passed.searchsorted(np.multiply(shares, passed[-1])) + 0.5)


def _chances(priors: Floats) -> Floats:
    """CSF, cortex and white matter, (3, n), from the atlas's (n, layer) `priors`.

    The thin layer of CSF under the skull does not count, since bone would be mixed into it.
    """
    chances = np.ascontiguousarray(priors[:, : atlas.WHITE + 1].T)
    chances[atlas.FLUID] *= (1 - 20 * np.einsum("nk->n", priors[:, atlas.BONE :])).clip(0)
    return chances


def coarse_priors(warp: Warp, grid: Grid, *, trust_mask: bool) -> Floats:
    """The factor on each tissue's membership, on blocks of `grid`, for `membership_priors`.

    It leaves the choice to intensity wherever a tissue is possible. It rules out grey matter deep
    in the white, white matter at the surface, and both outside the brain. CSF is possible
    everywhere, as an old infarct can be anywhere. With `trust_mask`, so is every tissue in any
    part of the mask that the atlas takes for no brain.

    The shape is (4, z, y, x): CSF, grey matter, white matter, and white matter held more strictly.
    """
    blocks = block_sizes(grid.steps, _FINEST)
    shape = [-(-length // size) for length, size in zip(grid.mask.shape, blocks, strict=True)]
    coarse = np.empty((4, *shape), np.float32)

    def fill(planes: slice, priors: Floats) -> None:
        fluid, cortex, white, nuclei = np.ascontiguousarray(priors[:, atlas.INTRACRANIAL].T)
        leaning = (1 - LEAN) + LEAN * _chances(priors)
        outside = 1 - (fluid + cortex + white + nuclei)
        if trust_mask:
            cortex, white = cortex + outside, white + outside
        else:  # On T2, bone is nearest to white matter.
            white = white * np.square(np.square(1 - outside))
        rows = coarse[:, planes].reshape(4, -1)
        rows[0] = leaning[0]
        rows[1] = leaning[1] * np.square(((cortex + nuclei) / _RARE_GREY).clip(0.02, 1))
        for row, rare in zip(rows[2:], (_RARE_WHITE, _UNLIKELY_WHITE), strict=True):
            row[:] = leaning[2] * np.square((white / rare).clip(0.02, 1))

    warp.after(from_blocks(blocks)).map_priors(atlas_volume("head"), np.ones(shape, bool), fill)
    return coarse


def membership_priors(coarse: Floats, grid: Grid, order: Sequence[int]) -> Floats:
    """`coarse_priors` on the voxels, (3, z, y, x), with row k for the tissue `order[k]`."""
    # Between CSF and cortex lie voxels of both, which pass for the tissue of middle intensity.
    layers = coarse[0], coarse[1], coarse[3 if order[1] == atlas.WHITE else 2]
    found = np.empty((3, *grid.mask.shape), np.float32)
    for tissue, out in zip(order, found, strict=True):
        enlarge(layers[tissue], block_sizes(grid.steps, _FINEST), out.shape, out)
    return found


def levels_by_priors(values: Floats, priors: Floats, weights: Any) -> Doubles | None:
    """`tissue_levels` from (3, n) `membership_priors`, by the probabilities that they lean on."""
    never_ruled_out = int(priors.min(axis=1).argmax())
    chances = ((priors - (1 - LEAN)) / LEAN).clip(0, 1)
    return tissue_levels(values, chances, weights, fluid=never_ruled_out)


def match_clusters(memberships: Floats, chances: Floats) -> list[int] | None:
    """The tissue of each of three clusters, from (3, n) of both; None unless they pair off."""
    overlap = np.einsum("kn,tn->kt", memberships, np.square(np.square(chances)))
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
