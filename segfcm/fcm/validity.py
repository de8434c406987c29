"""Validity indices: how well a partition fits the rows of a table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.special import entr

from segfcm.errors import InputError
from segfcm.fcm.table import Table, as_table, squared_distances


def partition_coefficient(memberships: ArrayLike) -> float:
    """The mean over rows of the summed squared memberships. It favours 2 clusters.

    Parameters
    ----------
    memberships : array_like of shape (n_samples, n_clusters)
        As `predict_proba` gives them.

    Returns
    -------
    index : float
        From 1 / n_clusters to 1; more is crisper.

    References
    ----------
    .. [1] Bezdek (1981). Pattern Recognition with Fuzzy Objective Function Algorithms.

    Examples
    --------
    >>> partition_coefficient([[1, 0], [0.5, 0.5]])
    0.75
    """
    u = _memberships(memberships)
    return float(np.square(u).sum(dtype=float) / len(u))


def partition_entropy(memberships: ArrayLike) -> float:
    """The mean over rows of the entropy of the memberships. It favours 2 clusters.

    Parameters
    ----------
    memberships : array_like of shape (n_samples, n_clusters)
        As `predict_proba` gives them.

    Returns
    -------
    nats : float
        From 0 to ln(n_clusters); less is crisper.

    References
    ----------
    .. [1] Bezdek (1981). Pattern Recognition with Fuzzy Objective Function Algorithms.

    Examples
    --------
    >>> round(partition_entropy([[0.5, 0.5]]), 3)
    0.693
    """
    u = _memberships(memberships)
    return float(entr(u).sum(dtype=float) / len(u))


def xie_beni(X: Table, memberships: ArrayLike, centers: ArrayLike, m: float = 2) -> float:
    """The mean objective over the least squared distance between two centres.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
    memberships : array_like of shape (n_samples, n_clusters)
        As `predict_proba` gives them.
    centers : array_like of shape (n_clusters, n_features)
    m : float
        The fuzziness of the fit.

    Returns
    -------
    index : float
        Less is better. Infinite if two centres coincide.

    References
    ----------
    .. [1] Xie and Beni (1991). A validity measure for fuzzy clustering. IEEE TPAMI 13(8).

    Examples
    --------
    >>> round(xie_beni([[-1], [11]], [[1, 0], [0, 1]], [[0], [10]]), 3)
    0.01
    """
    table, u, points = as_table(X), _memberships(memberships), np.asarray(centers, float)
    if len(u) != table.shape[0] or points.shape != (u.shape[1], table.shape[1]) or len(points) < 2:
        raise InputError(
            f"X {table.shape}, memberships {u.shape} and centers {points.shape} should be "
            "(n, features), (n, clusters) and (clusters, features), with 2 clusters or more"
        )
    gap = pdist(points, "sqeuclidean").min()
    return float((u**m * squared_distances(table, points)).sum() / len(u) / gap) if gap else np.inf


def davies_bouldin(X: Table, labels: ArrayLike) -> float:
    """The mean over clusters of the worst ratio of two radii to the distance between the two.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
    labels : array_like of shape (n_samples,)

    Returns
    -------
    index : float
        Less is better.

    References
    ----------
    .. [1] Davies and Bouldin (1979). A cluster separation measure. IEEE TPAMI 1(2).

    Examples
    --------
    >>> round(davies_bouldin([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.2
    """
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
    """The mean silhouette of a sample of the rows.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
    labels : array_like of shape (n_samples,)
    metric : str
        Any metric of scikit-learn's `pairwise_distances`.
    sample_size : int
        The most rows that are compared.
    random_state : int
        The seed that draws them.

    Returns
    -------
    index : float
        From -1 to 1; more is better.

    References
    ----------
    .. [1] Rousseeuw (1987). Silhouettes: a graphical aid to the interpretation and validation of
       cluster analysis. Journal of Computational and Applied Mathematics 20.

    Examples
    --------
    >>> round(silhouette([[0], [2], [10], [12]], [0, 0, 1, 1]), 1)
    0.8
    """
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
