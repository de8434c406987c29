"""Each superpixel as a unit, with its features smoothed within regions."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError, SettingsError
from segfcm.fcm import fitting
from segfcm.fcm.count import best_count
from segfcm.fcm.samples import Centers, Samples
from segfcm.fcm.solver import Fit
from segfcm.kernels import Array, beside
from segfcm.methods import METHODS
from segfcm.model import Model, Projection
from segfcm.ndimage.types import Floats
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.constraints import seed_map
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations.base import Representation
from segfcm.pipeline.representations.division import divide
from segfcm.pipeline.sample import Sample
from segfcm.progress import stage

_NEED_VOXELS = "centers fix_centers anchors ranges priors window flat_centers texture_refinement"
_MRF_STRENGTH = 2.0
_COST_OF_A_CLUSTER = 0.005


class SuperpixelRepresentation(Representation):
    def __init__(
        self,
        image: PreprocessedImage,
        settings: Settings,
        auxiliary: AuxiliaryInputs,
        projection: Projection | None,
    ) -> None:
        _check(image, settings)
        stage("Finding superpixels")
        seeds = seed_map(image, auxiliary)
        self.division = divide(image, settings, None if seeds is None else seeds[0], projection)
        super().__init__(image, settings, self.division.projection, seeds)
        self._units: dict[int, Sample] = {}  # A cache by count.

    def units(self, clusters: int, plain_centers: Centers | None = None) -> Sample:
        """The superpixels, smoothed no further than leaves a region for each cluster."""
        if clusters not in self._units:
            division, features = self.division, self.division.features
            if division.graph and METHODS[self.settings.method].samples:
                features = division.graph.smooth(features, clusters)
            values, areas = (each.astype(np.float32) for each in (division.values, division.areas))
            self._units[clusters] = Sample(features, values, areas, seeds=self._seeds(clusters))
        return self._units[clusters]

    def sample(self, clusters: int = 2, plain_centers: Centers | None = None) -> Sample:
        return self.units(clusters)

    def count_scores(self) -> dict[int, float]:
        """The variance that a count's clusters leave unexplained, plus a cost for each."""
        division, options = self.division, self.settings
        areas, features = division.areas, division.features
        if division.graph:  # Under any method, or the variance within a thing would add clusters.
            features = division.graph.smooth(features, 2)

        def samples(count: int) -> Samples:
            return self.units(count).for_solver(self.settings.m)

        def fit(count: int) -> Fit:
            return fitting.fit(samples(count), count, options)

        def score(fitted: Fit) -> float:
            count = len(fitted.centers)
            labels = fitting.memberships(samples(count), fitted, options).argmax(axis=0)
            shares = np.bincount(labels, areas)[labels]
            left = [row - np.bincount(labels, areas * row)[labels] / shares for row in features]
            return float((np.square(left) * areas).sum() + _COST_OF_A_CLUSTER * count)

        return best_count(fit, score, options.max_clusters).count_scores

    def to_voxels(self, memberships: Array, prior: Floats | None, model: Model) -> Array:
        stage("Refining")
        if self.settings.mrf and self.division.graph:
            given = self.settings.mrf_strength
            strength = _MRF_STRENGTH if given is None else given
            refined = self.division.graph.mean_field(memberships, strength)
            memberships = _with_every_cluster(refined, memberships)
        return beside(self.image.values, self.division.enlarge(memberships))

    def _seeds(self, clusters: int) -> NDArray[np.intp] | None:
        """A seed claims the whole region that it lies in, but for the spots within that."""
        graph, drawn = self.division.graph, self.division.seeds
        if self.seeds is None or graph is None:
            return None
        count = len(drawn)
        regions = np.where(graph.spots > 0.5, count + np.arange(count), graph.zones(clusters))
        claimed = np.zeros(2 * count, np.intp)
        np.maximum.at(claimed, regions, drawn)
        return np.where(drawn > 0, drawn, claimed[regions])


def _check(image: PreprocessedImage, settings: Settings) -> None:
    remedy = "add --superpixels 0"
    if len(image.grid.mask) > 1:
        raise InputError(f"superpixels need a 2-D image, not a volume; {remedy} or --preset scan")
    if not METHODS[settings.method].on_superpixels:
        raise SettingsError(f"the method {settings.method} works on pixels; {remedy}")
    for name in _NEED_VOXELS.split():
        if getattr(settings, name):
            raise SettingsError(f"{name} works on pixels, not on superpixels; {remedy}")


def _with_every_cluster(refined: Floats, before: Floats) -> Floats:
    """`refined`, but as `before` on the superpixels of a cluster that would otherwise vanish."""
    labels = before.argmax(axis=0)
    while len(lost := np.setdiff1d(labels, refined.argmax(axis=0))):
        refined = np.where(np.isin(labels, lost), before, refined)
    return refined
