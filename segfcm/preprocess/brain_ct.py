"""Brain extraction for CT."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.errors import InputError


def brain_mask_ct(
    array: NDArray[Any],
    *,
    spacing: tuple[float, ...] | None = None,
    valid: NDArray[np.bool_] | None = None,
) -> NDArray[np.bool_]:
    """The brain and the fluid around it in a 2-D or 3-D scan."""
    tissue = (array > 0) & (array < 90)
    parts, count = ndimage.label(ndimage.minimum_filter(tissue, 5))
    if not count:
        raise InputError("no brain was found; give a mask with --mask FILE")
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    brain = ndimage.maximum_filter((sizes > 0.2 * sizes.max())[parts], 13)
    brain = ndimage.binary_fill_holes(ndimage.minimum_filter(brain, 7)) & np.isfinite(array)
    return brain if valid is None else brain & valid
