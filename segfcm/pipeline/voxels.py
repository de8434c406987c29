"""Clustering voxel by voxel: fit on a sample, then apply to the whole grid."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import SettingsError
from segfcm.fcm import fitting, spatial
from segfcm.fcm.samples import Samples
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit, converge
from segfcm.kernels import Array, beside, to_host
from segfcm.ndimage.subsampling import subsample
from segfcm.partition import Model, Projection, Record
from segfcm.pipeline import knowledge, strength
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.route import fit_options
from segfcm.pipeline.scene import Scene
from segfcm.pipeline.tissues import csf_anchor
from segfcm.preprocess.flatness import flatness
from segfcm.preprocess.noise import noise_at_lag
from segfcm.progress import stage
from segfcm.refine.mrf import potts_mean_field

_HISTOGRAM_BINS = 4096
_SETTLING_ITERATIONS = 10
_FLAT_SAMPLES = 50_000
_STEEP = 25  # Median gradients: a clear border. Less would also hide thin tissues.
_LEAST_NOISE = 0.02  # Of the range: tissue itself varies, however clean the scan.
_FURTHER_CHANNEL = 0.6  # Another acquisition never has quite the same borders as the input.


class VoxelRoute:
    """See `Route`."""

    def __init__(
        self, scene: Scene, settings: Settings, guidance: Guidance, projection: Projection | None
    ) -> None:
        if settings.method in spatial.NEIGHBOUR_PROBLEMS and settings.metric != "euclidean":
            raise SettingsError(f"{settings.method} is defined for the euclidean metric only")
        self.scene, self.grid, self.settings = scene, scene.grid, settings
        self.options = fit_options(settings)
        self.warnings: list[str] = []
        self.features, self.projection = _features(scene, settings, guidance, projection)
        self.guidance, self.known = guidance, knowledge.Knowledge()
        self.noise = noise_at_lag(self.features, self.grid, scene.calibration.grain)
        self._fitted = False
        self._shared_cost: Array | None = None
        self._strength: float | None = None
        if settings.method != "spatial":
            self._add_neighbours(strength.of_method(settings))

    def sample(self, *, counting: bool = False) -> Samples:
        index, clipped = self.grid.sample, self.scene.clipped()
        if counting or self.settings.flat_centers:  # Flat voxels vary less, so fewer will do.
            index, clipped = subsample(index, _FLAT_SAMPLES), subsample(clipped, _FLAT_SAMPLES)
        weights = np.where(clipped, np.float32(1e-9), np.float32(1))
        if self.settings.flat_centers:
            weights *= flatness(self.features, self.grid, index)
        elif counting:  # Mixed voxels along straight borders would form peaks of their own.
            weights *= flatness(self.features, self.grid, index, _STEEP)
        return _binned(self._everything().subset(index).weighted(weights))

    def fit(self) -> tuple[Model, Record]:
        stage("Clustering")
        least, listed = knowledge.clusters_described(self.settings, self.guidance)
        clusters, scores = least if listed else self.settings.clusters, {}
        start = None
        if isinstance(clusters, str):
            found = self._fit(clusters, None)
            clusters, scores, start = (
                max(len(found.centers), least),
                found.count_scores,
                found.centers,
            )
        self._learn(clusters)
        found = self._fit(clusters, self.known.start if least else start)
        if not least and (anchors := self._missing_csf(found.centers)):
            self.settings = self.settings.model_copy(update={"anchors": anchors})
            self._learn(len(found.centers))
            found = self._fit(len(found.centers), self.known.start)
        if self._strength is None:
            self._add_neighbours(self._spatial_strength(found.centers))
            if self._strength:
                found = self._fit(len(found.centers), found.centers)
        if problem := self._neighbour_problem(found.centers):
            tolerance = self.settings.tol * self.sample().spread
            limit = self.settings.max_iter
            found = converge(
                problem, found.centers, tolerance=tolerance, max_iter=limit, fixed=self.known.fixed
            )
        self.warnings += found.warnings
        self._fitted = True
        model = Model(
            self.scene.calibration,
            self.projection,
            found.centers,
            found.norms,
            self._strength,
            self._mrf_strength(found.centers),
        )
        return self._ascending(model), Record(found.objectives, found.stop, scores)

    def apply(self, model: Model) -> Array:
        if not self._fitted:
            self._learn(len(model.centers))
        if self._strength is None:
            given = model.spatial_strength
            self._add_neighbours(self._spatial_strength(model.centers) if given is None else given)
        if problem := self._neighbour_problem(model.centers):
            for _ in range(_SETTLING_ITERATIONS):
                problem.iterate(model.centers)
            flat = problem.memberships()
        else:
            fitted = Fit(model.centers, norms=model.norms)
            flat = fitting.memberships(self._everything(), fitted, self.options)
        memberships = flat.reshape(len(model.centers), *self.grid.mask.shape)
        if self.settings.method == "frfcm":
            memberships = beside(flat, spatial.median_memberships(to_host(memberships), self.grid))
        if not self.settings.mrf:
            return memberships
        stage("Refining")
        given = model.mrf_strength
        pull = self._mrf_strength(model.centers) if given is None else given
        return potts_mean_field(memberships, self.grid, pull)

    def _missing_csf(self, centers: NDArray[np.float64]) -> dict[int, float]:
        if not (
            self.settings.for_brain and self.settings.plain_intensity and centers.shape == (3, 1)
        ):
            return {}
        values, units = (
            self.scene.at(subsample(self.grid.sample, 30_000)),
            self.scene.in_input_units,
        )
        return csf_anchor(units(centers[:, 0]), units(values[0]))

    def _learn(self, clusters: int) -> None:
        self.known = knowledge.gather(
            self.scene, self.features, self.projection, self.settings, self.guidance, clusters
        )

    def _fit(self, clusters: int | str, start: NDArray[np.float64] | None) -> Fit:
        fit = partial(fitting.fit, options=self.options, start=start, fixed=self.known.fixed)
        try:
            samples = self.sample()
            if clusters == "auto" and len(samples) > self.settings.max_clusters:  # Not a drawing.
                samples = self.sample(counting=True)
            return fit(samples, clusters)
        except TooFewValuesError:  # A rare value can escape the sample, or share a bin.
            return fit(self._everything().subset(np.flatnonzero(self.grid.mask)), clusters)

    def _everything(self) -> Samples:
        data = self.features.reshape(self.features.shape[0], -1)
        return Samples(
            data,
            self.settings.m,
            penalty=self._shared_cost,
            prior=beside(data, self.known.prior),
            mask=beside(data, self.grid.mask).reshape(-1),
        )

    def _add_neighbours(self, weight: float) -> None:
        """Replace the features by the samples that the method clusters."""
        method, features = self.settings.method, self.features
        self._strength = weight
        if method == "spatial":
            self.features = spatial.blend_with_neighbours(features, self.grid, weight)
        elif method == "frfcm":
            self.features = beside(features, spatial.reconstructed(to_host(features), self.grid))
        elif method in spatial.GUIDED_METHODS:
            guided = spatial.guided_samples(method, to_host(features), self.grid, weight)
            self.features, self._shared_cost = (beside(features, part) for part in guided)

    def _neighbour_problem(self, centers: NDArray[np.float64]) -> spatial.NeighbourProblem | None:
        if (kind := spatial.NEIGHBOUR_PROBLEMS.get(self.settings.method)) is None:
            return None
        # RFCM's penalty has the units of a squared distance.
        weight = (self._strength or 0) * strength.least_gap(centers) ** 2
        return kind(self._everything(), self.grid, centers, weight)

    def _spatial_strength(self, centers: NDArray[np.float64]) -> float:
        given = self.settings.spatial_strength
        return strength.spatial(self.noise, centers) if given is None else given

    def _mrf_strength(self, centers: NDArray[np.float64]) -> float:
        given = self.settings.mrf_strength
        return strength.mrf(self.noise, centers) if given is None else given

    def _ascending(self, model: Model) -> Model:
        """Sort now, which is cheaper than sorting whole maps afterwards."""
        order = np.argsort(model.centers[:, 0], kind="stable")
        self.warnings += [
            f"the cluster given as {given} has label {label}, since labels ascend with intensity"
            for given, label in self.known.reorder(order)
        ]
        return model.reordered(order)


def _features(
    scene: Scene, settings: Settings, guidance: Guidance, projection: Projection | None
) -> tuple[Array, Projection]:
    channels = scene.values.shape[0]
    if not settings.plain_intensity:
        from segfcm.features.blocks import projected_features

        stack, projection = projected_features(
            to_host(scene.values), scene.grid, scene.colour, settings, projection
        )
        return beside(scene.values, np.ascontiguousarray(stack)), projection
    if projection is None:
        projection = Projection(
            np.zeros(channels), np.diag(_channel_gains(scene, settings, guidance))
        )
    gains = np.diag(projection.matrix).astype(np.float32)
    if (gains == 1).all():
        return scene.values, projection
    return beside(scene.values, to_host(scene.values) * gains[:, None, None, None]), projection


def _channel_gains(scene: Scene, settings: Settings, guidance: Guidance) -> NDArray[np.float64]:
    """Weights that give a noisier channel less say. Colour channels share one scale."""
    calibration = scene.calibration
    further = len(guidance.channels)
    usual = [1.0] * (len(calibration.scale) - further) + [_FURTHER_CHANNEL] * further
    weights = np.array(settings.channel_weights or usual, float)
    if len(weights) != len(calibration.scale):
        raise SettingsError(f"channel_weights needs {len(calibration.scale)} values, one a channel")
    if not scene.colour and calibration.noise is not None:
        weights /= np.hypot(calibration.noise / calibration.scale, _LEAST_NOISE)
    return weights / weights.max()


def _binned(samples: Samples) -> Samples:
    """One feature with no further cost is as well described by a fine histogram."""
    if samples.data.shape[0] > 1 or samples.penalty is not None or samples.prior is not None:
        return samples
    values = samples.data[0]
    width = float(np.ptp(values)) / _HISTOGRAM_BINS or 1
    bins = ((values - values.min()) / width).astype(np.intp)
    weights = np.bincount(bins, samples.weights)
    means = np.bincount(bins, values * samples.weights)[weights > 0] / weights[weights > 0]
    return Samples(means.astype(np.float32)[None], samples.m).weighted(weights[weights > 0])
