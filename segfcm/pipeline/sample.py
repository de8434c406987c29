"""Units of an image with all that a fit must know of them, and the sources that supply them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.fcm.samples import Centers, Samples
from segfcm.grid import Grid
from segfcm.kernels import Array, backend, beside
from segfcm.model import Normalisation, Projection
from segfcm.ndimage.subsampling import subsample

NEGLIGIBLE = np.float32(1e-9)
"""The weight of a unit that must move no centre."""

_HISTOGRAM_BINS = 4096
_RARE = 2048


@dataclass(frozen=True, eq=False)
class Sample:
    """Voxels, superpixels or pooling blocks. Each array has one column a unit."""

    features: Array
    """In the space of the centres."""
    values: Array
    """The normalised channels."""
    weights: NDArray[np.float32] | None = None
    penalty: Array | None = None
    """A cost that all clusters share, shape (1, n)."""
    priors: NDArray[np.float32] | None = None
    """One row for each cluster that prior maps or ranges speak of, in their numbering."""
    seeds: NDArray[np.integer] | None = None
    """The number drawn on each unit, or 0."""
    grid: Grid | None = None
    """Where the units lie, if they are all those of a grid. Its mask says which of them count."""

    def take(self, index: NDArray[np.intp], weights: NDArray[Any] | None = None) -> "Sample":
        """The units at `index`, in main memory."""

        def columns(rows: Array | None) -> Any:
            return None if rows is None else backend(rows).take(rows, index)

        return Sample(
            columns(self.features),
            columns(self.values),
            None if weights is None else weights.astype(np.float32),
            columns(self.penalty),
            columns(self.priors),
            None if self.seeds is None else self.seeds[index],
        )

    def subset(self, index: NDArray[np.intp], weights: NDArray[Any]) -> "Sample":
        """`take`, plus some units of each seed and of each range that `index` would miss."""
        taken, kinds = self.take(index, weights), [self.seeds == number for number in self.drawn]
        if self.priors is not None and taken.priors is not None:
            inside = True if self.grid is None else self.grid.mask.reshape(-1)
            kinds += [(row > 0) & inside for row in self.priors[~taken.priors.any(axis=1)]]
        if not kinds:
            return taken
        rare = np.concatenate([subsample(np.flatnonzero(kind), _RARE) for kind in kinds])
        slight = np.full(len(rare), NEGLIGIBLE * weights.max())
        return Sample.joined([taken, self.take(rare, slight)])

    def inside(self) -> "Sample":
        """The units that count."""
        return self if self.grid is None else self.take(np.flatnonzero(self.grid.mask))

    @property
    def drawn(self) -> list[int]:
        """The numbers among the seeds, ascending."""
        return drawn_numbers(self.seeds)

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        """The units of all `parts`, which lie on no grid."""

        def rows(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

        return cls(*(rows(each.name) for each in fields(cls)))

    def for_solver(self, m: float, prior: NDArray[np.float32] | None = None) -> Samples:
        """These units as the solver takes them, with a `prior` of shape (clusters, n)."""
        data = self.features
        mask = None if self.grid is None else beside(data, self.grid.mask).reshape(-1)
        weights = beside(data, self.weights)
        return Samples(data, m, weights, self.penalty, beside(data, prior), mask)


class Source(Protocol):
    """What a model is fitted on: an image, patches of a large volume, or a cohort."""

    settings: Settings
    normalisation: Normalisation
    projection: Projection
    colour: bool

    def sample(self, clusters: int = 2, plain_centers: Centers | None = None) -> Sample:
        """Weighted units in main memory that stand for the whole.

        A method whose strength follows the noise counts neighbours only with `plain_centers`.
        """

    def counting_sample(self) -> Sample:
        """The sample in which valleys of density show the number of clusters."""

    def count_scores(self) -> dict[int, float]:
        """A score for each count, where valleys cannot tell it; otherwise empty."""

    def whole(self, clusters: int) -> list[Sample]:
        """All the units that are at hand, on their grids where they have any."""


def drawn_numbers(seeds: NDArray[Any] | None) -> list[int]:
    """The values that the seeds are drawn in, ascending."""
    return [] if seeds is None else np.unique(seeds[seeds > 0]).tolist()


def as_histogram(samples: Samples, bins: int = _HISTOGRAM_BINS) -> Samples:
    """Weighted samples of one feature and no further cost as a fine histogram; others as given."""
    if samples.data.shape[0] > 1 or samples.penalty is not None or samples.prior is not None:
        return samples
    values = samples.data[0]
    width = float(np.ptp(values)) / bins or 1
    index = ((values - values.min()) / width).astype(np.intp)
    weights = np.bincount(index, samples.weights)
    used = weights > 0
    means = np.bincount(index, values * samples.weights)[used] / weights[used]
    return Samples(means.astype(np.float32)[None], samples.m).weighted(weights[used])
