"""Rules for the first centres.

A rule returns `count` sets of centres, each with the NaN rows of `start` filled. It makes all
sets in the same array operations, since on few samples their number decides the time.
"""

from collections.abc import Callable
from math import log

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.fcm.density import neighbourhoods
from segfcm.fcm.samples import Centers, Samples
from segfcm.ndimage.types import Floats

Starts = NDArray[np.float64]
"""Shape (count, clusters, features)."""
Rule = Callable[[Samples, Centers, int, np.random.Generator], Starts]

_PARTICLES_PER_START, _GENERATIONS = 4, 12


class TooFewValuesError(InputError):
    """The samples hold fewer distinct values than there are clusters."""

    def __init__(self, distinct: int, clusters: int) -> None:
        self.distinct, self.clusters = distinct, clusters
        super().__init__(distinct, clusters)

    def __str__(self) -> str:
        if self.distinct == 1:
            return "the data are constant, so there is nothing to cluster"
        return (
            f"the data hold only {self.distinct} distinct values, too few for "
            f"{self.clusters} clusters; ask for {self.distinct} at most"
        )


def random_samples(
    samples: Samples, start: Centers, count: int, rng: np.random.Generator
) -> Starts:
    """Distinct samples, drawn by weight."""
    return _place(samples, start, count, lambda gaps: _drawn(samples.shares * (gaps > 0), 1, rng))


def kmeans_plus_plus(
    samples: Samples, start: Centers, count: int, rng: np.random.Generator
) -> Starts:
    """Greedy k-means++: draw a few samples by squared distance, and keep the most useful."""
    trials = 2 + int(2 * log(len(start)))
    return _place(samples, start, count, lambda gaps: _drawn(samples.shares * gaps, trials, rng))


def density_peaks(samples: Samples, start: Centers, count: int, rng: np.random.Generator) -> Starts:
    """Dense samples far apart: each maximises density times distance to the earlier ones.

    The sets differ in how much density counts.
    """
    radii, floor = neighbourhoods(samples, rng)
    density = (samples.shares > 0) / (radii + floor) ** np.linspace(0.5, 1, count)[:, None]
    return _place(samples, start, count, lambda gaps: (density * gaps).argmax(1, keepdims=True))


def quantum_swarm(samples: Samples, start: Centers, count: int, rng: np.random.Generator) -> Starts:
    """A quantum-behaved particle swarm (Sun 2004), which is a classical heuristic.

    A particle is a whole set of centres. Each generation takes an FCM step, then draws every
    particle anew around a point between its own best place and the swarm's.
    """
    from scipy.optimize import linear_sum_assignment

    free = np.isnan(start[:, 0])
    places = kmeans_plus_plus(samples, start, _PARTICLES_PER_START * count, rng)
    bests, scores = places.copy(), np.full(len(places), np.inf)
    for contraction in np.linspace(1, 0.5, _GENERATIONS):
        for p, place in enumerate(places):
            place[free] = samples.iterate(samples.admissible(place)).centers[free]
            if (score := samples.iterate(place).objective) < scores[p]:
                bests[p], scores[p] = place, score
        leader = bests[scores.argmin()].copy()
        # Sets of centres can be averaged only once they list their clusters in one order.
        for particle in (*places, *bests):
            order = linear_sum_assignment(leader[free] @ particle[free].T, maximize=True)[1]
            particle[free] = particle[free][order]
        focus = leader + rng.random((*places.shape[:2], 1)) * (bests - leader)
        width = contraction * np.abs(bests.mean(axis=0) - places)
        places = focus + width * rng.laplace(size=places.shape)
    return bests[scores.argsort()[:count]]


RULES: dict[str, Rule] = {
    "k-means++": kmeans_plus_plus,
    "random": random_samples,
    "density": density_peaks,
    "quantum": quantum_swarm,
}


def _place(
    samples: Samples, start: Centers, count: int, propose: Callable[[Floats], NDArray[np.intp]]
) -> Starts:
    """Add centres one by one, each the proposed sample that leaves the least squared distance.

    `propose` turns the squared gaps to the nearest centres, (count, n), into (count, trials).
    """
    starts, sets = np.repeat(start[None], count, axis=0), np.arange(count)
    missing, shares = np.isnan(start[:, 0]), samples.shares.astype(np.float32)
    free = missing.nonzero()[0].tolist()
    gaps = np.ones((count, len(samples)), np.float32)
    if len(free) < len(start):
        gaps *= samples.distances(start[~missing]).min(axis=0)
    for placed, k in enumerate(free, len(start) - len(free)):
        # The first centre is not chosen among trials, or all sets would start alike.
        index = propose(gaps)[:, : None if placed else 1]
        if not gaps[0, index[0, 0]] * samples.shares[index[0, 0]] > 0:
            raise TooFewValuesError(placed, len(start))
        points = samples.points(index.ravel())
        left = samples.distances(points).reshape(*index.shape, -1)
        if placed:
            np.minimum(left, gaps[:, None], out=left)
        best = np.einsum("sti,i->st", left, shares).argmin(axis=1)
        starts[:, k], gaps = points[sets * index.shape[1] + best], left[sets, best]
    return starts


def _drawn(odds: NDArray[np.float64], trials: int, rng: np.random.Generator) -> NDArray[np.intp]:
    totals = odds.cumsum(axis=1)
    targets = (1 - rng.random((len(odds), trials))) * totals[:, -1:]
    return np.array(list(map(np.ndarray.searchsorted, totals, targets)))
