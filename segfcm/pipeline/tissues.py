"""What is known of the brain's tissues: their order in each contrast, and where CSF lies."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.image import Image

_CSF, _GREY, _WHITE = "CSF", "grey matter", "white matter"
_ASCENDING = {"T1": (_CSF, _GREY, _WHITE), "T2": (_WHITE, _GREY, _CSF), "CT": (_CSF, _WHITE, _GREY)}
_HOUNSFIELD = ((-10, 22), (20, 37), (30, 52))


def brain_contrast(image: Image, settings: Settings) -> str | None:
    """ "T1", "T2" or "CT", if the user or the header says so of a brain."""
    if not settings.for_brain:
        return None
    return settings.contrast.upper() if settings.contrast else image.acquisition.contrast


def tissue_names(contrast: str | None, centers: NDArray[np.float64]) -> tuple[str, ...] | None:
    """One name a cluster, or None if the clusters need not be the three tissues."""
    if contrast == "CT" and len(centers) >= 3:
        levels = zip(centers[:3, 0], _HOUNSFIELD, strict=True)
        dense = (centers[3:, 0] > _HOUNSFIELD[-1][1]).all()
        if dense and all(low <= level <= high for level, (low, high) in levels):
            return _ASCENDING["CT"] + ("hyperdense",) * (len(centers) - 3)
        return None
    return _ASCENDING[contrast] if contrast and len(centers) == 3 else None


def csf_anchor(levels: NDArray[np.float64], values: NDArray[np.float64]) -> dict[int, float]:
    """Where to hold CSF in an MR whose three fitted `levels` do not include it; else nothing.

    A tight mask or a young brain leaves so little CSF that its cluster goes to the voxels between
    grey and white matter. CSF is on the side to which `values` reach further past the levels:
    under half as bright as white matter in a T1, and about twice as bright in a T2.
    """
    (low, high), darkest, brightest = np.quantile(values, [0.001, 0.999]), min(levels), max(levels)
    if darkest * brightest > low * high:
        level = max(0.4 * brightest, low)
        return {1: level} if darkest > max(0.47 * brightest, level) else {}
    level = min(2 * darkest, high)
    return {3: level} if brightest < min(1.6 * darkest, level) else {}
