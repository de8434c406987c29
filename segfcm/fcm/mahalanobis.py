"""Gustafson-Kessel clustering: each cluster measures distance by its own fuzzy covariance."""

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import BLOCK, TASK, Centers, Floats, Samples, Sweep
from segfcm.jit import kernel
from segfcm.kernels import to_host
from segfcm.kernels.formulas import ZERO, f32, power
from segfcm.parallel import map_ranges

Norms = NDArray[np.float64]
"""Shape (clusters, features, features): inverse covariances, scaled to determinant 1."""

_RIDGE = 1e-3  # Of each feature's variance. It keeps a flat cluster from becoming a plane.


class GustafsonKessel:
    """A problem whose sweeps also renew `norms`."""

    def __init__(self, samples: Samples, norms: Norms) -> None:
        self.samples, self.norms, self._data = samples, norms, to_host(samples.data)
        self._weights = samples.amounts.astype(f32)
        self._costs = np.empty((len(norms), len(samples)), f32)
        self._memberships = samples.kernels.zeros(self._costs.shape)

    def sweep(self, centers: Centers) -> Sweep:
        samples, given = self.samples, np.ascontiguousarray(centers, f32)
        costs = samples.kernels.upload(distances(self._data, centers, self.norms, self._costs))
        objective = samples.sweep_costs(costs, memberships=self._memberships).objective
        arguments = (self._data, given, to_host(self._memberships), self._weights, f32(samples.m))
        size = len(self._data) + 1

        def work(start: int, stop: int) -> NDArray[np.float64]:
            sums = np.zeros((len(centers), size, size))
            _scatter(*arguments, start, stop, np.ones((size + 2, BLOCK), f32), sums)
            return sums

        sums = np.sum(map_ranges(work, len(samples), TASK), axis=0)
        sums += np.tril(sums, -1).transpose(0, 2, 1)
        mass = sums[:, -1, -1]
        means = sums / (mass[:, None, None] + 1e-300)
        shift = means[:, -1, :-1]
        within = means[:, :-1, :-1] - shift[:, :, None] * shift[:, None]
        moved = given + shift
        shares = mass / mass.sum()
        variances = shares @ (np.einsum("kff->kf", within) + (moved - shares @ moved) ** 2)
        self.norms = _norms(within, variances)
        return Sweep(moved, mass, objective)


def first_norms(samples: Samples, clusters: int, whiten: bool) -> Norms:
    """Norms to start from: round ones, or the shape of all the samples together."""
    data = to_host(samples.data)
    shape = np.eye(len(data))
    if whiten:
        centred = data - samples.mean.T
        shape = np.einsum("fi,gi->fg", centred * samples.shares, centred)
    return _norms(np.tile(shape, (clusters, 1, 1)), shape.diagonal())


def distances(data: Floats, centers: Centers, norms: Norms, out: Floats | None = None) -> Floats:
    """Squared distances, (clusters, n), from each centre under its own norm."""
    out = np.empty((len(centers), data.shape[1]), f32) if out is None else out
    given, factors = np.ascontiguousarray(centers, f32), np.linalg.cholesky(norms).astype(f32)

    def work(start: int, stop: int) -> None:
        _distances(data, given, factors, start, stop, np.empty((len(data) + 1, BLOCK), f32), out)

    map_ranges(work, data.shape[1], TASK)
    return out


def _norms(covariances: NDArray[np.float64], variances: NDArray[np.float64]) -> Norms:
    ridge = _RIDGE * np.maximum(variances, 1e-14 * variances.max() + 1e-30)
    covariances = covariances + np.diag(ridge)
    volumes = np.exp(np.linalg.slogdet(covariances)[1] / len(ridge))
    return np.linalg.inv(covariances) * volumes[:, None, None]


@kernel
def _distances(
    data: Floats,
    centers: Floats,
    factors: Floats,
    start: int,
    stop: int,
    scratch: Floats,
    out: Floats,
) -> None:
    along = scratch[-1]
    for first in range(start, stop, BLOCK):
        n = min(BLOCK, stop - first)
        for k in range(len(centers)):
            total = out[k, first:]
            for i in range(n):
                total[i] = ZERO
            for f in range(len(data) - 1, -1, -1):
                x, offset, v, a = data[f, first:], scratch[f], centers[k, f], factors[k, f, f]
                for i in range(n):
                    offset[i] = x[i] - v
                    along[i] = a * offset[i]
                for g in range(f + 1, len(data)):
                    other, a = scratch[g], factors[k, g, f]
                    for i in range(n):
                        along[i] += a * other[i]
                for i in range(n):
                    total[i] += along[i] * along[i]


@kernel
def _scatter(
    data: Floats,
    centers: Floats,
    memberships: Floats,
    weights: Floats,
    m: f32,
    start: int,
    stop: int,
    scratch: Floats,
    sums: NDArray[np.float64],
) -> None:
    """Add `w u^m z z'` to the lower triangles of `sums`, where z is `x - v` and then a 1."""
    pull, pulled = scratch[-1], scratch[-2]
    for first in range(start, stop, BLOCK):
        n, w = min(BLOCK, stop - first), weights[first:]
        for k in range(len(centers)):
            u = memberships[k, first:]
            if m == 2:
                for i in range(n):
                    pull[i] = w[i] * u[i] * u[i]
            else:
                for i in range(n):
                    pull[i] = w[i] * power(u[i], m)
            for f in range(len(data) + 1):
                offset = scratch[f]
                if f < len(data):
                    x, v = data[f, first:], centers[k, f]
                    for i in range(n):
                        offset[i] = x[i] - v
                for i in range(n):
                    pulled[i] = pull[i] * offset[i]
                for g in range(f + 1):
                    other, total = scratch[g], ZERO
                    for i in range(n):
                        total += pulled[i] * other[i]
                    sums[k, f, g] += total
