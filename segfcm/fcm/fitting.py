"""A whole fit: choose the count, restart on a few samples, then converge on all of them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.count import description_length
from segfcm.fcm.samples import Centers, Samples
from segfcm.fcm.seeding import TooFewValuesError, kmeans_plus_plus
from segfcm.fcm.solver import Fit, converge
from segfcm.kernels import Array, to_host

_SEEDING_SAMPLES = 8192


@dataclass(frozen=True)
class Options:
    """How to fit. The estimator and the image settings both come down to this."""

    tol: float = 1e-4
    max_iter: int = 300
    init: str = "k-means++"
    restarts: int = 4
    metric: str = "euclidean"
    robust: bool = False
    random_state: int = 0
    max_clusters: int = 8


def fit(
    samples: Samples,
    clusters: int | str,
    options: Options,
    *,
    start: Centers | None = None,
    fixed: NDArray[np.bool_] | None = None,
) -> Fit:
    """Fit `clusters` centres, or as many as describe the samples best if it is "auto".

    `start` gives first centres; its NaN rows are seeded. Those marked `fixed` do not move.
    """
    rng = np.random.default_rng(options.random_state)
    few = samples.subset(_spread_index(len(samples), rng))
    scores: dict[int, float] = {}
    try:
        centers = _best_start(few, clusters, options, rng, start, fixed, scores)
    except TooFewValuesError:
        # A rare value can escape the subset.
        few = samples.subset(np.arange(len(samples)))
        centers = _best_start(few, clusters, options, rng, start, fixed, scores)
    tolerance = options.tol * few.spread
    done = converge(samples, centers, tolerance=tolerance, max_iter=options.max_iter, fixed=fixed)
    return replace(done, count_scores=scores)


def memberships(samples: Samples, fitted: Fit, options: Options) -> Array:
    """The memberships of any samples under a fit: shape (clusters, n), on their device."""
    return samples.memberships(to_host(fitted.centers))


def _spread_index(count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    if count <= _SEEDING_SAMPLES:
        return np.arange(count)
    return np.sort(rng.choice(count, _SEEDING_SAMPLES, replace=False, shuffle=False))


def _best_start(
    samples: Samples,
    clusters: int | str,
    options: Options,
    rng: np.random.Generator,
    start: Centers | None,
    fixed: NDArray[np.bool_] | None,
    scores: dict[int, float],
) -> Centers:
    if isinstance(clusters, str):
        tried = {}
        for count in range(2, options.max_clusters + 1):
            try:
                tried[count] = _best_start(samples, count, options, rng, None, None, scores)
            except TooFewValuesError:
                if not tried:
                    raise
                break
            scores[count] = description_length(samples, tried[count])
        return tried[min(scores, key=scores.__getitem__)]
    if start is None:
        start = np.full((clusters, samples.data.shape[0]), np.nan)
    runs = [
        converge(
            samples,
            kmeans_plus_plus(samples, start, rng),
            tolerance=max(options.tol, 3e-3) * samples.spread,
            max_iter=options.max_iter,
            fixed=fixed,
        )
        for _ in range(options.restarts if np.isnan(start).any() else 1)
    ]
    return min(runs, key=lambda run: run.objectives[-1]).centers
