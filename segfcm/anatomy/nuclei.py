"""The deep nuclei, each as a cluster with a centre of its own.

On T1 the thalamus lies halfway between grey and white matter, and the pallidum is nearly white.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.atlas import FLUID, GREY, LIMBIC, THALAMUS, WHITE, atlas_volume
from segfcm.anatomy.warp import Warp, from_box
from segfcm.fcm.samples import Samples
from segfcm.ndimage.types import Box, Floats, Mask

_SLACK = 0.05  # Of the squared gap between grey and white, added to every squared distance.
_NEAR, _WITHIN = 0.02, 0.1  # Probabilities of a nucleus at which its say begins, and is whole.


class Nuclei(NamedTuple):
    """The voxels in and beside the nuclei."""

    box: Box
    where: Mask
    """In `box`."""
    memberships: Floats
    """Shape (8, n), in the order of the atlas's `deep` layers."""
    say: Floats
    """From 0 to 1, shape (n,): how far these memberships replace those of the three tissues."""


def find_nuclei(stack: Floats, mask: Mask, warp: Warp, levels: NDArray[np.float64]) -> Nuclei:
    """Cluster the middle of a (channel, z, y, x) brain, with tissues at (3, channel) `levels`."""
    volume = atlas_volume("deep")
    box, where = warp.reach(volume, mask)
    if not where.any():
        return Nuclei(box, where, np.empty((8, 0), np.float32), np.empty(0, np.float32))
    inside = where.copy()

    def near_nuclei(planes: slice, priors: Floats) -> tuple[Floats, Floats]:
        near = np.einsum("nk->n", priors[:, THALAMUS:]) > _NEAR
        where[planes][inside[planes]] = near
        return priors[near].T, stack[:, *box][:, planes][:, where[planes]]

    slabs = warp.after(from_box(box)).map_priors(volume, inside, near_nuclei)
    priors, values = (np.ascontiguousarray(np.hstack(part)) for part in zip(*slabs, strict=True))
    centers = np.array([*levels, *[levels[GREY]] * 5])
    for nucleus in range(THALAMUS, LIMBIC):
        sure = priors[nucleus] > 0.6
        if np.count_nonzero(sure) >= 20:
            centers[nucleus] = np.median(values[:, sure], axis=1)
    say = ((priors[THALAMUS:LIMBIC].sum(axis=0) - _NEAR) / (_WITHIN - _NEAR)).clip(0, 1)
    priors[FLUID] = 0  # Intensity alone tells fluid, so that a lacune stays fluid.
    priors[WHITE] += 0.01
    # Centres lie so close here that a voxel on one of them must not overrule the prior.
    blur = np.full(
        (1, len(say)), _SLACK * np.square(levels[GREY] - levels[WHITE]).sum(), np.float32
    )
    samples = Samples(values, penalty=blur, prior=np.square(priors))
    return Nuclei(box, where, samples.memberships(centers), say)


def add_nuclei(grey: Floats, white: Floats, nuclei: Nuclei) -> None:
    """Share the sum of two (z, y, x) memberships out anew, with the nuclei as grey, in place."""
    grey, white, where = grey[nuclei.box], white[nuclei.box], nuclei.where
    before, total = white[where], grey[where] + white[where]
    after = before + nuclei.say * (total * nuclei.memberships[WHITE] - before)
    grey[where], white[where] = (total - after).clip(0), after
