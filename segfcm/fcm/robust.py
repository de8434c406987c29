"""Weights that keep outliers from moving any centre."""

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.density import neighbourhoods, weighted_median
from segfcm.fcm.samples import Samples
from segfcm.ndimage.types import Floats

_LONELY = 2.5**2  # A sample is suspect if its neighbours are 2.5 times as far as usual.
_DEVIATIONS = 10  # Median absolute deviations in a reach: 4.6 sigma for one Gaussian feature.


def without_loners(samples: Samples, rng: np.random.Generator) -> Samples:
    """Lower the weight of isolated samples. It needs no centres, so it protects the seeding."""
    radii, floor = neighbourhoods(samples, rng)
    usual = _LONELY * max(weighted_median(radii, samples.shares), floor)
    return samples.weighted(samples.amounts * (usual / np.maximum(radii, usual, dtype=float)) ** 3)


def cluster_reach(samples: Samples, distances: Floats) -> NDArray[np.float64]:
    """How far each cluster extends, from the squared `distances`, (clusters, n), of its members."""
    labels, lengths = distances.argmin(axis=0), np.sqrt(distances.min(axis=0))
    reach = np.full(len(distances), 0.02 * samples.spread + 1e-12)
    for k in np.unique(labels):
        own, shares = lengths[labels == k], samples.shares[labels == k]
        middle = weighted_median(own, shares)
        deviation = max(weighted_median(np.abs(own - middle), shares), 0.05 * middle)
        reach[k] = max(reach[k], middle + _DEVIATIONS * deviation)
    return reach


def outlier_scores(distances: Floats, reach: NDArray[np.float64]) -> Floats:
    """The least distance to a centre, in units of that cluster's reach. Outliers score above 1."""
    return np.sqrt((distances / np.square(reach, dtype=np.float32)[:, None]).min(axis=0))


def without_outliers(samples: Samples, distances: Floats, reach: NDArray[np.float64]) -> Samples:
    """Weights that stay near 1 within a cluster and fall smoothly to 0 at its reach."""
    inside = np.square(np.square(np.minimum(outlier_scores(distances, reach), 1)))
    return samples.weighted(samples.amounts * np.square(1 - inside))
