"""The fused pass of fuzzy c-means on the card."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from segfcm.kernels.cuda.memory import DeviceArray, absent, download, empty, gpu_kernel, launch
from segfcm.kernels.formulas import LEAST_COST, ONE, ZERO, closeness, f32, larger, power, smaller

_MOST_THREADS = 1 << 17
_MOST_PARTIAL_SUMS = 1 << 26
_LANES = 256
_LEAST_SAMPLES_PER_THREAD = 16


def fcm_pass(
    data: DeviceArray,
    centers: NDArray[Any],
    m: float,
    *,
    weights: DeviceArray | None = None,
    mask: DeviceArray | None = None,
    penalty: DeviceArray | None = None,
    prior: DeviceArray | None = None,
    memberships: DeviceArray | None = None,
    labels: DeviceArray | None = None,
) -> NDArray[np.float64]:
    (features, count), clusters = data.shape, len(centers)
    terms = clusters * (features + 2)
    threads = min(
        -(-count // _LEAST_SAMPLES_PER_THREAD), _MOST_THREADS, _MOST_PARTIAL_SUMS // terms
    )
    lanes = min(_LANES, -(-threads // _LEAST_SAMPLES_PER_THREAD))
    partial, sums = empty((terms, threads)), empty((clusters, features + 2, lanes), np.float64)
    floats = [each or absent(f32) for each in (weights, penalty, prior, memberships)]
    others = mask or absent(np.bool_), labels or absent(np.int32)
    kernel, given = _pass_kernel(clusters, features), np.asarray(centers, f32)
    launch(kernel, threads, data, count, given, f32(m), *floats, *others, threads, partial)
    # Sums are added in a fixed order, not atomically, so that every run gives the same result.
    launch(_add_partial_sums, sums.size, partial, threads, lanes, sums)
    return download(sums).sum(axis=-1)


@cache
def _pass_kernel(clusters: int, features: int) -> Any:
    """With both sizes known when it compiles, a thread keeps its sums in registers."""
    width = features + 2
    terms = clusters * width

    def fused_pass(
        data: Any,
        count: int,
        centers: Any,
        m: f32,
        weights: Any,
        penalty: Any,
        prior: Any,
        memberships: Any,
        mask: Any,
        labels: Any,
        threads: int,
        partial: Any,
    ) -> None:
        thread = cuda.grid(1)
        if thread >= threads:
            return
        sums, x = cuda.local.array(terms, f32), cuda.local.array(width, f32)
        cost, u = cuda.local.array(clusters, f32), cuda.local.array(clusters, f32)
        for j in range(terms):
            sums[j] = ZERO
        shared_penalty = penalty.size == count
        for i in range(thread, count, threads):
            if mask.size and not mask[i]:
                continue
            for f in range(features):
                x[f] = data[f * count + i]
            least, total, best = f32(np.inf), ZERO, ZERO
            for k in range(clusters):
                cost[k] = LEAST_COST
                if penalty.size:
                    cost[k] += larger(penalty[i if shared_penalty else k * count + i], ZERO)
                for f in range(features):
                    difference = x[f] - centers[k * features + f]
                    cost[k] += difference * difference
                least = smaller(least, cost[k])
            for k in range(clusters):
                u[k] = ONE / cost[k] if m == 2 else closeness(cost[k], least, m)
                if prior.size:
                    u[k] *= prior[k * count + i]
                total += u[k]
                if labels.size and u[k] > best:
                    best, labels[i] = u[k], k
            total = ONE / total if total > 0 else ZERO
            for k in range(clusters):
                share = u[k] * total
                if memberships.size:
                    memberships[k * count + i] = share
                pull = share * share if m == 2 else power(share, m)
                pull *= weights[i] if weights.size else ONE
                for f in range(features):
                    sums[k * width + f] += pull * x[f]
                sums[k * width + features] += pull
                sums[k * width + features + 1] += pull * cost[k]
        for j in range(terms):
            partial[j * threads + thread] = sums[j]

    return gpu_kernel(fused_pass)


@gpu_kernel
def _add_partial_sums(partial: Any, threads: int, lanes: int, sums: Any) -> None:
    i = cuda.grid(1)
    if i < sums.size:
        total = np.float64(0)
        for thread in range(i % lanes, threads, lanes):
            total += partial[i // lanes * threads + thread]
        sums[i] = total


def strongest(memberships: DeviceArray) -> NDArray[np.uint8]:
    labels = empty(memberships.shape[1:], np.uint8)
    launch(_strongest, labels.size, memberships, memberships.shape[0], labels)
    return download(labels)


@gpu_kernel
def _strongest(memberships: Any, clusters: int, labels: Any) -> None:
    i = cuda.grid(1)
    if i < labels.size:
        best, label = ZERO, 0
        for k in range(clusters):
            u = memberships[k * labels.size + i]
            if u > best:
                best, label = u, k + 1
        labels[i] = label
