"""Merging the regions of a graph, the most alike neighbours first."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel, scalar
from segfcm.kernels.formulas import ZERO, f32

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Index = NDArray[np.intp]

_DEAD, _BARRED = 2e30, 1e30
P = dict(size=0.9, length=0.5, eps=0.025, sum=0.1, off=0.8)


def merge_regions(
    areas: Doubles,
    histograms: Floats,
    features: Floats,
    pairs: Index,
    lengths: Doubles,
    contrasts: Doubles,
    seeds: Index,
) -> tuple[Index, Doubles, Index]:
    """Merge until no two regions touch, but for those with different `seeds` above 0.

    `histograms` and `features` have a row a region, and `pairs` a row a border. Return the
    merges, (merges, 2), in which the first region takes in the second; their ascending levels;
    and for each border the merge that removed it, or the number of merges if none did.
    """
    regions, borders = len(areas), len(pairs)
    merges, levels = np.empty((regions, 2), np.intp), np.empty(regions)
    removed = np.full(borders, regions)
    if not borders:
        return merges[:0], levels[:0], removed
    # Border e has the ends 2 e and 2 e + 1. The ends at each region form a linked list.
    ends, following, first = pairs.flatten(), np.empty(2 * borders, np.intp), np.full(regions, -1)
    state = (
        areas.copy(),
        np.hstack([histograms, features], dtype=f32),
        histograms.shape[1],
        lengths.copy(),
        contrasts * lengths,
        seeds.copy(),
        np.array(list(P.values())),
    )
    costs, winners = np.full(borders, _DEAD), np.tile(np.arange(borders), 2)
    lists = (ends, following, first, np.full(regions, -1), np.arange(borders))
    count = _merge(*state, *lists, costs, winners, merges, levels, removed)
    return merges[:count], np.maximum.accumulate(levels[:count]), np.minimum(removed, count)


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
    q: Doubles,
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
        # Price the borders of each region at first, and after that of the one that has grown.
        end = first[a]
        while end >= 0:
            b, border = ends[end ^ 1], end // 2
            size = areas[a] * areas[b] / (areas[a] + areas[b])
            cost = np.log(2.2 * _difference(rows, bins, a, b) + 2 * q[2]) + q[0] * np.log(size)
            cost += contrasts[border] / lengths[border] - q[1] * np.log(lengths[border] / size**0.5)
            cost += q[3] * np.log(areas[a] + areas[b])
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
