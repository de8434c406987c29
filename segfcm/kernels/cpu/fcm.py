"""One fused pass of fuzzy c-means: costs, memberships and the sums for the next centres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel, scalar
from segfcm.kernels.formulas import LEAST_COST, ONE, ZERO, closeness, f32, larger, power, smaller
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges

_BLOCK = 256  # Samples whose costs stay in the first-level cache.
_WORK_PER_TASK = 1 << 22
_NO_ROW, _NO_ROWS = np.empty(0, f32), np.empty((0, 0), f32)
_NO_MASK, _NO_LABELS = np.empty(0, bool), np.empty(0, np.int32)


def fcm_pass(
    data: Floats,
    centers: NDArray[Any],
    m: float,
    *,
    weights: Floats | None = None,
    mask: NDArray[np.bool_] | None = None,
    penalty: Floats | None = None,
    prior: Floats | None = None,
    memberships: Floats | None = None,
    labels: NDArray[np.int32] | None = None,
) -> NDArray[np.float64]:
    """Return, for each cluster, the sums of `w u^m` times each feature, times 1 and times the cost.

    `data` is (features, n). The cost is the squared distance plus `penalty`, (1 or clusters, n),
    and `prior`, (clusters, n), scales memberships before they are normalised. `memberships` and
    `labels` are filled if given; where `mask` is False they must hold 0, and keep it.
    """
    (features, count), clusters = data.shape, len(centers)
    arguments = (
        data,
        np.ascontiguousarray(centers, f32),
        f32(m),
        _NO_ROW if weights is None else weights,
        _NO_MASK if mask is None else mask,
        _NO_ROWS if penalty is None else penalty,
        _NO_ROWS if prior is None else prior,
        _NO_ROWS if memberships is None else memberships,
        _NO_LABELS if labels is None else labels,
    )

    def work(start: int, stop: int) -> NDArray[np.float64]:
        sums = np.zeros((clusters, features + 2))
        _pass(*arguments, start, stop, np.empty((2 * clusters + 5) * _BLOCK, f32), sums)
        return sums

    step = max(_WORK_PER_TASK // (clusters * (features + 2) * _BLOCK), 1) * _BLOCK
    first, *others = map_ranges(work, count, step)
    return sum(others, first)


@kernel
def _pass(
    data: Floats,
    centers: Floats,
    m: f32,
    weights: Floats,
    mask: NDArray[np.bool_],
    penalty: Floats,
    prior: Floats,
    memberships: Floats,
    labels: NDArray[np.int32],
    start: int,
    stop: int,
    room: Floats,
    sums: NDArray[np.float64],
) -> None:
    clusters, features = centers.shape
    # The scratch rows are aligned to cache lines, so that no vector load spans two.
    skip, rows = -np.int64(room.ctypes.data) % 64 // 4, 2 * clusters + 4
    scratch = room[skip : skip + rows * _BLOCK].reshape(rows, _BLOCK)
    least, total, ones = scratch[-1], scratch[-2], scratch[-3]
    for i in range(_BLOCK):
        ones[i] = ONE
    for first in range(start, stop, _BLOCK):
        n = min(_BLOCK, stop - first)
        inside = mask[first:]
        if mask.size:
            some = False
            for i in range(n):
                some |= inside[i]
            if not some:
                continue
        for i in range(n):
            least[i], total[i] = f32(np.inf), ZERO
        weight = weights[first:] if weights.size else ones

        for k in range(clusters):
            cost = scratch[k]
            if penalty.size:
                extra = penalty[k % len(penalty), first:]
                for i in range(n):
                    cost[i] = larger(extra[i], ZERO) + LEAST_COST
            else:
                for i in range(n):
                    cost[i] = LEAST_COST
            for f in range(0, features - 3, 4):  # Four at a time saves loads and stores.
                a, b, c, d = _four_rows(data, f, first)
                va, vb, vc, vd = (
                    centers[k, f],
                    centers[k, f + 1],
                    centers[k, f + 2],
                    centers[k, f + 3],
                )
                for i in range(n):
                    p, q, r, s = a[i] - va, b[i] - vb, c[i] - vc, d[i] - vd
                    cost[i] += p * p + q * q + r * r + s * s
            for f in range(features // 4 * 4, features):
                x, v = data[f, first:], centers[k, f]
                for i in range(n):
                    cost[i] += (x[i] - v) * (x[i] - v)
            if m != 2:
                for i in range(n):
                    least[i] = (
                        smaller(least[i], cost[i]) + LEAST_COST
                    )  # The sum avoids a masked store.

        for k in range(clusters):
            cost, u = scratch[k], scratch[clusters + k]
            if m == 2:
                for i in range(n):
                    u[i] = ONE / cost[i]
            else:
                for i in range(n):
                    u[i] = closeness(cost[i], least[i], m)
            if prior.size:
                factor = prior[k, first:]
                for i in range(n):
                    u[i] *= factor[i]
            for i in range(n):
                total[i] += u[i]
        for i in range(n):
            total[i] = ONE / total[i] if total[i] > 0 else ZERO
        if mask.size:
            for i in range(n):
                total[i] *= f32(inside[i])
        if labels.size:
            _argmax(scratch[clusters : 2 * clusters], 0, n, least, scratch[-4])
            label, found = labels[first:], scratch[-4]
            for i in range(n):
                label[i] = np.int32(found[i] - ONE if total[i] > 0 else ZERO)

        for k in range(clusters):
            cost, u = scratch[k], scratch[clusters + k]
            if memberships.size:
                out = memberships[k, first:]
                for i in range(n):
                    out[i] = u[i] * total[i]
            if m == 2:
                for i in range(n):
                    share = u[i] * total[i]
                    u[i] = share * share * weight[i]
            else:
                for i in range(n):
                    u[i] = power(u[i] * total[i], m) * weight[i]
            mass, objective = ZERO, ZERO
            for i in range(n):
                mass += u[i]
                objective += u[i] * cost[i]
            sums[k, features] += mass
            sums[k, features + 1] += objective
            for f in range(0, features - 3, 4):
                a, b, c, d = _four_rows(data, f, first)
                p = q = r = s = ZERO
                for i in range(n):
                    p, q, r, s = p + u[i] * a[i], q + u[i] * b[i], r + u[i] * c[i], s + u[i] * d[i]
                for j, moment in enumerate((p, q, r, s)):
                    sums[k, f + j] += moment
            for f in range(features // 4 * 4, features):
                x, moment = data[f, first:], ZERO
                for i in range(n):
                    moment += u[i] * x[i]
                sums[k, f] += moment


@scalar
def _four_rows(data: Floats, f: int, first: int) -> tuple[Floats, Floats, Floats, Floats]:
    return data[f, first:], data[f + 1, first:], data[f + 2, first:], data[f + 3, first:]


def strongest(memberships: Floats) -> NDArray[np.uint8]:
    """One plus the argmax of `memberships`, (clusters, n); 0 where all are 0."""
    labels = np.zeros(memberships.shape[1], np.uint8)
    map_ranges(
        lambda start, stop: _strongest(
            memberships, start, stop, np.empty((2, _BLOCK), f32), labels
        ),
        len(labels),
        _WORK_PER_TASK // 8,
    )
    return labels


@kernel
def _strongest(
    memberships: Floats, start: int, stop: int, scratch: Floats, labels: NDArray[np.uint8]
) -> None:
    best, found = scratch[0], scratch[1]
    for first in range(start, stop, _BLOCK):
        n, label = min(_BLOCK, stop - first), labels[first:]
        _argmax(memberships, first, n, best, found)
        for i in range(n):
            label[i] = np.int32(found[i])


@scalar
def _argmax(rows: Floats, first: int, n: int, best: Floats, found: Floats) -> None:
    for i in range(n):
        best[i], found[i] = ZERO, ZERO
    for k in range(len(rows)):
        row, label = rows[k, first:], f32(k + 1)
        for i in range(n):
            # Arithmetic, because a conditional store is several times slower.
            wins = f32(row[i] > best[i])
            found[i] += wins * (label - found[i])
            best[i] = wins * row[i] + (ONE - wins) * best[i]
