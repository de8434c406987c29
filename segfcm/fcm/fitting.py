"""A whole fit: choose the count, restart on a few samples, then converge on all of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.config.solver import SolverSettings
from segfcm.errors import SettingsError
from segfcm.fcm import robust
from segfcm.fcm.count import choose_count
from segfcm.fcm.samples import Centers, Samples
from segfcm.fcm.search import Search, assign, distances, labelled
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit
from segfcm.fcm.subsampling import core_set, distinct, subsampled
from segfcm.kernels import Array

_FEW, _FEW_A_CLUSTER, _SOME = 2048, 128, 32768
_ROBUST_ROUNDS = 3


def fit(
    samples: Samples,
    clusters: int | str,
    options: SolverSettings,
    *,
    start: Centers | None = None,
    fixed: NDArray[np.bool_] | None = None,
) -> Fit:
    """Fit `clusters` centres, or as many as describe the samples best if it is "auto".

    `start` gives first centres; its NaN rows are seeded. Those marked `fixed` do not move.
    """
    samples = measured(samples, options)
    start = None if start is None else samples.admissible(start)
    rng = np.random.default_rng(options.random_state)
    most = options.max_clusters if isinstance(clusters, str) else clusters
    size = max(_FEW, _FEW_A_CLUSTER * most, min(samples.data.shape[0], 4 * _FEW))
    some = subsampled(samples, max(_SOME, len(samples) // 16), rng)
    try:
        search = _search(core_set(some, size, rng), options, rng, fixed)
        return _fit(samples, some, search, clusters, start)
    except TooFewValuesError:  # A rare value can escape the core set.
        search = Search(distinct(samples, most), options, rng, fixed)
        return _fit(samples, samples, search, clusters, start)


def fit_with_any_m(
    samples: Samples, clusters: int | str, options: SolverSettings, start: Centers | None = None
) -> tuple[Samples, Fit]:
    """Like `fit`, but lower m as far as it takes to keep the centres apart.

    Return the samples with that m, and the fit.
    """
    scores = {}
    if isinstance(clusters, str) and (features := samples.data.shape[0]) > 3:
        # One round cluster splits only below m = f / (f - 2). Counts are compared where all can.
        crisp = fit(replace(samples, m=max(1 + 1 / features, 1.02)), clusters, options)
        clusters, scores = len(crisp.centers), crisp.count_scores
    while (fitted := fit(samples, clusters, options, start=start)).advised_m:
        samples = replace(samples, m=fitted.advised_m)
    return samples, replace(fitted, count_scores=scores) if scores else fitted


def memberships(samples: Samples, fitted: Fit, options: SolverSettings) -> Array:
    """The memberships of any samples under a fit: shape (clusters, n), on their device."""
    out = samples.kernels.zeros((len(fitted.centers), len(samples)))
    assign(measured(samples, options), fitted, memberships=out)
    return out


def measured(samples: Samples, options: SolverSettings) -> Samples:
    """The samples as the metric sees them."""
    if options.metric != "cosine" or samples.spherical:
        return samples
    if samples.data.shape[0] < 2:
        raise SettingsError(
            "the cosine metric compares directions, and 1 feature(s) has none; "
            "use the euclidean metric, or add channels or features"
        )
    return samples.directions()


def _search(
    few: Samples, options: SolverSettings, rng: np.random.Generator, fixed: NDArray[np.bool_] | None
) -> Search:
    return Search(robust.without_loners(few, rng) if options.robust else few, options, rng, fixed)


def _fit(
    samples: Samples, some: Samples, search: Search, clusters: int | str, start: Centers | None
) -> Fit:
    scores: dict[int, float] = {}
    if isinstance(clusters, str):
        fitted = choose_count(search)
        scores = fitted.count_scores
    elif start is None or np.isnan(start).any():
        fitted = search.best(search.unknown(clusters) if start is None else start)
    else:
        fitted, some = search.begin(start), samples
    fitted = _finished(samples, some, search, fitted)
    twins, empty = _faults(samples, search, fitted)
    lost = twins | empty
    if search.fixed is not None:
        lost &= ~search.fixed
    # Under a prior each cluster has a meaning, which a new seed would not have.
    if lost.any() and samples.prior is None:
        fitted = _finished(samples, some, search, search.reseeded(fitted, lost))
        twins, empty = _faults(samples, search, fitted)
    count, warnings, advised = len(fitted.centers), [], None
    if twins.any():
        advised = search.softest_m(count)
        remedy = "ask for fewer clusters" + (f", or lower m to {advised:g}" if advised else "")
        warnings.append(
            f"centres coincide at m = {samples.m:g}, leaving {count - twins.sum()} of {count} "
            f"clusters distinct; {remedy}"
        )
    elif empty.any():
        warnings.append(f"{empty.sum()} of {count} clusters stayed empty; ask for fewer clusters")
    return replace(fitted, count_scores=scores, warnings=tuple(warnings), advised_m=advised)


def _finished(samples: Samples, some: Samples, search: Search, fitted: Fit) -> Fit:
    """Converge on all the samples, by way of `some` if that saves passes."""
    if search.options.robust:
        fitted = search.improve(search.few, fitted, 1e-3)
        for stage in (*[search.few] * (_ROBUST_ROUNDS - 1), samples):
            reach = robust.cluster_reach(search.few, distances(search.few, fitted))
            trusted = robust.without_outliers(stage, distances(stage, fitted), reach)
            fitted = search.improve(trusted, fitted, search.options.tol)
        return replace(fitted, reach=reach)
    # One far group inflates the spread, and would end the fit before the others have settled.
    within = (assign(search.few, fitted)[1] / search.few.amounts.sum()) ** 0.5
    tol = search.options.tol * min(10 * within / (search.few.spread or 1), 1)
    if 4 * len(some) <= len(samples):
        fitted = search.improve(some, fitted, 5 * tol)
    return search.improve(samples, fitted, tol)


def _faults(
    samples: Samples, search: Search, fitted: Fit
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which clusters repeat an earlier one, and which are no sample's strongest."""
    memberships = search.memberships(fitted)
    twins, empty = search.twins(memberships), ~(memberships == memberships.max(axis=0)).any(axis=1)
    if empty.any():  # The core set may just have missed a small cluster.
        sizes = np.bincount(labelled(samples, fitted)[0], samples.amounts, len(empty))
        return twins & ~(empty & (sizes > 0)), sizes == 0
    return twins, empty
