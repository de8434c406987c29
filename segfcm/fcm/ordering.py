"""The order in which clusters become labels."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

_LUMA = np.array([0.2126, 0.7152, 0.0722])


def label_order(
    centers: NDArray[np.float64], *, colour: bool = False, kept: Collection[int] = ()
) -> NDArray[np.intp]:
    """The clusters by ascending first coordinate, then second and so on; colours by lightness.

    The clusters in `kept` stay in their places, and the others ascend around them.

    >>> label_order(np.array([[9.0], [5.0], [1.0]]), kept=[0]).tolist()
    [0, 2, 1]
    """
    keys = (centers**2 @ _LUMA)[:, None] if colour else centers
    order = np.arange(len(centers))
    free = order[[k not in kept for k in range(len(order))]]
    order[free] = free[np.lexsort(keys[free].T[::-1])]
    return order
