"""Clustering superpixels: smooth their features within regions, fit, then return to pixels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError, SettingsError
from segfcm.fcm import fitting
from segfcm.fcm.samples import Samples
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit
from segfcm.grid import Grid
from segfcm.kernels import Array, beside
from segfcm.partition import Model, Projection, Record
from segfcm.pipeline import knowledge
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.pieces import cut
from segfcm.pipeline.route import fit_options
from segfcm.pipeline.run import label_order
from segfcm.pipeline.scene import Scene
from segfcm.progress import stage

Floats = NDArray[np.float32]

_NEED_VOXELS = "centers fix_centers anchors ranges priors window flat_centers texture_refinement"
_MRF_STRENGTH = 2.0
_FEE_A_CLUSTER = 0.005


class SuperpixelRoute:
    """See `Route`."""

    def __init__(
        self, scene: Scene, settings: Settings, guidance: Guidance, projection: Projection | None
    ) -> None:
        _check(scene, settings, guidance)
        stage("Finding superpixels")
        self.scene, self.settings, self.options = scene, settings, fit_options(settings)
        self.warnings: list[str] = []
        self.seeds = None
        if guidance.seeds is not None:
            self.seeds = (scene.crop(guidance.seeds) * scene.grid.mask)[0]
        self.pieces = cut(scene, settings, self.seeds, projection)
        self.known = knowledge.Knowledge()

    def sample(self, clusters: int | str | None = None) -> Samples:
        """The pieces, smoothed no further than leaves a region for each of `clusters`."""
        features = self._smoothed(clusters or self.settings.clusters)
        samples = Samples(features, self.settings.m, prior=self.known.prior)
        return samples.weighted(self.pieces.areas)

    def fit(self) -> tuple[Model, Record]:
        stage("Clustering")
        clusters, scores = self.settings.clusters, dict[int, float]()
        drawn, _ = knowledge.clusters_described(self.settings, Guidance(seeds=self.seeds))
        if isinstance(clusters, str) and drawn < 2:
            found, scores = self._best_count()
            clusters = len(found.centers)
        if drawn or not scores:
            clusters = drawn if isinstance(clusters, str) else clusters
            self._heed_seeds(clusters)
            samples, start, fixed = self.sample(clusters), self.known.start, self.known.fixed
            found = fitting.fit(samples, clusters, self.options, start=start, fixed=fixed)
        self.warnings += found.warnings
        found = found.reordered(self._order(found))
        model = Model(self.scene.calibration, self.pieces.projection, found.centers, found.norms)
        return model, Record(found.objectives, found.stop, scores)

    def apply(self, model: Model) -> Array:
        pieces, clusters = self.pieces, len(model.centers)
        self._heed_seeds(clusters)
        memberships = self._memberships(Fit(model.centers, norms=model.norms))
        stage("Refining")
        if self.settings.mrf and pieces.graph:
            given = self.settings.mrf_strength
            strength = _MRF_STRENGTH if given is None else given
            refined = pieces.graph.mean_field(memberships, strength)
            memberships = _with_every_cluster(refined, memberships)
        full = pieces.enlarge(memberships)
        if self.seeds is not None:
            for piece in np.unique(pieces.seeds, return_index=True)[1]:
                if seed := pieces.seeds[piece]:
                    full[:, 0, self.seeds == seed] = memberships[:, piece, None]
        return beside(self.scene.values, full)

    def _smoothed(self, clusters: int | str) -> Floats:
        pieces = self.pieces
        if pieces.graph is None or self.settings.method == "fcm":
            return pieces.features
        return pieces.graph.smooth(pieces.features, 2 if isinstance(clusters, str) else clusters)

    def _memberships(self, fitted: Fit) -> Floats:
        return fitting.memberships(self.sample(len(fitted.centers)), fitted, self.options)

    def _best_count(self) -> tuple[Fit, dict[int, float]]:
        """A count's score is the variance that its clusters leave, plus a fee for each."""
        fits, scores, areas, graph = {}, {}, self.pieces.areas, self.pieces.graph
        # Smoothed under any method, or the variance within a thing would buy more clusters.
        features = graph.smooth(self.pieces.features, 2) if graph else self.pieces.features
        for count in range(2, self.settings.max_clusters + 1):
            try:
                fits[count] = fitting.fit(self.sample(count), count, self.options)
            except TooFewValuesError:
                if not fits:
                    raise
                break
            labels = self._memberships(fits[count]).argmax(axis=0)
            shares = np.bincount(labels, areas)[labels]
            left = [row - np.bincount(labels, areas * row)[labels] / shares for row in features]
            scores[count] = float((np.square(left) * areas).sum() + _FEE_A_CLUSTER * count)
        return fits[min(scores, key=scores.__getitem__)], scores

    def _order(self, found: Fit) -> NDArray[np.intp]:
        """Sort now, which is cheaper than sorting whole maps afterwards."""
        weights = self._memberships(found) ** self.settings.m * self.pieces.areas + 1e-30
        means = np.einsum("kn,cn->kc", weights, self.pieces.values) / weights.sum(axis=1)[:, None]
        order = label_order(means, self.scene.colour)
        self.warnings += [
            f"the seeds drawn as {given} have label {label}, since labels ascend with lightness"
            for given, label in self.known.reorder(order)
        ]
        return order

    def _heed_seeds(self, clusters: int) -> None:
        """A seed claims the whole region that it lies in."""
        pieces = self.pieces
        if self.seeds is None or pieces.graph is None or self.known.prior is not None:
            return
        seeds, alone = np.zeros_like(pieces.seeds), pieces.graph.spots > 0.5
        zones = np.where(alone, len(seeds) + np.arange(len(seeds)), pieces.graph.zones(clusters))
        seeds = np.tile(seeds, 2)
        np.maximum.at(seeds, zones, pieces.seeds)
        in_line = Grid(np.ones((1, 1, len(zones)), bool))
        scene = replace(self.scene, grid=in_line, box=(slice(None),) * 3)
        guidance = Guidance(seeds=seeds[zones][None])
        features = self._smoothed(clusters)
        settings = self.settings.model_copy(update={"clusters": clusters})
        knowledge.clusters_described(settings, guidance)
        self.known = knowledge.gather(
            scene, features, pieces.projection, settings, guidance, clusters
        )


def _check(scene: Scene, settings: Settings, guidance: Guidance) -> None:
    remedy = "add --superpixels 0"
    if len(scene.grid.mask) > 1:
        raise InputError(f"superpixels need a 2-D image, not a volume; {remedy} or --preset scan")
    if settings.method not in ("spatial", "fcm"):
        raise SettingsError(f"the method {settings.method} works on pixels; {remedy}")
    for name in _NEED_VOXELS.split():
        if getattr(settings, name) or getattr(guidance, name, None):
            raise SettingsError(f"{name} works on pixels, not on superpixels; {remedy}")
    if settings.method == "fcm" and settings.spatial_strength:
        raise SettingsError("the method fcm has no spatial_strength; use --method spatial")


def _with_every_cluster(refined: Floats, before: Floats) -> Floats:
    """`refined`, but as `before` on the pieces of any cluster that would otherwise vanish."""
    labels = before.argmax(axis=0)
    while len(lost := np.setdiff1d(labels, refined.argmax(axis=0))):
        refined = np.where(np.isin(labels, lost), before, refined)
    return refined
