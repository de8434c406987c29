"""The search for a good start, on samples few enough that many starts are cheap."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from segfcm.config.solver import SolverSettings
from segfcm.fcm.samples import Centers, Samples
from segfcm.fcm.seeding import RULES, Starts, kmeans_plus_plus
from segfcm.fcm.solver import Fit, converge
from segfcm.kernels import Array, to_host
from segfcm.ndimage.types import Floats

_ROUGH = 2e-2  # The tolerance at which starts are compared.
# Limits on the cosine between the memberships of two clusters.
_COINCIDENT, _APART, _DISTINCT = 0.98, 0.9, 0.8
_LOWER_M = (1.7, 1.5, 1.3, 1.2, 1.15, 1.1, 1.07, 1.05, 1.03, 1.02, 1.01, 1.005, 1.002, 1.001)


def distances(samples: Samples, fitted: Fit) -> Floats:
    """Squared distances, (clusters, n), under the fit's own norms if it has any."""
    if fitted.norms is None:
        return samples.distances(fitted.centers)
    from segfcm.fcm import mahalanobis

    return mahalanobis.distances(to_host(samples.data), fitted.centers, fitted.norms)


def labelled(samples: Samples, fitted: Fit) -> tuple[NDArray[np.int32], NDArray[np.float64], float]:
    """Each sample's strongest cluster, in main memory, then the masses and the objective."""
    labels = samples.kernels.upload(np.zeros(len(samples), np.int32))
    mass, objective = assign(samples, fitted, labels=labels)
    return to_host(labels), mass, objective


def assign(samples: Samples, fitted: Fit, **outputs: Array) -> tuple[NDArray[np.float64], float]:
    """Fill `memberships=` or `labels=` under a fit. Return the masses and the objective."""
    if fitted.norms is None:
        return samples.iterate(fitted.centers, **outputs)[1:]
    return samples.iterate_costs(samples.kernels.upload(distances(samples, fitted)), **outputs)[1:]


@dataclass(frozen=True, eq=False)
class Search:
    """Trial fits on `few`, a small weighted core set that stands for all the samples."""

    few: Samples
    options: SolverSettings
    rng: np.random.Generator
    fixed: NDArray[np.bool_] | None = None

    def improve(self, samples: Samples, fitted: Fit, tol: float) -> Fit:
        """Iterate from `fitted` on `samples`. `tol` is relative to the core set's spread."""
        # Near m = 1 a small shift of the centres is a large change of memberships.
        tolerance = tol * self.few.spread * min(4 * (samples.m - 1), 1)
        run = partial(
            converge, tolerance=tolerance, max_iter=self.options.max_iter, fixed=self.fixed
        )
        if fitted.norms is None:
            # Under a prior the objective need not fall, so it cannot check an extrapolation.
            return run(samples, fitted.centers, extrapolate=samples.prior is None)
        from segfcm.fcm.mahalanobis import GustafsonKessel

        problem = GustafsonKessel(samples, fitted.norms)
        return replace(run(problem, fitted.centers), norms=problem.norms)

    def begin(self, centers: Centers, attempt: int = 0) -> Fit:
        """A fit that has made no iteration yet."""
        if self.options.metric != "mahalanobis":
            return Fit(centers)
        from segfcm.fcm.mahalanobis import first_norms

        return Fit(centers, norms=first_norms(self.few, len(centers), whiten=attempt % 2 == 1))

    def unknown(self, clusters: int) -> Centers:
        """Centres that are all left to the seeding rule."""
        return np.full((clusters, self.few.data.shape[0]), np.nan)

    def best(self, start: Centers) -> Fit:
        """The best of several rough fits, each with the NaN rows of `start` seeded anew."""
        starts = RULES[self.options.init](self.few, start, self.options.restarts, self.rng)
        runs: list[Fit] = []
        pending = np.ones(len(starts), bool)
        for attempt, centers in enumerate(starts):
            if pending[attempt]:
                runs.append(self.improve(self.few, self.begin(centers, attempt), _ROUGH))
                if runs[-1].norms is None and self.few.prior is None:
                    pending &= ~_lead_to(starts, runs[-1].centers)
        if len(runs) == 1:
            return runs[0]
        runs.sort(key=lambda run: run.objectives[-1])
        # With several features, two centres on one large cluster can cost less than the truth.
        apart = (run for run in runs if not self.twins(self.memberships(run), _APART).any())
        return next(apart, runs[0])

    def memberships(self, fitted: Fit) -> Floats:
        """The core set's memberships, with m at most 2: a high m makes all clusters look alike."""
        few = self.few if self.few.m <= 2 else replace(self.few, m=2.0)
        out = np.zeros((len(fitted.centers), len(few)), np.float32)
        assign(few, fitted, memberships=out)
        return out

    def twins(self, memberships: Floats, limit: float = _COINCIDENT) -> NDArray[np.bool_]:
        """Which clusters have nearly the memberships of an earlier one.

        Unlike a gap between centres, this needs no scale and holds in any number of features.
        """
        u = memberships
        products = np.einsum("ki,ji->kj", u * self.few.shares.astype(np.float32), u).astype(float)
        lengths = np.sqrt(products.diagonal())
        alike = products > limit * lengths * lengths[:, None]
        return alike.argmax(axis=1) < np.arange(len(u)) * alike.any(axis=1)

    def reseeded(self, fitted: Fit, lost: NDArray[np.bool_]) -> Fit:
        """`fitted` with the centres marked `lost` put on samples that the others serve badly."""
        start = np.where(lost[:, None], np.nan, fitted.centers)
        return replace(fitted, centers=kmeans_plus_plus(self.few, start, 1, self.rng)[0])

    def softest_m(self, clusters: int) -> float | None:
        """The highest m below the samples' own at which the clusters stay well apart."""
        quick = self.options.model_copy(update={"restarts": 1, "init": "k-means++"})
        for m in _LOWER_M:
            if m < self.few.m:
                trial = Search(replace(self.few, m=m), quick, self.rng)
                fitted = trial.improve(trial.few, trial.best(self.unknown(clusters)), _ROUGH / 10)
                if not trial.twins(trial.memberships(fitted), _DISTINCT).any():
                    return m
        return None


def _lead_to(starts: Starts, centers: Centers) -> NDArray[np.bool_]:
    """Which starts would converge to `centers` again, since they have a seed close to each."""
    if len(centers) == 1 or starts.size * len(centers) > 1 << 20:
        return np.zeros(len(starts), bool)
    squared = np.square(starts[:, :, None] - centers).sum(axis=3)
    runner_up = np.partition(squared, 1, axis=2)[:, :, 1:2]
    return (3 * squared < runner_up).any(axis=1).all(axis=1)
