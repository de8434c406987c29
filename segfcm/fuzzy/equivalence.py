"""Clustering by fuzzy equivalence: the max-min transitive closure of a similarity, and its cuts.

The closure of two samples is the weakest link on the strongest path between them. That path lies
in the maximum spanning tree, so the tree alone holds every cut, in memory linear in the samples.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from segfcm.errors import InputError, SettingsError
from segfcm.fcm import validity
from segfcm.fcm.table import Table, as_table
from segfcm.fuzzy.relations import Row, similarity_rows


@dataclass(frozen=True, eq=False)
class FuzzyEquivalence:
    """A fuzzy equivalence relation on `size` samples. Build one by `of_table` or `of_relation`.

    References
    ----------
    .. [1] Zadeh (1971). Similarity relations and fuzzy orderings. Information Sciences 3(2).

    Examples
    --------
    >>> FuzzyEquivalence.of_table([[1, 0], [9, 1], [0, 1]]).cut(0.9).tolist()
    [0, 0, 1]
    """

    size: int
    links: NDArray[np.intp]
    """The spanning tree's pairs of samples, strongest first: shape (links, 2)."""
    strengths: NDArray[np.float64]
    """The similarity along each link."""

    @classmethod
    def of_table(cls, X: Table, measure: str = "cosine") -> Self:
        """Build the equivalence of the rows of a table.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
        measure : {"cosine", "max-min", "correlation"}
            As in `similarity`.

        Returns
        -------
        equivalence : FuzzyEquivalence
        """
        table = as_table(X)
        return cls._grown(table.shape[0], similarity_rows(table, measure))

    @classmethod
    def of_relation(cls, relation: Table) -> Self:
        """Build the equivalence from given similarities.

        Parameters
        ----------
        relation : array_like or sparse matrix of shape (n_samples, n_samples)
            Values from 0 to 1. Links that a sparse matrix lacks are 0.

        Returns
        -------
        equivalence : FuzzyEquivalence
        """
        matrix = as_table(relation)
        size = matrix.shape[0]
        if matrix.shape != (size, size) or matrix.min() < 0 or matrix.max() > 1 + 1e-6:
            raise InputError(
                f"a relation is square, with values from 0 to 1; this has shape {matrix.shape} "
                f"and values from {matrix.min():g} to {matrix.max():g}"
            )
        if not sparse.issparse(matrix):
            return cls._grown(size, lambda i: np.maximum(matrix[i], matrix[:, i]))
        tree = csgraph.minimum_spanning_tree(-matrix.maximum(matrix.T)).tocoo()
        return cls._sorted(size, np.column_stack([tree.row, tree.col]), -tree.data)

    @classmethod
    def _grown(cls, size: int, row: Row) -> Self:
        """Prim's algorithm, which needs one row of the similarity matrix at a time."""
        best, partner = np.full(size, -1.0), np.zeros(size, np.intp)
        outside, newest = np.ones(size, bool), 0
        for _ in range(size - 1):
            outside[newest] = False
            closer = ((values := row(newest)) > best) & outside
            best[closer], partner[closer] = values[closer], newest
            newest = int(np.where(outside, best, -1).argmax())
        return cls._sorted(size, np.column_stack([np.arange(size), partner])[1:], best[1:])

    @classmethod
    def _sorted(cls, size: int, links: NDArray[Any], strengths: NDArray[np.float64]) -> Self:
        order = np.argsort(-strengths, kind="stable")
        return cls(size, links[order].astype(np.intp), strengths[order])

    def cut(self, level: float) -> NDArray[np.int32]:
        """Make the lambda-cut, which joins the samples whose closure reaches a level.

        Parameters
        ----------
        level : float
            From 0 to 1.

        Returns
        -------
        labels : int32 array of shape (size,)
            Numbered from 0.
        """
        if not 0 <= level <= 1:
            raise SettingsError(f"level cannot be {level!r}: it should be from 0 to 1")
        if level == 0:
            return np.zeros(self.size, np.int32)
        kept = self.links[self.strengths >= level]
        graph = sparse.coo_array((np.ones(len(kept)), tuple(kept.T)), (self.size, self.size))
        return csgraph.connected_components(graph, directed=False)[1]

    def level_for(self, clusters: int) -> float:
        """Find the highest level whose cut has at most so many clusters.

        Parameters
        ----------
        clusters : int
            Tied links can make the cut have fewer.

        Returns
        -------
        level : float
        """
        if clusters < 1:
            raise SettingsError(f"clusters cannot be {clusters!r}: it should be 1 or more")
        joins = self.size - clusters
        if joins > len(self.strengths):
            return 0.0
        return min(float(self.strengths[joins - 1]), 1) if joins > 0 else 1.0

    def best_level(
        self, X: Table, index: str = "silhouette", *, max_clusters: int = 20, **options: Any
    ) -> float:
        """Find the level whose cut has the best validity index.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
        index : {"silhouette", "davies-bouldin"}
        max_clusters : int
            The most clusters that are tried.
        **options : dict
            For the index, such as `metric="cosine"` for the silhouette.

        Returns
        -------
        level : float
        """
        indices: dict[str, Any] = {
            "silhouette": (validity.silhouette, -1),
            "davies-bouldin": (validity.davies_bouldin, 1),
        }
        if index not in indices:
            raise SettingsError(f"index cannot be {index!r}: it should be {' or '.join(indices)}")
        (measure, sign), table = indices[index], as_table(X)
        levels = {self.level_for(count) for count in range(2, min(max_clusters + 1, self.size))}
        scores = {
            level: sign * measure(table, labels, **options)
            for level in sorted(levels)
            if (labels := self.cut(level)).any()
        }
        if not scores:
            raise InputError(f"no level gives 2 to {max_clusters} clusters; raise max_clusters")
        return min(scores, key=scores.__getitem__)

    def closure(self) -> NDArray[np.float64]:
        """Compute the max-min transitive closure itself.

        Returns
        -------
        closure : ndarray of shape (size, size)
        """
        matrix, group = np.eye(self.size), np.arange(self.size)
        for (a, b), strength in zip(self.links, self.strengths, strict=True):
            left, right = np.flatnonzero(group == group[a]), np.flatnonzero(group == group[b])
            matrix[np.ix_(left, right)] = matrix[np.ix_(right, left)] = strength
            group[right] = group[a]
        return matrix
