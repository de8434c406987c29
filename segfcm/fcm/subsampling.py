"""A few weighted samples that stand for many."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Samples


def draw(
    odds: NDArray[Any], count: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Draw at most `count` items in proportion to `odds`, by stratified sampling.

    Returns their indices, and the total odds that each of them stands for.
    """
    if np.count_nonzero(odds) <= count:
        index = np.flatnonzero(odds)
        return index, odds[index]
    total = np.cumsum(odds, dtype=float)
    places = total.searchsorted(_stratified(total[-1], count, rng), "right")
    index, times = np.unique(places, return_counts=True)
    return index, times * (total[-1] / count)


def subsampled(samples: Samples, count: int, rng: np.random.Generator) -> Samples:
    """At most `count` samples, drawn by weight, in main memory."""
    if samples.weights is None and samples.mask is None:
        if len(samples) <= count:
            return samples.subset(np.arange(len(samples)))
        return samples.subset(_stratified(len(samples), count, rng).astype(np.intp))
    index, weights = draw(samples.amounts, count, rng)
    return samples.subset(index).weighted(weights)


def core_set(samples: Samples, count: int, rng: np.random.Generator) -> Samples:
    """At most `count` weighted samples, far ones preferred so that small far clusters survive.

    They are sorted by value, so what is later drawn from them does not depend on the row order.
    """
    if len(samples) > count:
        far = samples.distances(samples.mean)[0] / (samples.spread**2 or 1) + 1
        index, odds = draw(samples.amounts * far, count, rng)
        samples = samples.subset(index).weighted(odds / far[index])
    slant = np.sqrt(np.arange(2, samples.data.shape[0] + 2))[None] % 1 + 0.5
    return samples.subset(samples.project(slant)[0].argsort())


def distinct(samples: Samples, count: int) -> Samples:
    """Up to `count` distinct samples, however rare, each with the weight of those nearest to it."""
    gaps = np.where(samples.amounts > 0, np.float32(np.inf), np.float32(0))
    index, nearest = np.zeros(0, np.intp), np.zeros(len(samples), np.int32)
    while len(index) < count and gaps[farthest := gaps.argmax()] > 0:
        index = np.append(index, farthest)
        new = samples.distances(samples.points(index[-1:]))[0]
        nearest[new < gaps] = len(index) - 1
        np.minimum(gaps, new, out=gaps)
    return samples.subset(index).weighted(np.bincount(nearest, samples.amounts))


def _stratified(length: float, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    return (np.arange(count) + rng.uniform(0, 1 - 1e-6, count)) * (length / count)
