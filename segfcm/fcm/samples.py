"""What the solver clusters: weighted samples and the cost of joining each centre."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels import Array, backend, beside, to_host
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges

Centers = NDArray[np.float64]
"""Shape (clusters, features)."""

BLOCK = 512
"""Samples whose values stay in the first-level cache."""
TASK = 128 * BLOCK
"""Samples that are worth handing to a thread."""


class Iteration(NamedTuple):
    """The outcome of one pass over the samples."""

    centers: Centers
    """The next centres."""
    mass: NDArray[np.float64]
    """The sum of `w u^m` in each cluster."""
    objective: float
    """At the centres that the pass was given."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples under the squared Euclidean distance: contiguous float32 arrays on one device."""

    data: Array
    """Shape (features, n), near the origin and of about unit scale."""
    m: float = 2.0
    weights: Array | None = None
    """Shape (n,)."""
    penalty: Array | None = None
    """Added to the cost: shape (clusters, n), or (1, n) if all clusters share it."""
    prior: Array | None = None
    """Scales memberships before they are normalised: shape (clusters, n)."""
    mask: Array | None = None
    """Boolean, shape (n,). Samples outside it are skipped."""
    spherical: bool = False
    """Samples and centres have unit length, so the cost is twice the cosine distance."""

    def __len__(self) -> int:
        return int(self.data.shape[1])

    def iterate(self, centers: Centers, **outputs: Array) -> Iteration:
        """Make one pass, filling `memberships=` (clusters, n) or `labels=` (n,) if given."""
        sums = self._sums(centers, outputs)
        moved = self.admissible(sums[:, :-2] / (sums[:, -2:-1] + 1e-300))
        return Iteration(moved, sums[:, -2], sum(sums[:, -1].tolist()))

    def _sums(self, centers: Centers, outputs: dict[str, Array]) -> NDArray[np.float64]:
        return self.kernels.fcm_pass(
            self.data,
            centers,
            self.m,
            weights=self.weights,
            mask=self.mask,
            penalty=self.penalty,
            prior=self.prior,
            **outputs,
        )

    def iterate_costs(self, costs: Array, **outputs: Array) -> Iteration:
        """Like `iterate`, with `costs`, (clusters, n), as the distances. It gives no centres."""
        if self.penalty is not None:
            costs = beside(costs, to_host(costs) + to_host(self.penalty))
        nothing = backend(costs).zeros((0, len(self)))
        featureless = Samples(nothing, self.m, self.weights, costs, self.prior, self.mask)
        return featureless.iterate(np.empty((costs.shape[0], 0)), **outputs)

    def memberships(self, centers: Centers) -> Array:
        """Shape (clusters, n), on the samples' device; 0 outside the mask."""
        out = self.kernels.zeros((len(centers), len(self)))
        self.iterate(centers, memberships=out)
        return out

    @cached_property
    def kernels(self) -> Any:
        """The kernels for the samples' device."""
        return backend(self.data)

    def admissible(self, centers: Centers) -> Centers:
        """The centres scaled to unit length under the cosine metric; otherwise unchanged."""
        if not self.spherical:
            return centers
        return centers / (np.linalg.norm(centers, axis=1, keepdims=True) + 1e-300)

    def directions(self) -> Self:
        """The same samples under the cosine distance. One of zero length stays zero."""
        data = to_host(self.data)
        unit = data / (np.sqrt(np.einsum("fi,fi->i", data, data)) + np.float32(1e-30))
        return replace(self, data=beside(self.data, unit), spherical=True)

    def subset(self, index: NDArray[np.intp]) -> Self:
        """The samples at `index`, which must be inside the mask, in main memory."""

        def part(rows: Array | None) -> Any:
            return None if rows is None else self.kernels.take(rows, index)

        weights = None if self.weights is None else part(self.weights.reshape(1, len(self)))[0]
        return replace(
            self,
            data=self._columns(index),
            weights=weights,
            penalty=part(self.penalty),
            prior=part(self.prior),
            mask=None,
        )

    def _columns(self, index: NDArray[np.intp]) -> Array:
        return self.kernels.take(self.data, index)

    def weighted(self, weights: NDArray[Any]) -> Self:
        """The same samples with other weights."""
        return replace(self, weights=self.kernels.upload(weights.astype(np.float32)))

    def points(self, index: NDArray[np.intp]) -> Centers:
        """The samples at `index`, as centres."""
        return self._columns(index).T.astype(float)

    def distances(self, points: Centers) -> Floats:
        """Squared distances, (points, n), in main memory."""
        data, targets = self.kernels.download(self.data), np.ascontiguousarray(points, np.float32)
        out = np.empty((len(points), len(self)), np.float32)
        map_ranges(lambda start, stop: _distances(data, targets, start, stop, out), len(self), TASK)
        return out

    def project(self, axes: NDArray[np.float64]) -> NDArray[np.float64]:
        """Coordinates, (axes, n), along each row of `axes`."""
        return np.einsum("af,fi->ai", axes, to_host(self.data))

    @cached_property
    def amounts(self) -> NDArray[np.float64]:
        """Each sample's weight, 0 outside the mask, in main memory."""
        weights = np.ones(len(self)) if self.weights is None else to_host(self.weights)
        return np.asarray(weights if self.mask is None else weights * to_host(self.mask), float)

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """Each sample's share of the total weight."""
        return self.amounts / self.amounts.sum()

    @cached_property
    def mean(self) -> Centers:
        """The weighted mean, shape (1, features)."""
        alone = replace(self, m=2.0, penalty=None, prior=None, spherical=False)
        return alone.iterate(np.zeros((1, self.data.shape[0]))).centers

    @cached_property
    def spread(self) -> float:
        """The root mean squared distance to the mean, to which tolerances are relative."""
        return float((self.distances(self.mean)[0] * self.shares).sum()) ** 0.5


@kernel
def _distances(data: Floats, points: Floats, start: int, stop: int, out: Floats) -> None:
    for first in range(start, stop, BLOCK):
        n = min(BLOCK, stop - first)
        for k in range(len(points)):
            total = out[k, first:]
            for i in range(n):
                total[i] = 0
            for f in range(len(data)):
                x, v = data[f, first:], points[k, f]
                for i in range(n):
                    total[i] += (x[i] - v) * (x[i] - v)
