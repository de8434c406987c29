"""What the solver clusters: weighted samples and the cost of joining each centre."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from segfcm.kernels import Array, backend, beside, to_host

Centers = NDArray[np.float64]
"""Shape (clusters, features)."""


class Sweep(NamedTuple):
    """The outcome of one pass over the samples."""

    centers: Centers
    """The next centres."""
    mass: NDArray[np.float64]
    """The sum of `w u^m` in each cluster."""
    objective: float
    """At the centres that the pass was given."""


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples under the squared Euclidean distance. Arrays are float32, contiguous, on one device."""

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
    """Boolean, shape (n,). Samples outside it are passed over."""

    def __len__(self) -> int:
        return int(self.data.shape[1])

    def sweep(self, centers: Centers, **outputs: Array) -> Sweep:
        """Make one pass, filling `memberships=` (clusters, n) or `labels=` (n,) if given."""
        sums = backend(self.data).fcm_pass(
            self.data,
            centers,
            self.m,
            weights=self.weights,
            mask=self.mask,
            penalty=self.penalty,
            prior=self.prior,
            **outputs,
        )
        mass = sums[:, -2]
        moved = sums[:, :-2] / np.maximum(mass, 1e-300)[:, None]
        return Sweep(moved, mass, float(sums[:, -1].sum()))

    def memberships(self, centers: Centers) -> Array:
        """Shape (clusters, n), on the samples' device; 0 outside the mask."""
        out = backend(self.data).zeros((len(centers), len(self)))
        self.sweep(centers, memberships=out)
        return out

    def subset(self, index: NDArray[np.intp]) -> Self:
        """The samples at `index`, which must be inside the mask, in main memory."""
        take = backend(self.data).take

        def part(rows: Array | None) -> Any:
            return None if rows is None else take(rows, index)

        weights = None if self.weights is None else part(self.weights.reshape(1, len(self)))[0]
        return replace(
            self,
            data=part(self.data),
            weights=weights,
            penalty=part(self.penalty),
            prior=part(self.prior),
            mask=None,
        )

    def weighted(self, weights: NDArray[Any]) -> Self:
        """The same samples with other weights."""
        return replace(self, weights=beside(self.data, weights.astype(np.float32)))

    def point(self, index: int) -> NDArray[np.float64]:
        """One sample, as a centre."""
        return self.data[:, index].astype(float)

    def distances(self, point: NDArray[np.float64]) -> NDArray[np.float32]:
        """Each sample's squared distance to `point`."""
        difference = self.data - point.astype(np.float32)[:, None]
        return np.einsum("fi,fi->i", difference, difference)

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """Each sample's share of the total weight."""
        weights = np.ones(len(self)) if self.weights is None else to_host(self.weights)
        return weights / weights.sum(dtype=float)

    @cached_property
    def spread(self) -> float:
        """The root mean squared distance to the mean, to which tolerances are relative."""
        mean = np.einsum("fi,i->f", self.data, self.shares)
        return float(np.sqrt(np.einsum("i,i->", self.distances(mean), self.shares)))
