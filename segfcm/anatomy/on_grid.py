"""A placed atlas as the stages of a run read it: on the grid that is segmented."""

from collections.abc import Sequence
from functools import cached_property, partial

from segfcm.anatomy.nuclei import NucleusPriors, nucleus_priors
from segfcm.anatomy.placement import Placement
from segfcm.anatomy.tissues import AtlasSample, atlas_sample, coarse_priors, membership_priors
from segfcm.anatomy.warp import Warp, from_box
from segfcm.grid import Grid
from segfcm.ndimage.types import Box, Floats
from segfcm.parallel import Deferred


class AtlasOnGrid:
    """`placement` for a `grid` that lies in a `box` of the image. Warps start from its indices.

    `deep_warp` is that of `placement`, and `trust_mask` is as in `coarse_priors`.
    """

    def __init__(
        self,
        placement: Placement,
        deep_warp: Deferred[Warp],
        grid: Grid,
        box: Box,
        *,
        trust_mask: bool,
    ) -> None:
        self.placement, self._deep_warp, self._grid, self._box = placement, deep_warp, grid, box
        self.warp = placement.warp.after(from_box(box))
        self.to_gain = placement.to_gain @ from_box(box)
        self._trust_mask = trust_mask
        self.forget()

    def forget(self) -> None:
        """Free what `priors` and `nuclei` have read. It is read again if it is asked for."""
        # Bound methods would make a cycle, which keeps the grid alive after the run.
        grid, trust_mask = self._grid, self._trust_mask
        self._coarse = Deferred(partial(coarse_priors, self.warp, grid, trust_mask=trust_mask))
        self._nuclei = Deferred(partial(_read_nuclei, self._deep_warp, grid, self._box))

    def read_ahead(self) -> None:
        """Let spare threads begin on `priors` and `nuclei`. Neither depends on the clusters."""
        self._coarse.start()
        self._nuclei.start()

    @cached_property
    def sample(self) -> AtlasSample:
        """What the atlas expects at some voxels."""
        corner = self.placement.scan.layout.to_image[:3, 3] - [part.start for part in self._box]
        return atlas_sample(self._grid, self.warp, corner.astype(int).tolist())

    def priors(self, order: Sequence[int]) -> Floats:
        """The factors on the memberships of the tissues with these places in `names.TISSUES`."""
        return membership_priors(self._coarse.result(), self._grid, order)

    @property
    def deep_warp(self) -> Warp:
        """A closer fit, which holds only within the atlas's `deep` volume."""
        return self._deep_warp.result().after(from_box(self._box))

    @property
    def nuclei(self) -> NucleusPriors:
        return self._nuclei.result()


def _read_nuclei(deep_warp: Deferred[Warp], grid: Grid, box: Box) -> NucleusPriors:
    return nucleus_priors(deep_warp.result().after(from_box(box)), grid)
