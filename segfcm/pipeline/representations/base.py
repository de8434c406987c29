"""What every representation offers to `fit` and `predict`."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.fcm.samples import Centers
from segfcm.kernels import Array
from segfcm.model import Model, Projection
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.sample import Sample


class Representation(ABC):
    """One image as units with features. It is a `Source`.

    What a method returns depends on its arguments alone, whatever was called before.
    """

    def __init__(
        self,
        image: PreprocessedImage,
        settings: Settings,
        projection: Projection,
        seeds: NDArray[np.integer] | None,
    ) -> None:
        self.image, self.settings, self.projection = image, settings, projection
        self.normalisation, self.colour = image.normalisation, image.colour
        self.seeds = seeds
        """The number drawn on each voxel, (z, y, x)."""

    @abstractmethod
    def units(self, clusters: int, plain_centers: Centers | None = None) -> Sample:
        """Every unit. The arguments are those of `Source.sample`."""

    @abstractmethod
    def sample(self, clusters: int = 2, plain_centers: Centers | None = None) -> Sample:
        """See `Source.sample`."""

    @abstractmethod
    def to_voxels(
        self, memberships: Array, prior: NDArray[np.float32] | None, model: Model
    ) -> Array:
        """Refine the memberships of the units, (clusters, n), and give (clusters, z, y, x)."""

    def counting_sample(self) -> Sample:
        return self.sample()

    def count_scores(self) -> dict[int, float]:
        return {}

    def whole(self, clusters: int) -> list[Sample]:
        return [self.units(clusters)]
