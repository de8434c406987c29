"""A segmentation as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.image import Geometry
from segfcm.model import Model

Table = dict[str, Any]
"""Columns of equal length, by name."""


@dataclass(frozen=True)
class Record:
    """How the fit went."""

    objectives: tuple[float, ...] = ()
    """The objective at each iteration."""
    stop: str = "given"
    """"converged", "max_iter", "given" where a model was applied, or "seeds" for a cut-out."""
    count_scores: dict[int, float] = field(default_factory=dict)
    """The score of each cluster count that was tried; the least wins."""
    shift: float = 0.0
    """The largest move of a centre in the last iteration, in the space of the features."""
    warnings: tuple[str, ...] = ()

    @property
    def iterations(self) -> int:
        return len(self.objectives)


@dataclass(frozen=True)
class Cluster:
    """One row of the cluster table."""

    label: int
    tissue: str | None
    center: tuple[float, ...]
    """As in `Partition.centers`; empty where that is NaN."""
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
    """0 outside the mask; 1..c ascend with intensity or lightness, but seeds keep their number."""
    memberships: NDArray[np.float32] = field(repr=False)
    """Shape (clusters, *labels.shape). They sum to 1 inside the mask and are 0 outside."""
    centers: NDArray[np.float64]
    """Shape (clusters, channels): the median input under each label, or its mean colour.

    A label with no voxel has the model's centre, and so has one that `fix_centers` holds.
    """
    model: Model = field(repr=False)
    record: Record = field(repr=False)
    contrast: str | None = None
    """"T1", "T2" or "CT", where it is established for a brain."""
    tissues: tuple[str, ...] | None = None
    """The tissue of each cluster, where the contrast is established."""
    maps: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    """Maps made on request, such as "bias_field" or "regions"."""
    warnings: tuple[str, ...] = ()
    tables: dict[str, Table] = field(default_factory=dict, repr=False)
    """Tables that come with a map. Each is saved as a CSV file of its name."""
    measures: dict[str, float] = field(default_factory=dict)
    """Single figures, such as a total volume. A name ends in its unit."""
    further_channels: tuple[NDArray[Any], ...] = field(default=(), repr=False)
    """Each further channel as it was placed on the input's grid, for the pictures."""
    seeds: NDArray[np.uint8] | None = field(default=None, repr=False)
    corrections: NDArray[np.uint8] | None = field(default=None, repr=False)
    """Like `seeds`: the strokes that were given, as labels, with 0 where nothing is drawn."""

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


def cluster_table(
    partition: Partition, geometry: Geometry, counts: list[int] | None = None
) -> tuple[Cluster, ...]:
    """The clusters on a grid of this geometry, with the partition's voxel counts or `counts`."""
    labels, tissues = partition.labels, partition.tissues
    voxel = geometry.voxel_size(labels.ndim)
    unit, per_voxel = ("mm²", voxel) if labels.ndim == 2 else ("mL", voxel / 1000)
    rows = []
    for label, center in enumerate(partition.centers.tolist(), 1):
        count = counts[label - 1] if counts else int(np.count_nonzero(labels == label))
        size = (count * per_voxel, unit) if geometry.calibrated else (None, None)
        known = () if np.isnan(center).any() else tuple(center)
        rows.append(Cluster(label, tissues[label - 1] if tissues else None, known, count, *size))
    return tuple(rows)
