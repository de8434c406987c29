"""The subject of a scan: everything but the empty surround."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def foreground_mask(
    array: NDArray[Any],
    *,
    spacing: tuple[float, ...] | None = None,
    valid: NDArray[np.bool_] | None = None,
) -> NDArray[np.bool_]:
    """Drop the empty surround of a 2-D or 3-D scan."""
    usable = np.isfinite(array) if valid is None else np.isfinite(array) & valid
    if not usable.any():
        return usable
    low, high = np.percentile(array[usable], [1, 99])
    return ndimage.binary_fill_holes(usable & (array >= low + 0.1 * (high - low))) & usable
