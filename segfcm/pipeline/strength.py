"""How much neighbours count. It follows the noise, so a clean image is left alone."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.methods import METHODS

_HARMLESS = 0.1  # Noise below a tenth of a gap mislabels one voxel in a million.


def of_method(settings: Settings) -> float:
    """The spatial strength as given, or else the method's fixed default."""
    if settings.spatial_strength is not None:
        return settings.spatial_strength
    return METHODS[settings.method].strength or 0.0


def confusion(noise: NDArray[np.float64], centers: NDArray[np.float64]) -> float:
    """The noise along the line between two centres, over their distance; for the worst pair."""
    first, second = np.triu_indices(len(centers), 1)
    squared = (centers[first] - centers[second]) ** 2
    return float((np.sqrt(squared @ noise**2) / np.maximum(squared.sum(axis=1), 1e-30)).max())


def spatial(noise: NDArray[np.float64], centers: NDArray[np.float64]) -> float:
    """The weight of the neighbours' mean against the voxel's own value."""
    return float(np.clip(15 * (confusion(noise, centers) - _HARMLESS), 0, 8))


def mrf(noise: NDArray[np.float64], centers: NDArray[np.float64]) -> float:
    """The MRF's log-odds. Near a border FCM's own grow with the squared confusion, so these do."""
    return float(np.clip(55 * (confusion(noise, centers) ** 2 - (_HARMLESS / 2) ** 2), 0, 6))
