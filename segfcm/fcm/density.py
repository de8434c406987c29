"""How crowded the surroundings of each sample are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Samples
from segfcm.ndimage.types import Floats

_PROBES, _NEIGHBOURS = 512, 8


def neighbourhoods(samples: Samples, rng: np.random.Generator) -> tuple[Floats, float]:
    """Each sample's squared distance to its near neighbours, and a small floor to add to it.

    The floor keeps the density finite where samples are equal.
    Neighbours are sought among a few probes that are drawn by weight, so the cost is linear.
    """
    places = (np.arange(_PROBES) + rng.random()) / _PROBES
    probes = samples.shares.cumsum().searchsorted(places * (1 - 1e-9))
    parts = np.split(probes, 8)  # In parts, since probes of sparse samples are stored densely.
    distances = np.concatenate([samples.distances(samples.points(part)) for part in parts])
    among = distances[::4, probes]
    typical = float(np.median(among[among > 0])) if among.any() else 1.0
    # In a small table each sample is drawn several times, so the rank must pass its copies.
    rank = min(max(_NEIGHBOURS, 4 * _PROBES // len(samples)), _PROBES // 8)
    return np.partition(distances.T.copy(), rank, axis=1)[:, rank], 0.05**2 * typical


def weighted_median(values: NDArray[Any], weights: NDArray[Any]) -> float:
    """The value with half of the weight at or below it."""
    order = values.argsort()
    total = weights[order].cumsum()
    return float(values[order[total.searchsorted(total[-1] / 2)]])
