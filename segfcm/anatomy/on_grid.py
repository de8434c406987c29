"""A placed atlas as the stages of a run read it: on the grid that is segmented."""

from functools import cached_property, partial

from segfcm.anatomy.nuclei import NucleusPriors, nucleus_priors
from segfcm.anatomy.placement import Placement
from segfcm.anatomy.tissues import AtlasSample, atlas_sample
from segfcm.anatomy.warp import Warp, from_box
from segfcm.grid import Grid
from segfcm.ndimage.types import Box
from segfcm.parallel import Deferred


class AtlasOnGrid:
    """`placement` for a `grid` that lies in a `box` of the image. Warps start from its indices."""

    def __init__(self, placement: Placement, grid: Grid, box: Box) -> None:
        self.placement, self._grid, self._box = placement, grid, box
        self.warp = placement.warp.after(from_box(box))
        self.to_gain = placement.to_gain @ from_box(box)
        self.deep = Deferred(partial(_fit_deep, placement, grid, box))
        """The work behind `deep_warp` and `nuclei`. Neither depends on the clusters."""

    @cached_property
    def sample(self) -> AtlasSample:
        """What the atlas expects at some voxels."""
        corner = self.placement.scan.layout.to_image[:3, 3] - [part.start for part in self._box]
        return atlas_sample(self._grid, self.warp, corner.astype(int).tolist())

    @property
    def deep_warp(self) -> Warp:
        """A closer fit, which holds only within the atlas's `deep` volume."""
        return self.deep.result()[0]

    @property
    def nuclei(self) -> NucleusPriors:
        return self.deep.result()[1]


def _fit_deep(placement: Placement, grid: Grid, box: Box) -> tuple[Warp, NucleusPriors]:
    warp = placement.deep_warp().after(from_box(box))
    return warp, nucleus_priors(warp, grid)
