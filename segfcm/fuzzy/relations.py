"""Fuzzy similarity between the rows of a table: 1 for alike, 0 for unrelated."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from segfcm.errors import InputError, SettingsError
from segfcm.fcm.table import Table, as_table

Row = Callable[[int], NDArray[np.float64]]
"""The similarity of one row to every row."""

MEASURES = ("cosine", "max-min", "correlation")


def similarity(X: Table, measure: str = "cosine") -> NDArray[np.float64]:
    """The fuzzy similarity of every two rows of a table.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
    measure : {"cosine", "max-min", "correlation"}
        "max-min" is `sum min / sum max`. The others run from -1 to 1 where values can be negative,
        and are then mapped to `(1 + s) / 2`, which keeps their order.

    Returns
    -------
    similarity : ndarray of shape (n_samples, n_samples)
        From 0 for unrelated to 1 for alike.

    Examples
    --------
    >>> similarity([[1, 0], [1, 1]], "max-min").tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """
    table = as_table(X)
    row, count = similarity_rows(table, measure), table.shape[0]
    matrix = np.fromiter(map(row, range(count)), (float, count), count)
    np.fill_diagonal(matrix, 1)
    return matrix


def similarity_rows(table: Table, measure: str) -> Row:
    """A function that gives one row of `similarity` at a time, so that the matrix is not stored."""
    if measure not in MEASURES:
        raise SettingsError(f"measure cannot be {measure!r}: it should be {' or '.join(MEASURES)}")
    signed = table.min() < 0
    if measure == "max-min":
        if signed:
            raise InputError("max-min similarity needs values of 0 or more; use MinMaxScaler first")
        overlap, sums = _paired(table, np.minimum), table.sum(axis=1)

        def max_min(i: int) -> NDArray[np.float64]:
            union = sums + sums[i] - (shared := overlap(i))
            return np.divide(shared, union, out=np.ones(len(sums)), where=union > 0).round(12)

        return max_min

    if measure == "correlation" and not sparse.issparse(table):
        table = table - table.mean(axis=1, keepdims=True)
    # Centring would fill a sparse table, so its means are taken out of the products instead.
    offsets = table.sum(axis=1) / table.shape[1] ** 0.5 * (measure == "correlation")
    squares = (table * table).sum(axis=1) - offsets**2
    gains = np.divide(1, np.sqrt(np.abs(squares)), out=np.zeros(len(squares)), where=squares > 0)
    products = _paired(table, np.multiply)

    def cosine(i: int) -> NDArray[np.float64]:
        values = ((products(i) - offsets * offsets[i]) * gains * gains[i]).clip(-1, 1)
        # Rounding gives copies of a row a similarity of exactly 1.
        return ((1 + values) / 2 if signed or measure == "correlation" else values).round(12)

    return cosine


def _paired(table: Table, combine: Any) -> Row:
    """`i -> sum over features of combine(table, table[i])`, for a `combine` that 0 annuls."""
    if not sparse.issparse(table):
        columns = np.ascontiguousarray(table.T)
        if combine is np.multiply:
            return lambda i: table[i] @ columns
        return lambda i: combine(columns, table[i, :, None]).sum(axis=0)
    by_feature = table.T.tocsr()

    def row(i: int) -> NDArray[np.float64]:
        own = slice(*table.indptr[i : i + 2])
        shared = by_feature[table.indices[own]]
        terms = combine(shared.data, np.repeat(table.data[own], np.diff(shared.indptr)))
        return np.asarray(np.bincount(shared.indices, terms, table.shape[0]), float)

    return row
