"""A coarse-to-fine hierarchy of regions, by fuzzy equivalence on the graph of superpixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from segfcm.errors import InputError
from segfcm.fcm.hierarchy import FuzzyEquivalence


@dataclass(frozen=True, eq=False)
class RegionHierarchy:
    """Nested, connected regions."""

    pieces: NDArray[np.intp]
    """The superpixels, from 1; 0 is outside."""
    equivalence: FuzzyEquivalence

    def regions(self, count: int) -> NDArray[np.int32]:
        """A map of at most `count` regions, from 1. Parts that do not touch are never joined."""
        level = max(self.equivalence.level_for(count), np.finfo(float).tiny)
        return np.insert(self.equivalence.cut(level) + 1, 0, 0)[self.pieces]


def region_hierarchy(
    features: ArrayLike, superpixels: ArrayLike, *, channel_axis: int | None = None
) -> RegionHierarchy:
    """Join `superpixels`, a 2-D or 3-D map in which 0 is outside, by their mean `features`.

    >>> region_hierarchy([[0, 1, 8, 9]], [[1, 2, 3, 4]]).regions(2).tolist()
    [[1, 1, 2, 2]]
    """
    values, given = np.asarray(features), np.asarray(superpixels)
    values = values[None] if channel_axis is None else np.moveaxis(values, channel_axis, 0)
    if values.shape[1:] != given.shape or not (inside := given > 0).any():
        raise InputError(
            f"features of shape {np.shape(features)} need superpixels above 0 on the same grid, "
            f"not {given.shape}; check channel_axis"
        )
    pieces = np.zeros(given.shape, np.intp)
    _, codes, areas = np.unique(given[inside], return_inverse=True, return_counts=True)
    pieces[inside] = codes + 1
    means = np.array([np.bincount(codes, channel[inside]) for channel in values]) / areas
    if not np.isfinite(means).all():
        raise InputError("the features hold NaN or infinity; set the superpixels to 0 there")

    def equivalence(links: NDArray[np.intp], costs: NDArray[np.float64]) -> FuzzyEquivalence:
        similarities = 1 / (1 + costs / (costs.sum() / max(len(costs), 1) or 1))
        graph = sparse.coo_array((similarities, tuple(links.T)), (len(areas), len(areas)))
        return FuzzyEquivalence.of_relation(graph)

    links = _touching(pieces, len(areas) + 1)
    contrasts = np.linalg.norm(means[:, links[:, 0]] - means[:, links[:, 1]], axis=0)
    tree = equivalence(links, contrasts).links
    return RegionHierarchy(pieces, equivalence(tree, _merging_costs(tree, means, areas)))


def _touching(pieces: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    keys = []
    for axis in range(pieces.ndim):
        along = np.moveaxis(pieces, axis, 0)
        border = along[1:] != along[:-1]
        a, b = along[1:][border], along[:-1][border]
        keys.append(np.minimum(a, b) * size + np.maximum(a, b))
    pairs = np.column_stack(np.divmod(np.unique(np.concatenate(keys)), size))
    return pairs[pairs[:, 0] > 0] - 1


def _merging_costs(
    tree: NDArray[np.intp], means: NDArray[np.float64], areas: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The squared error that each link adds as it joins two parts, taken strongest first.

    By contrast alone, the coarse levels would be one region and a few specks.
    """
    parts, costs = DisjointSet(range(len(areas))), []
    sums, sizes = (means * areas).T.copy(), areas.astype(float)
    for first, second in tree.tolist():
        a, b = parts[first], parts[second]
        contrast = np.square(sums[a] / sizes[a] - sums[b] / sizes[b]).sum()
        costs.append(contrast / (1 / sizes[a] + 1 / sizes[b]))
        parts.merge(a, b)
        sums[parts[a]], sizes[parts[a]] = sums[a] + sums[b], sizes[a] + sizes[b]
    return np.array(costs)
