"""Validity indices: how well a partition fits the rows of a table.

`X` is (n, features), dense or sparse. `memberships` is (n, clusters), as `predict_proba` gives it.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.special import entr

from segfcm.errors import InputError
from segfcm.fcm.table import Table, as_table, squared_distances


def partition_coefficient(memberships: ArrayLike) -> float:
    """The mean of `sum u^2`: from 1 / clusters to 1, and more is crisper. It favours 2 clusters."""
    u = _memberships(memberships)
    return float(np.square(u).sum(dtype=float) / len(u))


def partition_entropy(memberships: ArrayLike) -> float:
    """The mean of `-sum u ln u`: from 0 to ln(clusters), and less is crisper."""
    u = _memberships(memberships)
    return float(entr(u).sum(dtype=float) / len(u))


def xie_beni(X: Table, memberships: ArrayLike, centers: ArrayLike, m: float = 2) -> float:
    """The mean objective over the least squared gap between centres. Less is better."""
    table, u, points = as_table(X), _memberships(memberships), np.asarray(centers, float)
    if len(u) != table.shape[0] or points.shape != (u.shape[1], table.shape[1]) or len(points) < 2:
        raise InputError(
            f"X {table.shape}, memberships {u.shape} and centers {points.shape} should be "
            "(n, features), (n, clusters) and (clusters, features), with 2 clusters or more"
        )
    gap = pdist(points, "sqeuclidean").min()
    return float((u**m * squared_distances(table, points)).sum() / len(u) / gap) if gap else np.inf


def davies_bouldin(X: Table, labels: ArrayLike) -> float:
    """The mean over clusters of the worst ratio of two radii to their gap. Less is better."""
    table = as_table(X)
    codes = _codes(labels, table)
    rows, sizes = np.arange(len(codes)), np.bincount(codes)
    means = sparse.csr_array((1 / sizes[codes], (codes, rows))) @ table
    means = means.toarray() if sparse.issparse(means) else means
    radii = np.bincount(codes, np.sqrt(squared_distances(table, means)[rows, codes])) / sizes
    gaps = cdist(means, means) + np.diag(np.full(len(means), np.inf))
    ratios = np.divide(radii + radii[:, None], gaps, out=np.full_like(gaps, np.inf), where=gaps > 0)
    return float(ratios.max(axis=1).mean())


def silhouette(
    X: Table,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    sample_size: int = 2000,
    random_state: int = 0,
) -> float:
    """The mean silhouette, from -1 to 1, of at most `sample_size` rows. More is better."""
    from sklearn.metrics import silhouette_score

    table = as_table(X)
    codes = _codes(labels, table)
    index = np.random.default_rng(random_state).permutation(len(codes))[:sample_size]
    if len(np.unique(codes[index])) in (1, len(index)):
        return 0.0  # No sampled row has both a companion and a rival.
    return float(silhouette_score(table[index], codes[index], metric=metric))


def _memberships(given: ArrayLike) -> NDArray[Any]:
    u = np.asarray(given, float)
    if u.ndim != 2 or not u.size or not np.allclose(u.sum(axis=1), 1, atol=1e-3) or u.min() < 0:
        raise InputError(
            f"memberships of shape {u.shape} should be (n, clusters), each row summing to 1; "
            "for an image, pass result.memberships[:, result.labels > 0].T"
        )
    return u


def _codes(labels: ArrayLike, table: Table) -> NDArray[np.intp]:
    names, codes = np.unique(np.asarray(labels), return_inverse=True)
    if codes.shape != table.shape[:1] or len(names) < 2:
        raise InputError(f"give a label for each of {table.shape[0]} rows, in 2 clusters or more")
    return codes
