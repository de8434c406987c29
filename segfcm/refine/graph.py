"""Smoothing and a Markov random field on a graph of regions. Neither crosses a real border."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.refine.merging import Doubles, Floats, Index, merge_regions

_SWEEPS = 6
P = dict(tau=3.0, F=8.0)
_LEAST_VARIANCE = 25.0


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """Regions, their borders, and the tree in which they merge."""

    areas: Doubles
    pairs: Index
    """Shape (borders, 2)."""
    lengths: Doubles
    merges: Index
    """Shape (merges, 2): the first region takes in the second."""
    levels: Doubles
    """The log of each merge's cost, ascending."""
    separations: Doubles
    """For each merge, the squared colour difference over the variance within the two sides."""
    removed: Index
    """For each border, the merge that removed it; `len(merges)` if none did."""

    @classmethod
    def of(
        cls,
        areas: Doubles,
        histograms: Floats,
        moments: Doubles,
        pairs: Index,
        lengths: Doubles,
        contrasts: Doubles,
        *,
        features: Floats,
        seeds: Index,
    ) -> "RegionGraph":
        """Merge regions by their cues and `features`, (n, regions); different seeds stay apart."""
        merges, levels, removed = merge_regions(
            areas, histograms, features.T, pairs, lengths, contrasts, seeds
        )
        sides = np.empty((len(merges), 2, moments.shape[1]))
        _ascend(merges, areas.copy(), moments.copy(), sides, np.empty(len(merges)))
        means, squares = sides[..., :-1], sides[..., -1]
        variance = (squares - np.square(means).sum(axis=2)).sum(axis=1) + _LEAST_VARIANCE
        separations = np.square(means[:, 0] - means[:, 1]).sum(axis=1) / variance
        return cls(areas, pairs, lengths, merges, levels, separations, removed)

    def realness(self, strength: float, regions: int) -> Doubles:
        """For each merge, from 0 to 1, how surely it crosses a border between two things.

        It does if it costs more than `strength`, or if it is among those that leave fewer than
        `regions`, or if it joins two even, different colours, however small they are.
        """
        last = self.levels[max(len(self.areas) - regions, 0) :]
        threshold = min(np.log(max(strength, 1e-30)), last.min(initial=np.inf))
        costly = 1 / (1 + np.exp(np.minimum(P["tau"] * (threshold - self.levels), 30)))
        return np.maximum(costly, 1 - 1 / (1 + (self.separations / P["F"]) ** 4))

    def smooth(self, features: Floats, realness: Doubles) -> Floats:
        """Scale the step in `features`, (n, regions), across each merge by its `realness`.

        The mean over each merged region is kept, as in the shrinkage of Haar wavelets.
        """
        means, shares = np.array(features.T, float, order="C"), np.empty(len(self.merges))
        sides = np.empty((len(self.merges), 2, len(features)))
        _ascend(self.merges, self.areas.copy(), means, sides, shares)
        _descend(self.merges, (sides[:, 1] - sides[:, 0]) * realness[:, None], shares, means)
        return np.ascontiguousarray(means.T, np.float32)

    def mean_field(self, memberships: Floats, realness: Doubles, strength: float) -> Floats:
        """Pull `memberships`, (clusters, regions), toward those across borders that are not real.

        `strength` is the log-odds that unanimous neighbours add. Memberships of 0 stay 0.
        """
        count, (here, there) = len(self.areas), np.hstack([self.pairs.T, self.pairs.T[::-1]])
        lengths, open_ = np.tile(self.lengths, 2), 1 - np.append(realness, 1)[self.removed]
        coupling = strength * np.tile(open_, 2) * lengths / np.bincount(here, lengths, count)[here]
        beliefs = memberships.astype(float)
        for _ in range(_SWEEPS):
            votes = np.array([np.bincount(here, coupling * row[there], count) for row in beliefs])
            odds = memberships * np.exp(votes)
            # Half steps, or two neighbours would swap clusters for ever.
            beliefs = (beliefs + odds / odds.sum(axis=0)) / 2
        return beliefs.astype(np.float32)

    def zones(self, realness: Doubles) -> Index:
        """For each region, one that stands for all that it joins by merges that are not real."""
        zones = np.arange(len(self.areas))
        keeper, taken = self.merges[realness < 0.5].T
        zones[taken] = keeper
        while (zones != zones[zones]).any():
            zones = zones[zones]
        return zones


@kernel
def _ascend(
    merges: Index, areas: Doubles, means: Doubles, sides: NDArray[np.float64], shares: Doubles
) -> None:
    """Make the merges, noting the means of each one's two sides and the share of the second."""
    for step in range(len(merges)):
        a, b = merges[step, 0], merges[step, 1]
        areas[a] += areas[b]
        shares[step] = areas[b] / areas[a]
        for f in range(means.shape[1]):
            sides[step, 0, f], sides[step, 1, f] = means[a, f], means[b, f]
            means[a, f] += shares[step] * (means[b, f] - means[a, f])


@kernel
def _descend(merges: Index, steps: Doubles, shares: Doubles, means: Doubles) -> None:
    """Undo the merges, parting each one's sides by its row of `steps`."""
    for step in range(len(merges) - 1, -1, -1):
        a, b = merges[step, 0], merges[step, 1]
        for f in range(means.shape[1]):
            means[a, f] -= shares[step] * steps[step, f]
            means[b, f] = means[a, f] + steps[step, f]
