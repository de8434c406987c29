"""Gustafson-Kessel clustering: each cluster measures distance by its own fuzzy covariance."""

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import BLOCK, TASK, Centers, Iteration, Samples
from segfcm.jit import kernel
from segfcm.kernels import to_host
from segfcm.kernels.formulas import ZERO, f32, power
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges

Norms = NDArray[np.float64]
"""Shape (clusters, features, features): inverse covariances, scaled to determinant 1."""

_RIDGE = 1e-3  # This share of each feature's variance is added, so no covariance is singular.
_ROW = BLOCK + 16  # Rows a power of two apart would compete for the same cache lines.


class GustafsonKessel:
    """A problem whose iterations also update `norms`, each cluster's distance."""

    def __init__(self, samples: Samples, norms: Norms) -> None:
        self.samples, self.norms, self._data = samples, norms, to_host(samples.data)
        self._weights = samples.amounts.astype(f32)
        self._costs = np.empty((len(norms), len(samples)), f32)
        self._memberships = samples.kernels.zeros(self._costs.shape)

    def iterate(self, centers: Centers) -> Iteration:
        """Make one pass under the present norms, then renew them from the fuzzy covariances."""
        samples, given = self.samples, np.ascontiguousarray(centers, f32)
        costs = samples.kernels.upload(distances(self._data, centers, self.norms, self._costs))
        objective = samples.iterate_costs(costs, memberships=self._memberships).objective
        arguments = (self._data, given, to_host(self._memberships), self._weights, f32(samples.m))
        size = len(self._data) + 1
        padded = _padded(size)

        def work(start: int, stop: int) -> NDArray[np.float64]:
            sums = np.zeros((len(centers), padded, padded))
            _scatter(*arguments, start, stop, np.ones((padded + 1, _ROW), f32), sums)
            return sums

        sums = np.tril(np.sum(map_ranges(work, len(samples), TASK), axis=0)[:, :size, :size])
        sums += np.tril(sums, -1).transpose(0, 2, 1)
        mass = sums[:, -1, -1]
        means = sums / (mass[:, None, None] + 1e-300)
        shift = means[:, -1, :-1]
        within = means[:, :-1, :-1] - shift[:, :, None] * shift[:, None]
        moved = given + shift
        shares = mass / mass.sum()
        variances = shares @ (np.einsum("kff->kf", within) + (moved - shares @ moved) ** 2)
        self.norms = _norms(within, variances)
        return Iteration(moved, mass, objective)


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
    given, size = np.ascontiguousarray(centers, f32), len(data)
    factors = np.zeros((len(centers), _padded(size), _padded(size)), f32)
    factors[:, :size, :size] = np.linalg.cholesky(norms)

    def work(start: int, stop: int) -> None:
        scratch = np.zeros((_padded(size) + 2, _ROW), f32)
        _distances(data, given, factors, start, stop, scratch, out)

    map_ranges(work, data.shape[1], TASK)
    return out


def _padded(size: int) -> int:
    """The kernels work on tiles of two features by four, which stay in registers."""
    return -(-size // 4) * 4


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
    p, q = scratch[-1], scratch[-2]
    for first in range(start, stop, BLOCK):
        n = min(BLOCK, stop - first)
        for k in range(len(centers)):
            total, lower = out[k, first:], factors[k]
            for f in range(len(data)):
                x, offset, v = data[f, first:], scratch[f], centers[k, f]
                for i in range(n):
                    offset[i] = x[i] - v
            for i in range(n):
                total[i] = ZERO
            for f in range(0, len(data), 2):
                for g in range(f // 4 * 4, len(data), 4):
                    a, b, c, d = scratch[g], scratch[g + 1], scratch[g + 2], scratch[g + 3]
                    pa, pb, pc, pd = lower[g, f], lower[g + 1, f], lower[g + 2, f], lower[g + 3, f]
                    h = f + 1
                    qa, qb, qc, qd = lower[g, h], lower[g + 1, h], lower[g + 2, h], lower[g + 3, h]
                    for i in range(n):
                        ai, bi, ci, di = a[i], b[i], c[i], d[i]
                        p[i] += pa * ai + pb * bi + pc * ci + pd * di
                        q[i] += qa * ai + qb * bi + qc * ci + qd * di
                for i in range(n):
                    total[i] += p[i] * p[i] + q[i] * q[i]
                    p[i], q[i] = ZERO, ZERO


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
    pull = scratch[-1]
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
            for f in range(len(data)):
                x, offset, v = data[f, first:], scratch[f], centers[k, f]
                for i in range(n):
                    offset[i] = x[i] - v
            for f in range(0, len(data) + 1, 2):
                for g in range(0, f + 2, 4):
                    a, b, c, d = scratch[g], scratch[g + 1], scratch[g + 2], scratch[g + 3]
                    upper, lower = scratch[f], scratch[f + 1]
                    pa = pb = pc = pd = qa = qb = qc = qd = ZERO
                    for i in range(n):
                        p, q = pull[i] * upper[i], pull[i] * lower[i]
                        pa, pb, pc, pd = pa + p * a[i], pb + p * b[i], pc + p * c[i], pd + p * d[i]
                        qa, qb, qc, qd = qa + q * a[i], qb + q * b[i], qc + q * c[i], qd + q * d[i]
                    for j, total in enumerate((pa, pb, pc, pd, qa, qb, qc, qd)):
                        sums[k, f + j // 4, g + j % 4] += total
