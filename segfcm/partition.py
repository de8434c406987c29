"""A segmentation as plain data, and the small model that produced it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.image import Geometry

Vector = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Calibration:
    """How each input channel is brought to about unit range: clip, subtract, divide."""

    offset: Vector
    scale: Vector
    limits: NDArray[np.float64] | None = None
    """Shape (channels, 2), in the input's units. None: measure them on each image."""
    noise: Vector | None = None
    """The noise's standard deviation in the input's units. None: measure it on each image."""
    grain: int = 1
    """How many voxels apart the noise is independent."""
    relative: bool = False
    """Whether intensities have no fixed scale, so that all of this is measured on each image."""


@dataclass(frozen=True, eq=False)
class Projection:
    """The linear map from raw features to the space of the centres: `matrix @ (x - mean)`."""

    mean: Vector
    matrix: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Model:
    """All that a fit learned. Applying it to an image is local."""

    calibration: Calibration
    projection: Projection
    centers: NDArray[np.float64]
    """Shape (clusters, features), in label order, in the projected space."""
    norms: NDArray[np.float64] | None = None
    """Each cluster's own distance, for the Mahalanobis metric."""
    spatial_strength: float | None = None
    """None: derive it from each image's noise."""
    mrf_strength: float | None = None
    """None: derive it from each image's noise."""

    def reordered(self, order: NDArray[np.intp]) -> "Model":
        """The same model with its clusters in this order."""
        norms = None if self.norms is None else self.norms[order]
        return replace(self, centers=self.centers[order], norms=norms)


@dataclass(frozen=True)
class Record:
    """How the fit went."""

    objectives: tuple[float, ...] = ()
    """The objective at each iteration."""
    stop: str = "given"
    """"converged", "max_iter", or "given" where a model was applied."""
    count_scores: dict[int, float] = field(default_factory=dict)
    """The score of each cluster count that was tried; the least wins."""

    @property
    def iterations(self) -> int:
        return len(self.objectives)


@dataclass(frozen=True)
class Cluster:
    """One row of the cluster table."""

    label: int
    tissue: str | None
    center: tuple[float, ...]
    """One value a channel, in the input's units."""
    count: int
    size: float | None
    """In `size_unit`; None if the spacing is unknown."""
    size_unit: str | None
    """ "mm²" for a slice, "mL" for a volume."""

    @property
    def name(self) -> str:
        return self.tissue or f"cluster {self.label}"


@dataclass(frozen=True, eq=False)
class Partition:
    """Labels and memberships on the input's grid."""

    labels: NDArray[np.uint8] = field(repr=False)
    """0 outside the mask; 1..c ascend with the centre's first channel, or its lightness."""
    memberships: NDArray[np.float32] = field(repr=False)
    """Shape (clusters, *labels.shape). They sum to 1 inside the mask and are 0 outside."""
    centers: NDArray[np.float64]
    """Shape (clusters, channels), in the input's units."""
    model: Model = field(repr=False)
    record: Record = field(repr=False)
    contrast: str | None = None
    """"T1", "T2" or "CT", where it is established for a brain."""
    tissues: tuple[str, ...] | None = None
    """The tissue of each cluster, where the contrast is established."""
    maps: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    """Maps made on request: "bias_field", "corrected", "regions"."""
    warnings: tuple[str, ...] = ()

    def describe(self, geometry: Geometry, counts: list[int] | None = None) -> tuple[Cluster, ...]:
        """The cluster table on a grid of this geometry, with its own voxel counts or `counts`."""
        voxel = geometry.voxel_size(self.labels.ndim)
        unit, per_voxel = ("mm²", voxel) if self.labels.ndim == 2 else ("mL", voxel / 1000)
        rows = []
        for label, center in enumerate(self.centers.tolist(), 1):
            count = counts[label - 1] if counts else int(np.count_nonzero(self.labels == label))
            size = (count * per_voxel, unit) if geometry.calibrated else (None, None)
            tissue = self.tissues[label - 1] if self.tissues else None
            rows.append(Cluster(label, tissue, tuple(center), count, *size))
        return tuple(rows)

    def uncertainty(self, where: Any = ...) -> NDArray[np.float32]:
        """0 where one cluster is certain, 1 where all are equal; 0 outside the mask.

        `where` indexes the grid, to compute one slice only.
        """
        strongest = self.memberships[(slice(None), *np.index_exp[where])].max(axis=0)
        clusters = len(self.memberships)
        doubt = (1 - strongest) * np.float32(clusters / (clusters - 1))
        return np.where(strongest > 0, doubt.clip(0, 1), np.float32(0))

    def mean_uncertainty(self) -> float:
        """The mean of `uncertainty` inside the mask, from evenly spread voxels."""
        step = max(round((self.labels.size / 2e5) ** (1 / self.labels.ndim)), 1)
        where = (slice(None, None, step),) * self.labels.ndim
        return float(self.uncertainty(where).sum() / max(np.count_nonzero(self.labels[where]), 1))
