"""Smoothing and a Markov random field on a graph of regions. Neither crosses a real border."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.cpu import mrf_iterations
from segfcm.ndimage.types import Doubles, Floats, Index
from segfcm.refine.merging import Tree

_ITERATIONS = 6
_STEEPNESS = 3.0
_SPOT_RATIO = 70.0  # A spot's squared colour difference, over the usual one in its surroundings.
_LEAST_SPREAD = 10.0  # Added to the usual one, in squared Lab units.


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """Superpixels, their borders and the tree in which they merge."""

    areas: Doubles
    colours: Doubles
    """Shape (3, superpixels), in Lab units."""
    pairs: Index
    """Shape (borders, 2)."""
    lengths: Doubles
    tree: Tree
    strength: float
    """The cost above which a merge crosses a real border, one between two objects."""

    def realness(self, regions: int) -> Doubles:
        """For each merge, from 0 to 1, how surely it crosses a real border.

        The threshold is lowered as far as it takes to leave `regions` regions.
        """
        levels = self.tree.levels
        last = levels[max(len(self.areas) - regions, 0) :]
        threshold = min(np.log(max(self.strength, 1e-30)), last.min(initial=np.inf))
        return 1 / (1 + np.exp(np.minimum(_STEEPNESS * (threshold - levels), 30)))

    def zones(self, regions: int, sure: float = 0.5) -> Index:
        """Group the superpixels that no real border separates. A group is named by one member."""
        zones = np.arange(len(self.areas))
        keeper, taken = self.tree.merges[self.realness(regions) < sure].T
        zones[taken] = keeper
        while (zones != zones[zones]).any():
            zones = zones[zones]
        return zones

    @cached_property
    def spots(self) -> Doubles:
        """For each superpixel, from 0 to 1, how surely it is a spot on an even ground.

        Small objects merge early, so smoothing would erase them. They differ from texture in that
        their colour lies far outside the usual spread of the colours around them.
        """
        zones = np.unique(self.zones(1, sure=0.9), return_inverse=True)[1]
        gaps = np.square([row - _medians(row, zones) for row in self.colours]).sum(axis=0)
        ratios = gaps / (_medians(gaps, zones) + _LEAST_SPREAD)
        return 1 - 1 / (1 + (ratios / _SPOT_RATIO) ** 6)

    def smooth(self, features: Floats, regions: int) -> Floats:
        """Scale the step in `features`, (n, superpixels), across each merge by its realness.

        This is the shrinkage of Haar wavelets on the tree. Spots keep their features, and have no
        weight in the means of their neighbours.
        """
        merges, means = self.tree.merges, np.array(features.T, float, order="C")
        weights, steps = (
            self.areas * (1 + 1e-6 - self.spots),
            np.empty((len(merges), len(features))),
        )
        _shrink(merges, self.realness(regions), weights, np.empty(len(merges)), steps, means)
        return np.ascontiguousarray(means.T + self.spots * (features - means.T), np.float32)

    def mean_field(self, memberships: Floats, strength: float) -> Floats:
        """Pull `memberships`, (clusters, superpixels), toward neighbours in the same object.

        `strength` is the log-odds that unanimous neighbours add. Memberships of 0 stay 0.
        """
        count, (here, there) = len(self.areas), np.hstack([self.pairs.T, self.pairs.T[::-1]])
        real = np.append(self.realness(len(memberships)), 1)[self.tree.removed]
        bonds = np.tile(self.lengths * (1 - real) * (1 - np.ptp(self.spots[self.pairs], axis=1)), 2)
        bonds *= strength / np.bincount(here, np.tile(self.lengths, 2), count)[here]

        def votes(beliefs: Floats) -> Floats:
            sums = [np.bincount(here, bonds * row[there], count) for row in beliefs[:, 0, 0]]
            return np.array(sums, np.float32)[:, None, None]

        # Without damping, two neighbours would swap clusters for ever.
        evidence = np.ascontiguousarray(memberships[:, None, None], np.float32)
        return mrf_iterations(evidence, _ITERATIONS, votes=votes, damped=True)[:, 0, 0]


def _medians(values: Doubles, groups: Index) -> Doubles:
    """For each value, the lower median of its group."""
    sizes = np.bincount(groups)
    return values[np.lexsort((values, groups))][sizes.cumsum() - sizes // 2 - 1][groups]


@kernel
def _shrink(
    merges: Index,
    realness: Doubles,
    weights: Doubles,
    shares: Doubles,
    steps: NDArray[np.float64],
    means: NDArray[np.float64],
) -> None:
    """Make the merges, noting the step across each; then undo them with shortened steps."""
    for step in range(len(merges)):
        a, b = merges[step, 0], merges[step, 1]
        weights[a] += weights[b]
        shares[step] = weights[b] / weights[a]
        for f in range(means.shape[1]):
            steps[step, f] = means[b, f] - means[a, f]
            means[a, f] += shares[step] * steps[step, f]
    for step in range(len(merges) - 1, -1, -1):
        a, b = merges[step, 0], merges[step, 1]
        for f in range(means.shape[1]):
            means[a, f] -= shares[step] * realness[step] * steps[step, f]
            means[b, f] = means[a, f] + realness[step] * steps[step, f]
