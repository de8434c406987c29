"""What a fit learns: all that is needed to segment a like image in the same way."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings

Vector = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Normalisation:
    """How each input channel is brought to about unit range: clip, subtract, divide."""

    offset: Vector
    scale: Vector
    relative: bool = False
    """Whether intensities have no fixed scale, so that each image gets its own."""
    modality: str | None = None
    """As the header names it."""
    limits: NDArray[np.float64] | None = None
    """Shape (channels, 2), in the input's units. It belongs to one image, like the next two."""
    noise: Vector | None = None
    """The noise's standard deviation, in the input's units."""
    correlation_length: int = 1
    """How many voxels apart the noise is independent."""

    def shared(self) -> "Normalisation":
        """This normalisation without what belongs to one image."""
        return Normalisation(self.offset, self.scale, self.relative, self.modality)

    def from_input(self, values: Any) -> NDArray[np.float64]:
        """Normalise values whose last axis is the channel."""
        return (np.asarray(values, float) - self.offset) / self.scale

    def to_input(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Undo `from_input`."""
        return values * self.scale + self.offset


@dataclass(frozen=True, eq=False)
class Projection:
    """The linear map from raw features to the space of the centres: `matrix @ (x - mean)`."""

    mean: Vector
    matrix: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Model:
    """A fit. Arrays have one row a cluster, in label order.

    Pass it as `model=` to `segfcm.segment`, or save it with `Result.save_model`. Masks, noise and
    bias fields are no part of it: they are found for each image.
    """

    settings: Settings = field(repr=False)
    normalisation: Normalisation
    projection: Projection
    centers: NDArray[np.float64]
    """Shape (clusters, features), in the projected space."""
    plain_centers: NDArray[np.float64]
    """The centres before neighbours counted. With an image's noise they give the strength."""
    levels: NDArray[np.float64]
    """Shape (clusters, channels): each cluster's normalised intensity; NaN if unknown."""
    given_order: NDArray[np.intp]
    """For each label, its place among the priors and ranges of the fit."""
    own_gain: Vector
    """The gain that each channel of the fitted image itself seems to have, which is near 1."""
    norms: NDArray[np.float64] | None = None
    """Each cluster's own distance, for the Mahalanobis metric."""

    @property
    def input_centers(self) -> NDArray[np.float64]:
        """The fitted centres, (clusters, channels), in the input's units."""
        return self.normalisation.to_input(self.levels)

    def reordered(self, order: NDArray[np.intp]) -> "Model":
        """The same model with its clusters in this order."""
        names = ("centers", "plain_centers", "levels", "given_order", "norms")
        rows = {name: getattr(self, name) for name in names}
        return replace(self, **{name: row[order] for name, row in rows.items() if row is not None})
