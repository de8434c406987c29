"""Each voxel as a unit."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import SettingsError
from segfcm.fcm.samples import Centers
from segfcm.fcm.spatial import Neighbourhood
from segfcm.kernels import Array, beside, to_host
from segfcm.methods import METHODS
from segfcm.model import Model, Projection
from segfcm.ndimage.subsampling import subsample
from segfcm.pipeline import strength
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.constraints import prior_maps, seed_map
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations.base import Representation
from segfcm.pipeline.sample import NEGLIGIBLE, Sample
from segfcm.pipeline.tissues import TISSUES
from segfcm.preprocess.flatness import flatness
from segfcm.preprocess.noise import noise_at_lag
from segfcm.progress import stage
from segfcm.refine.mrf import potts_mean_field

MRF_REACH = 8
"""How many voxels away a membership can change another through the MRF."""

_FLAT_SAMPLES = 50_000  # Flat voxels vary less, so fewer will do.
_STEEP = 25  # In median gradients: a clear border. Less would also hide thin tissues.
_LEAST_NOISE = 0.02  # Of the range: tissue itself varies, however clean the scan.
_FURTHER_CHANNEL = 0.6  # Another acquisition never has quite the same borders as the input.


class VoxelRepresentation(Representation):
    """`features` and any `priors` have the shape (n, z, y, x)."""

    def __init__(
        self,
        image: PreprocessedImage,
        settings: Settings,
        projection: Projection,
        features: Array,
        priors: NDArray[np.float32] | None,
        seeds: NDArray[np.integer] | None,
    ) -> None:
        super().__init__(image, settings, projection, seeds)
        self.method, self.grid = METHODS[settings.method], image.grid
        if self.method.problem and settings.metric != "euclidean":
            raise SettingsError(f"{settings.method} is defined for the euclidean metric only")
        self._plain = Sample(
            _rows(features),
            _rows(image.values),
            priors=None if priors is None else _rows(priors),
            seeds=None if seeds is None else seeds.reshape(-1),
            grid=self.grid,
        )
        # Caches by spatial strength.
        self._units: dict[float, Sample] = {}
        self._samples: dict[float, Sample] = {}

    def units(self, clusters: int, plain_centers: Centers | None = None) -> Sample:
        weight = self.spatial_strength(plain_centers)
        if weight not in self._units:
            self._units[weight] = self._with_neighbours(weight)
        return self._units[weight]

    def sample(self, clusters: int = 2, plain_centers: Centers | None = None) -> Sample:
        weight = self.spatial_strength(plain_centers)
        if weight not in self._samples:
            width = 1 if self.settings.flat_centers else None
            self._samples[weight] = self._sampled(self.units(clusters, plain_centers), width)
        return self._samples[weight]

    def counting_sample(self) -> Sample:
        """Without the mixed voxels along straight borders, which would form peaks of their own."""
        sample = self.sample()
        values = np.unique(subsample(sample.features[0], 4096))
        is_drawing = len(sample.features) == 1 and len(values) <= self.settings.max_clusters
        if is_drawing or self.settings.flat_centers:
            return sample
        return self._sampled(self.units(2), _STEEP)

    def to_voxels(
        self, memberships: Array, prior: NDArray[np.float32] | None, model: Model
    ) -> Array:
        memberships = self.finished(memberships, prior)
        if not self.settings.mrf:
            return memberships
        stage("Refining")
        return potts_mean_field(memberships, self.grid, self.mrf_strength(model.centers))

    def finished(self, flat: Array, prior: NDArray[np.float32] | None) -> Array:
        """The memberships on the grid, after the method's own filter."""
        memberships = flat.reshape(flat.shape[0], *self.grid.mask.shape)
        if self.method.finish is None:
            return memberships
        before = to_host(memberships)
        after = self.method.finish(before, Neighbourhood(self.grid))
        if prior is not None:  # A filter must not undo a range or a seed.
            after *= prior.reshape(after.shape) > 0
        total = after.sum(axis=0)
        return beside(flat, np.divide(after, total, out=before, where=total > 0))

    def spatial_strength(self, plain_centers: Centers | None) -> float:
        """The weight of the neighbours in this image."""
        if self.method.follows_noise:
            if plain_centers is None:
                return 0.0
            if self.settings.spatial_strength is None:
                return strength.spatial(self._noise, plain_centers)
        return strength.of_method(self.settings)

    def mrf_strength(self, centers: Centers) -> float:
        """The weight of the MRF in this image."""
        given = self.settings.mrf_strength
        return strength.mrf(self._noise, centers) if given is None else given

    @cached_property
    def _noise(self) -> NDArray[np.float64]:
        lag = self.normalisation.correlation_length
        return noise_at_lag(self._stack(self._plain), self.grid, lag)

    def _stack(self, units: Sample) -> Array:
        return units.features.reshape(units.features.shape[0], *self.grid.mask.shape)

    def _with_neighbours(self, weight: float) -> Sample:
        if self.method.samples is None:
            return self._plain
        stack = self._stack(self._plain)
        given = stack if self.method.on_device else to_host(stack)
        features, penalty = self.method.samples(given, Neighbourhood(self.grid), weight)
        if not self.method.on_device:
            features, penalty = beside(stack, features), beside(stack, penalty)
        penalty = None if penalty is None else _rows(penalty)
        return replace(self._plain, features=_rows(features), penalty=penalty)

    def _sampled(self, units: Sample, flat_width: float | None) -> Sample:
        """The grid's sample; with `flat_width`, weighted by how flat the image is there."""
        index, clipped = self.grid.sample, self.image.clipped
        weights = np.ones(len(index), np.float32)
        if clipped is not None:
            weights[clipped] = NEGLIGIBLE
        if flat_width is not None:
            index, weights = subsample(index, _FLAT_SAMPLES), subsample(weights, _FLAT_SAMPLES)
            stack = self._stack(units)
            if self.image.further and TISSUES[self.settings.tissues].always_present:
                stack = stack[0].reshape(1, *self.grid.mask.shape)  # The input sets the centres.
            weights = weights * flatness(stack, self.grid, index, flat_width)
        return units.subset(index, weights)


def voxel_representation(
    image: PreprocessedImage,
    settings: Settings,
    auxiliary: AuxiliaryInputs,
    projection: Projection | None,
) -> VoxelRepresentation:
    """The voxels of `image`, with the features that the settings name."""
    features = image.values
    if image.classes:
        features, count = beside(features, image.classes.features), len(image.classes.features)
        projection = Projection(np.zeros(count), np.eye(count))
    elif not settings.plain_intensity:
        from segfcm.features.blocks import projected_features

        stack, projection = projected_features(
            to_host(features), image.grid, image.colour, settings, projection
        )
        features = beside(features, np.ascontiguousarray(stack))
    else:
        projection = projection or _channel_weights(image, settings, len(auxiliary.channels))
        weights = np.diag(projection.matrix).astype(np.float32)
        if (weights != 1).any():
            features = beside(features, to_host(features) * weights[:, None, None, None])
    priors, seeds = prior_maps(image, settings, auxiliary), seed_map(image, auxiliary)
    return VoxelRepresentation(image, settings, projection, features, priors, seeds)


def _rows(stack: Array) -> Array:
    return stack.reshape(stack.shape[0], -1)


def _channel_weights(image: PreprocessedImage, settings: Settings, further: int) -> Projection:
    """A noisier channel gets less weight. Colour channels share one scale."""
    noise, scale = image.normalisation.noise, image.normalisation.scale
    usual = [1.0] * (len(scale) - further) + [_FURTHER_CHANNEL] * further
    weights = np.array(settings.channel_weights or usual, float)
    if len(weights) != len(scale):
        raise SettingsError(f"channel_weights needs {len(scale)} values, one a channel")
    if not image.colour and noise is not None:
        weights /= np.hypot(noise / scale, _LEAST_NOISE)
    return Projection(np.zeros(len(scale)), np.diag(weights / weights.max()))
