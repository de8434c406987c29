"""Choosing the number of clusters: as many as have a valley of density all around them.

Mixed voxels between two tissues, and the halves of one mode, lower every variance-based index,
but neither forms a peak of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.search import Search, distances
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit

_SHALLOW, _DEEP = 0.1, 0.25  # A shallower valley counts against a cluster; a deeper adds no more.
_LEAST_SHARE = 0.005  # Smaller clusters count for less.
_STANDARD_ERRORS = 1.35  # By which each valley is made shallower.
_MOST_OBSERVATIONS = 2048  # The size of a core set, whatever its weights add up to.

# Places along the line between two clusters, whose means lie at 0 and 1.
_PLACES, _STEP = np.linspace(-1, 2, 61, retstep=True)
_BETWEEN = np.abs(_PLACES - 0.5) < 0.33
# Scaled so that a smoothed count has about its own value as its variance. The end bins hold
# whatever lies beyond them.
_WINDOW = np.exp(-0.5 * ((_PLACES[:, None] - _PLACES) / 0.14) ** 2) * 2**0.5
_WINDOW[[0, -1]] = 0


def best_count(fit: Callable[[int], Fit], score: Callable[[Fit], float], max_clusters: int) -> Fit:
    """Fit each count from 2, and return the fit with the least score. It lists every score."""
    fits: dict[int, Fit] = {}
    scores: dict[int, float] = {}
    for count in range(2, max_clusters + 1):
        try:
            fits[count] = fit(count)
        except TooFewValuesError:
            if not fits:
                raise
            break
        scores[count] = score(fits[count])
    return replace(fits[min(scores, key=scores.__getitem__)], count_scores=scores)


def choose_count(search: Search) -> Fit:
    """A rough fit with the count whose clusters are best parted by valleys."""

    def score(fitted: Fit) -> float:
        return float((_SHALLOW - np.minimum(valley_depths(search, fitted), _DEEP)).sum())

    def fit(count: int) -> Fit:
        return search.best(search.unknown(count))

    return best_count(fit, score, search.options.max_clusters)


def valley_depths(search: Search, fitted: Fit) -> NDArray[np.float64]:
    """For each cluster, the shallowest valley towards any other: 0 for none, 1 for an empty gap."""
    counts = _profiles(search, fitted)
    sizes = counts[:, 0].sum(axis=1)
    density = np.einsum("jkp,pq->jkq", counts + _seen_from_the_other(counts), _WINDOW)
    highest = np.maximum.accumulate(density, axis=2)
    peaks = np.minimum(highest, _seen_from_the_other(highest))
    depths = (peaks - density - _STANDARD_ERRORS * np.sqrt(peaks + density)) / (peaks + 1e-9)
    between = depths[..., _BETWEEN].max(axis=2).clip(0) + np.eye(len(sizes))
    return between.min(axis=1) * np.minimum(sizes / sizes.sum() / _LEAST_SHARE, 1) ** 2


def _profiles(search: Search, fitted: Fit) -> NDArray[Any]:
    """`[j, k]` is the histogram of cluster j's members along the line from its mean to k's."""
    few, count = search.few, len(fitted.centers)
    labels, clusters = search.memberships(fitted).argmax(axis=0), np.arange(count)[:, None]
    members = labels == clusters
    hard = replace(few, prior=members.astype(np.float32), penalty=None, spherical=False)
    squared = distances(few, replace(fitted, centers=hard.iterate(fitted.centers).centers))
    # Leave each sample out of its own mean, or with many features any split would show a valley.
    rows = np.maximum(members.sum(axis=1), 2)
    margins = squared - squared[labels, np.arange(len(few))] * ((rows / (rows - 1)) ** 2)[labels]

    observations = few.shares * min(max(len(few), few.amounts.sum()), _MOST_OBSERVATIONS)
    pairs = labels * count + clusters
    sums = np.bincount(pairs.ravel(), (margins * observations).ravel(), count**2).reshape(count, -1)
    squared_gaps = sums / (np.bincount(labels, observations, count)[:, None] + 1e-30)
    places = 0.5 - margins / np.maximum(squared_gaps + squared_gaps.T, 1e-30).ravel()[pairs]
    bins = np.rint((places - _PLACES[0]) / _STEP).clip(0, len(_PLACES) - 1).astype(np.intp)
    cells = (pairs * len(_PLACES) + bins).ravel()
    counts = np.bincount(cells, np.tile(observations, count), count**2 * len(_PLACES))
    return counts.reshape(count, count, -1)


def _seen_from_the_other(profiles: NDArray[np.float64]) -> NDArray[np.float64]:
    return profiles.transpose(1, 0, 2)[..., ::-1]
