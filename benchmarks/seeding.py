"""Compare the seeding rules on tables with many uneven clusters, and all options on Iris.

    python benchmarks/seeding.py [--tables N]

A generated table has 5,000 rows in 20 Gaussian clusters; sizes span 1 to 10, and widths 1 to 2.
"""

import argparse
import time
import warnings
from collections import defaultdict

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, confusion_matrix

from segfcm import FuzzyCMeans

ROWS, CLUSTERS, LEAST_GAP = 5000, 20, 8
RULES = ("random", "k-means++", "density", "quantum")


def table(seed: int, features: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, their true clusters and the true centres."""
    rng = np.random.default_rng(seed)
    side = 2 * LEAST_GAP * CLUSTERS ** (1 / features)
    modes = rng.uniform(0, side, (1, features))
    while len(modes) < CLUSTERS:
        if cdist(mode := rng.uniform(0, side, (1, features)), modes).min() > LEAST_GAP:
            modes = np.vstack([modes, mode])
    sizes, widths = np.geomspace(1, 10, CLUSTERS), rng.uniform(0.7, 1.4, CLUSTERS)
    truth = rng.choice(CLUSTERS, ROWS, p=sizes / sizes.sum())
    return modes[truth] + rng.normal(size=(ROWS, features)) * widths[truth, None], truth, modes


def compare(features: int, tables: int) -> None:
    models = {
        f"`{init}`, {starts}": FuzzyCMeans(CLUSTERS, init=init, n_init=starts)
        for init in RULES
        for starts in (1, 4)
    } | {"KMeans, 4": KMeans(CLUSTERS, n_init=4)}
    results = defaultdict(list)
    for seed in range(tables):
        X, truth, modes = table(seed, features)
        for name, model in models.items():
            start = time.perf_counter()
            model.set_params(random_state=seed).fit(X)
            seconds = time.perf_counter() - start
            missed = CLUSTERS - len(set(cdist(model.cluster_centers_, modes).argmin(axis=1)))
            agreement = adjusted_rand_score(truth, model.labels_)
            results[name].append((missed == 0, missed, agreement, seconds))
    print(f"\n### {features} features\n")
    print("| Rule, starts | All found | Clusters missed | Adjusted Rand index | ms |")
    print("|---|---|---|---|---|")
    for name, runs in results.items():
        whole, missed, agreement, _ = np.mean(runs, axis=0)
        milliseconds = np.median(runs, axis=0)[-1] * 1e3
        print(f"| {name} | {whole:.0%} | {missed:.2f} | {agreement:.3f} | {milliseconds:.0f} |")


def iris() -> None:
    """The worst accuracy of 10 seeds, also with a fifth of the rows uniform from -20 to 30 cm."""
    X, truth = load_iris(return_X_y=True)
    print("\n### Iris\n\n| Option | Accuracy | With outliers |\n|---|---|---|")
    options = [("init", init) for init in RULES]
    options += [("metric", "cosine"), ("metric", "mahalanobis"), ("robust", True)]
    for name, value in options:
        worst = [1.0, 1.0]
        for seed in range(10):
            outliers = np.random.default_rng(seed).uniform(-20, 30, (38, 4))
            for case, rows in enumerate((X, np.vstack([X, outliers]))):
                labels = FuzzyCMeans(3, random_state=seed, **{name: value}).fit_predict(rows)
                counts = confusion_matrix(truth, labels[: len(X)])
                matched = counts[linear_sum_assignment(counts, maximize=True)].sum() / len(X)
                worst[case] = min(worst[case], matched)
        print(f"| `{name}={value!r}` | {worst[0]:.1%} | {worst[1]:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=50)
    tables = parser.parse_args().tables
    warnings.simplefilter("ignore", ConvergenceWarning)  # Outliers keep some fits from settling.
    for features in (2, 8):
        compare(features, tables)
    iris()


if __name__ == "__main__":
    main()
