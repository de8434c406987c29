"""Merging the regions of a graph, the most alike neighbours first."""

from typing import NamedTuple

import numpy as np

from segfcm.jit import kernel, scalar
from segfcm.kernels.formulas import ZERO, f32
from segfcm.ndimage.types import Doubles, Floats, Index

_DEAD, _BARRED = 2e30, 1e30


class Tree(NamedTuple):
    """The order in which regions merge."""

    merges: Index
    """Shape (merges, 2): the first region takes in the second."""
    levels: Doubles
    """The log of each merge's cost, or of an earlier one's if that was higher."""
    removed: Index
    """For each border, the merge that removed it; `len(merges)` if none did."""


def merge_regions(
    areas: Doubles,
    histograms: Floats,
    pairs: Index,
    lengths: Doubles,
    contrasts: Doubles,
    features: Floats,
    seeds: Index,
) -> Tree:
    """Merge neighbours until none is left. Regions with different `seeds` above 0 stay apart.

    `histograms` and `features` have a row a region, and `pairs` a row a border.
    """
    regions, borders = len(areas), len(pairs)
    merges, levels = np.empty((regions, 2), np.intp), np.empty(regions)
    removed = np.full(borders, regions)
    if not borders:
        return Tree(merges[:0], levels[:0], removed)
    # Border e has the ends 2 e and 2 e + 1. The ends at each region form a linked list.
    ends, following, first = pairs.flatten(), np.empty(2 * borders, np.intp), np.full(regions, -1)
    state = (
        areas.copy(),
        np.hstack([histograms, features], dtype=f32),
        histograms.shape[1],
        lengths.copy(),
        contrasts * lengths,
        seeds.copy(),
    )
    costs, winners = np.full(borders, _DEAD), np.tile(np.arange(borders), 2)
    lists = (ends, following, first, np.full(regions, -1), np.arange(borders))
    count = _merge(*state, *lists, costs, winners, merges, levels, removed)
    return Tree(merges[:count], np.maximum.accumulate(levels[:count]), np.minimum(removed, count))


@scalar
def _difference(rows: Floats, bins: int, a: int, b: int) -> f32:
    """Chi-squared between the histograms, plus the squared distance between the features."""
    total, left, right = ZERO, rows[a], rows[b]
    for f in range(bins):
        total += (left[f] - right[f]) ** 2 / (left[f] + right[f] + f32(1e-3))
    left, right = left[bins:], right[bins:]
    for f in range(len(left)):
        total += (left[f] - right[f]) ** 2
    return total


@scalar
def _log_cost(difference: f32, left: float, right: float, length: float) -> float:
    """Nearly Ward's cost, lowered where the border is long for the smaller region's size."""
    size = left * right / (left + right)
    ward = np.log(2.6 * (difference + 0.02)) + 0.9 * np.log(size) + 0.1 * np.log(left + right)
    return ward - 0.5 * np.log(length / np.sqrt(size))


@scalar
def _set_cost(costs: Doubles, winners: Index, border: int, cost: float) -> None:
    """`winners` is a tournament tree over the borders, so `winners[1]` is the cheapest."""
    costs[border] = cost
    node = (border + len(costs)) // 2
    while node:
        left, right = winners[2 * node], winners[2 * node + 1]
        winners[node] = left if costs[left] <= costs[right] else right
        node //= 2


@kernel
def _merge(
    areas: Doubles,
    rows: Floats,
    bins: int,
    lengths: Doubles,
    contrasts: Doubles,
    seeds: Index,
    ends: Index,
    following: Index,
    first: Index,
    border_to: Index,
    heir: Index,
    costs: Doubles,
    winners: Index,
    merges: Index,
    levels: Doubles,
    removed: Index,
) -> int:
    for end in range(len(ends)):
        following[end], first[ends[end]] = first[ends[end]], end
    count, priced, a = 0, 0, 0
    while True:
        # Compute the costs of the borders of `a`: first of every region, then of each merged one.
        end = first[a]
        while end >= 0:
            b, border = ends[end ^ 1], end // 2
            cost = _log_cost(_difference(rows, bins, a, b), areas[a], areas[b], lengths[border]) + (
                contrasts[border] / lengths[border]
            )
            barred = seeds[a] > 0 and seeds[b] > 0 and seeds[a] != seeds[b]
            _set_cost(costs, winners, border, _BARRED if barred else cost)
            border_to[b], end = -1, following[end]
        priced += 1
        if priced < len(areas):
            a = priced
            continue

        border = winners[1]
        if costs[border] >= _BARRED:
            break
        a, b = ends[2 * border], ends[2 * border + 1]
        merges[count, 0], merges[count, 1] = a, b
        levels[count], removed[border] = costs[border], count
        _set_cost(costs, winners, border, _DEAD)
        count += 1
        areas[a] += areas[b]
        seeds[a], share = max(seeds[a], seeds[b]), f32(areas[b] / areas[a])
        for f in range(rows.shape[1]):
            rows[a, f] += share * (rows[b, f] - rows[a, f])
        joined = -1
        for end in (first[a], first[b]):
            while end >= 0:
                after, border, other = following[end], end // 2, ends[end ^ 1]
                if costs[border] < _DEAD and border_to[other] < 0:
                    border_to[other], ends[end], following[end], joined = border, a, joined, end
                elif costs[border] < _DEAD:  # Both regions touched this neighbour.
                    kept = heir[border] = border_to[other]
                    lengths[kept] += lengths[border]
                    contrasts[kept] += contrasts[border]
                    _set_cost(costs, winners, border, _DEAD)
                end = after
        first[a] = joined

    for border in range(len(heir)):
        last = border
        while heir[last] != last:
            last = heir[last]
        removed[border] = removed[last]
    return count
