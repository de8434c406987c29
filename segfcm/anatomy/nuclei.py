"""The deep nuclei, each as a cluster with a centre of its own.

On T1 the thalamus lies halfway between grey and white matter, and the pallidum is nearly white.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.atlas import FLUID, GREY, LIMBIC, THALAMUS, WHITE, atlas_volume
from segfcm.anatomy.warp import Warp, from_box
from segfcm.fcm.samples import Samples
from segfcm.grid import Grid
from segfcm.ndimage.boxes import flat_indices
from segfcm.ndimage.types import Floats

_SLACK = 0.05  # Of the squared gap between grey and white, added to every squared distance.
_NEAR, _WITHIN = 0.02, 0.1  # Probabilities of a nucleus at which its say begins, and is whole.


class NucleusPriors(NamedTuple):
    """What the atlas says of the voxels in and beside the nuclei."""

    voxels: NDArray[np.intp]
    """Flat indices of the grid."""
    factors: Floats
    """On the memberships. Shape (8, n), in the order of the atlas's `deep` layers."""
    cores: dict[int, NDArray[np.intp]]
    """For the layer of each nucleus that is in view, those of the n that surely belong to it."""
    say: Floats
    """From 0 to 1, shape (n,): how far the nuclei's memberships replace the three tissues'."""


class Nuclei(NamedTuple):
    """The memberships, shaped like `NucleusPriors.factors`, of the voxels that it lists."""

    priors: NucleusPriors
    memberships: Floats


def nucleus_priors(warp: Warp, grid: Grid) -> NucleusPriors:
    """Read the atlas's `deep` volume through a `warp` from the indices of `grid`."""
    volume = atlas_volume("deep")
    box, inside = warp.reach(volume, grid.mask)
    where = np.zeros_like(inside)

    def near_nuclei(planes: slice, priors: Floats) -> Floats:
        near = np.einsum("nk->n", priors[:, THALAMUS:]) > _NEAR
        where[planes][inside[planes]] = near
        return np.ascontiguousarray(priors[near].T)

    priors = np.empty((8, 0), np.float32)
    if inside.any():
        priors = np.hstack(warp.after(from_box(box)).map_priors(volume, inside, near_nuclei))
    sure = {layer: np.flatnonzero(priors[layer] > 0.6) for layer in range(THALAMUS, LIMBIC)}
    cores = {layer: core for layer, core in sure.items() if len(core) >= 20}
    say = ((priors[THALAMUS:LIMBIC].sum(axis=0) - _NEAR) / (_WITHIN - _NEAR)).clip(0, 1)
    priors[FLUID] = 0  # Intensity alone tells fluid, so that a lacune stays fluid.
    priors[WHITE] += 0.01
    voxels = flat_indices(np.nonzero(where), box, grid.mask.shape)
    return NucleusPriors(voxels, np.square(priors, out=priors), cores, say)


def find_nuclei(values: Floats, priors: NucleusPriors, levels: NDArray[np.float64]) -> Nuclei:
    """Cluster the (channel, n) `values` of `priors.voxels`, with tissues at (3, channel) levels."""
    centers = np.array([*levels, *[levels[GREY]] * 5])
    for layer, core in priors.cores.items():
        centers[layer] = np.median(values.take(core, axis=1), axis=1)
    # Centres lie so close here that a voxel on one of them must not overrule the prior.
    slack = _SLACK * np.square(levels[GREY] - levels[WHITE]).sum()
    penalty = np.full((1, len(priors.say)), slack, np.float32)
    samples = Samples(values, penalty=penalty, prior=priors.factors)
    return Nuclei(priors, samples.memberships(centers))


def add_nuclei(grey: Floats, white: Floats, nuclei: Nuclei) -> None:
    """Share the sum of two (z, y, x) memberships out anew, with the nuclei as grey, in place."""
    voxels = nuclei.priors.voxels
    before = white.take(voxels)
    total = grey.take(voxels) + before
    after = before + nuclei.priors.say * (total * nuclei.memberships[WHITE] - before)
    grey.put(voxels, (total - after).clip(0))
    white.put(voxels, after)
