"""Slow, obvious versions of the kernels and of each method's published equations.

Images are (feature, z, y, x) and memberships (cluster, z, y, x), in float64.
"""

from itertools import product

import numpy as np


def distances(x, centers):
    return np.array([sum((row - v) ** 2 for row, v in zip(x, c, strict=True)) for c in centers])


def memberships(cost, m):
    inverse = (cost + 1e-30) ** (-1 / (m - 1))
    return inverse / inverse.sum(axis=0)


def centers(x, u, m, weights=1):
    pull = (u**m * weights).reshape(len(u), -1)
    return pull @ x.reshape(len(x), -1).T / pull.sum(axis=1, keepdims=True)


def voxels(mask):
    return [tuple(at) for at in np.argwhere(mask)]


def moved(at, offset, mask):
    """The voxel at an offset, or None if it is outside the mask."""
    to = tuple(int(a + b) for a, b in zip(at, offset, strict=True))
    return to if all(0 <= a < n for a, n in zip(to, mask.shape, strict=True)) and mask[to] else None


def around(at, mask):
    """Each of the 8 or 26 neighbours inside the mask, with its distance."""
    for offset in product((-1, 0, 1), repeat=3):
        if any(offset) and (to := moved(at, offset, mask)):
            yield to, np.linalg.norm(offset)


def over_neighbours(maps, mask, weight=lambda distance: 1, mean=False):
    out = np.zeros(maps.shape)
    for at in voxels(mask):
        found = list(around(at, mask))
        total = sum(weight(distance) * maps[:, *to] for to, distance in found)
        out[:, *at] = total / sum(weight(distance) for _, distance in found) if mean else total
    return out


def median(x, mask):
    out, reach = np.zeros(x.shape), [(-1, 0, 1) if n > 1 else (0,) for n in mask.shape]
    for at in voxels(mask):
        window = [x[:, *(moved(at, offset, mask) or at)] for offset in product(*reach)]
        out[:, *at] = np.median(window, axis=0)
    return out


def bell(squared, reach):
    return max(1 - squared * reach, 0) ** 4


def weighted_mean(volume, mask, offsets, weight):
    out = np.zeros(volume.shape)
    for at in voxels(mask):
        others = [to for offset in [*offsets, *-offsets] if (to := moved(at, offset, mask))]
        weights = [1, *(weight(at, to) for to in others)]
        out[at] = np.average([volume[each] for each in [at, *others]], weights=weights)
    return out


def non_local_means(volume, mask, offsets, patch, variance, reach):
    def weight(at, to):
        costs = [(volume[at] - volume[to]) ** 2] * 2
        for tap in product((-1, 0, 1), repeat=3):
            a, b = moved(at, tap * patch, mask), moved(to, tap * patch, mask)
            costs.append((volume[a] - volume[b]) ** 2 if a and b else variance)
        return bell(max(np.mean(costs) - variance, 0), reach)

    return weighted_mean(volume, mask, offsets, weight)


def guided_mean(volume, guide, mask, offsets, reach):
    return weighted_mean(
        volume, mask, offsets, lambda a, b: bell((guide[a] - guide[b]) ** 2, reach)
    )


def mean_field(evidence, coupling, floor, sweeps):
    beliefs, mask = evidence.astype(float), evidence.any(axis=0)
    for colour in [0, 1] * sweeps:
        before = beliefs.copy()
        for at in voxels(mask):
            if (at[0] + at[1]) % 2 == colour:
                votes = sum(
                    coupling[axis] * before[:, *to]
                    for axis, side in product(range(3), (-1, 1))
                    if (to := moved(at, side * np.eye(3)[axis], mask))
                )
                odds = (evidence[:, *at] + floor * (evidence[:, *at] > 0)) * np.exp(votes)
                beliefs[:, *at] = odds / odds.sum()
    return beliefs


def reconstruct(x, mask):
    """Opening, then closing, by reconstruction."""

    def extreme(values, pick):
        out = values.copy()
        for at in voxels(mask):
            out[at] = pick([values[at], *(values[to] for to, _ in around(at, mask))])
        return out

    def opened(values):
        marker = extreme(values, min)
        while (marker != (grown := np.minimum(extreme(marker, max), values)))[mask].any():
            marker = grown
        return marker

    return np.array([-opened(-opened(row)) * mask for row in x])


def method_step(name, x, mask, v, u, m, strength):
    """One iteration from centres `v` and memberships `u`: the new memberships and centres."""
    d, pulled_to = distances(x, v), x
    if name in ("fcm-s", "fcm-s1", "fcm-s2", "enfcm"):
        guide = median(x, mask) if name == "fcm-s2" else over_neighbours(x, mask, mean=True)
        pulled_to = (x + strength * guide) / (1 + strength)
        if name == "enfcm":
            cost = distances(pulled_to, v)
        elif name == "fcm-s":
            cost = d + strength * over_neighbours(d, mask, mean=True)
        else:
            cost = d + strength * distances(guide, v)
        u = memberships(cost, m)
    elif name == "frfcm":
        pulled_to = reconstruct(x, mask)
        u = memberships(distances(pulled_to, v), m)
    elif name == "flicm":
        u = memberships(d + over_neighbours((1 - u) ** m * d, mask, lambda r: 1 / (1 + r)), m)
    elif name == "sfcm":
        u = memberships(d, m) * mask
        u = u * (u + over_neighbours(u, mask))
        u /= np.where(mask, u.sum(axis=0), 1)
    elif name == "rfcm":
        for colour in (0, 1):
            rivals = over_neighbours((u**m).sum(axis=0) - u**m, mask, lambda r: r == 1)
            turn = np.indices(mask.shape).sum(axis=0) % 2 == colour
            u = np.where(turn, memberships(d + strength * rivals, m), u)
    return u * mask, centers(pulled_to, u * mask, m)
