"""How much neighbours count. It follows the noise, so a clean image is left alone."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings

_HARMLESS = 0.1  # Noise below a tenth of a gap mislabels one voxel in a million.


def of_method(settings: Settings) -> float:
    """The weight for a published method: `a`, or RFCM's `b` over the least squared gap."""
    if settings.spatial_strength is not None:
        return settings.spatial_strength
    return 0.1 if settings.method == "rfcm" else 4.0


def least_gap(centers: NDArray[np.float64]) -> float:
    """The distance between the two nearest centres."""
    first, second = np.triu_indices(len(centers), 1)
    return float(np.linalg.norm(centers[first] - centers[second], axis=1).min())


def confusion(noise: NDArray[np.float64], centers: NDArray[np.float64]) -> float:
    """The noise along the line between two centres, over their distance; for the worst pair."""
    first, second = np.triu_indices(len(centers), 1)
    squared = (centers[first] - centers[second]) ** 2
    return float((np.sqrt(squared @ noise**2) / np.maximum(squared.sum(axis=1), 1e-30)).max())


def spatial(noise: NDArray[np.float64], centers: NDArray[np.float64]) -> float:
    """The weight of the neighbours' mean against the voxel's own value."""
    return float(np.clip(15 * (confusion(noise, centers) - _HARMLESS), 0, 8))


def mrf(noise: NDArray[np.float64], centers: NDArray[np.float64]) -> float:
    """Near a border, FCM's log-odds are a Gaussian's times the squared confusion; so is this."""
    return float(np.clip(55 * (confusion(noise, centers) ** 2 - (_HARMLESS / 2) ** 2), 0, 6))
