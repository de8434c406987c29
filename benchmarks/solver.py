"""Time the solver beside scikit-fuzzy, tribble-clustering and scikit-learn's KMeans.

    python benchmarks/solver.py [--full] [--threads N]

All data are generated. By default the large tables have a quarter of their full rows.
Needs scikit-fuzzy; tribble-clustering is timed if it is installed.
"""

import argparse
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import skfuzzy
from measure import duration, heading, row, timed
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from segfcm import FuzzyCMeans
from segfcm.config.solver import SolverSettings
from segfcm.fcm import FuzzyEquivalence
from segfcm.fcm.fitting import measured
from segfcm.fcm.mahalanobis import GustafsonKessel, first_norms
from segfcm.fcm.samples import Samples
from segfcm.fcm.solver import converge
from segfcm.parallel import limit_threads

SIZES = [(2_000_000, 1, 3), (1_000_000, 3, 5), (500_000, 12, 8), (2_000, 4, 3)]
Run = Callable[[int], int]
"""Makes at most this many iterations, and returns how many it made."""


def blobs(rows: int, features: int, clusters: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    modes = 3.0 * rng.permuted(np.tile(np.arange(clusters), (features, 1)), axis=1).T
    return modes[rng.integers(clusters, size=rows)] + rng.normal(size=(rows, features))


def converged_fits(sizes: list[tuple[int, int, int]]) -> None:
    columns = ("segfcm", "scikit-fuzzy", "Times faster", "Objective over the peer's")
    heading("A converged fit", "Rows x features, clusters", *columns)
    for rows, features, clusters in sizes:
        X = blobs(rows, features, clusters)
        ours, model = timed(partial(FuzzyCMeans(clusters).fit, X), 5)
        peer = partial(skfuzzy.cmeans, X.T, clusters, 2, 0.005, 150, seed=0)
        theirs, (centers, *_) = timed(peer, 5 if rows < 10_000 else 1)
        objectives = [
            (1 / (1 / cdist(X, each, "sqeuclidean")).sum(axis=1)).sum()
            for each in (model.cluster_centers_, centers)
        ]
        figures = duration(ours), duration(theirs), f"{theirs / ours:.1f}"
        row(f"{rows:,} x {features}, {clusters}", *figures, f"{np.divide(*objectives):.5f}")


def an_iteration(run: Run, most: int, repeats: int = 3) -> float:
    """Milliseconds for each further iteration, so that checks and conversions cancel."""
    (short, few), (long, many) = (timed(partial(run, count), repeats) for count in (1, most))
    return 1e3 * (long - short) / (many - few)


def ours(X: np.ndarray, start: np.ndarray, m: float = 2, metric: str = "euclidean") -> Run:
    """The solver's loop alone: a whole fit may reseed, and so make more passes than it reports."""
    samples = measured(
        Samples(np.ascontiguousarray(X.T, np.float32), m), SolverSettings(metric=metric)
    )

    def run(count: int) -> int:
        problem = samples
        if metric == "mahalanobis":
            problem = GustafsonKessel(samples, first_norms(samples, len(start), whiten=False))
        return len(converge(problem, start, tolerance=0, max_iter=count).objectives)

    return run


def peers(X: np.ndarray, start: np.ndarray) -> dict[str, float]:
    """Each peer's time for an iteration. Those that can work in float32 get the better of both."""
    clusters = len(start)

    def kmeans(table: np.ndarray, count: int) -> int:
        return KMeans(clusters, init=start, tol=0, max_iter=count).fit(table).n_iter_

    def tribble(table: np.ndarray, count: int) -> int:
        from tribbleclustering.cfcm import fuzzy_c_means

        return fuzzy_c_means(table, clusters, 2.0, max_iter=count, initial_guess=start)[2]

    def better(run: Callable[[np.ndarray, int], int], most: int) -> float:
        return min(an_iteration(partial(run, X.astype(kind)), most) for kind in ("f4", "f8"))

    times = {"KMeans": better(kmeans, 11)}
    return times | (
        {"tribble-clustering": better(tribble, 6)} if find_spec("tribbleclustering") else {}
    )


def iterations(sizes: list[tuple[int, int, int]]) -> None:
    """On uniform rows, where nothing converges early."""
    variants = {"m = 1.3": {"m": 1.3}, "cosine": {"metric": "cosine"}}
    variants |= {"mahalanobis": {"metric": "mahalanobis"}}
    results = {}
    for rows, features, clusters in sizes:
        X = np.random.default_rng(0).random((rows, features)) * 0.6 ** np.arange(features)
        start = X[:clusters]
        plain = an_iteration(ours(X, start), 21, 5)
        others = {
            name: an_iteration(ours(X, start, **options), 11)
            for name, options in variants.items()
            if features > 1 or name != "cosine"
        }
        results[f"{rows:,} x {features}, {clusters}"] = plain, peers(X, start), others
    names = list(next(iter(results.values()))[1])
    heading("One iteration, ms (times ours)", "Rows x features, clusters", "segfcm", *names)
    for size, (plain, times, _) in results.items():
        row(size, f"{plain:.2f}", *(f"{each:.1f} ({each / plain:.1f})" for each in times.values()))
    heading("One iteration of a variant, in plain ones", "Rows x features, clusters", *variants)
    for size, (plain, _, others) in results.items():
        row(size, *(f"{others[name] / plain:.1f}" if name in others else "" for name in variants))


def corpus(count: int, terms: int, topics: int) -> tuple[sparse.csr_array, np.ndarray]:
    """TF-IDF rows of 60 Zipf-distributed words, 18 of them ranked by the document's topic."""
    rng = np.random.default_rng(0)
    truth, odds = rng.integers(topics, size=count), 1 / np.arange(1, terms + 1)
    words = rng.choice(terms, (count, 60), p=odds / odds.sum())
    ranks = rng.permuted(np.tile(np.arange(terms), (topics, 1)), axis=1)
    words[:, :18] = ranks[truth[:, None], words[:, :18]]
    places = np.array([np.arange(count).repeat(60), words.ravel()], np.int32)
    return TfidfTransformer().fit_transform(
        sparse.csr_array((np.ones(words.size), tuple(places)))
    ), truth


def large_jobs() -> None:
    heading("Large jobs", "Job", "Seconds", "Peak allocation, MB", "Adjusted Rand index")
    documents, topics = corpus(100_000, 20_000, 10)
    table = np.random.default_rng(0).random((5000, 20))
    jobs = {
        "100,000 documents of 20,000 terms, 10 topics": lambda: FuzzyCMeans(
            10, metric="cosine"
        ).fit_predict(documents),
        "The same by KMeans": lambda: KMeans(10, random_state=0).fit_predict(documents),
        "Closure of 5,000 x 20, as a matrix": lambda: FuzzyEquivalence.of_table(table).closure(),
    }
    for name, job in jobs.items():
        taken, outcome = timed(job)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        agreement = f"{adjusted_rand_score(topics, outcome):.3f}" if outcome.ndim == 1 else ""
        row(name, f"{taken:.1f}", f"{peak / 1e6:.0f}", agreement)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use the full number of rows")
    parser.add_argument("--threads", type=int, help="for segfcm and its peers")
    args = parser.parse_args()
    sizes = [(n if args.full or n < 10_000 else n // 4, *rest) for n, *rest in SIZES]
    with limit_threads(args.threads), threadpool_limits(args.threads):
        converged_fits(sizes)
        iterations(sizes[:-1])
        large_jobs()


if __name__ == "__main__":
    main()
