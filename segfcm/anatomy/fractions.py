"""Partial volumes: the share of a voxel that each tissue fills."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.types import Floats

_PURE = 0.08  # Of the gap. Noise must not make a pure voxel a mixed one.


def mixing_fractions(values: Floats, levels: NDArray[np.float64]) -> Floats:
    """Read each value as a linear mixture of the two tissues whose `levels` it lies between.

    Unlike a membership, a fraction does not fall again beyond its tissue's level.

    Parameters
    ----------
    values : float32 array
    levels : (tissues,) array
        The intensity of each pure tissue, in any order.

    Returns
    -------
    (tissues, *values.shape) float32 array

    Examples
    --------
    >>> mixing_fractions(np.float32([5, 15, 40]), np.array([10.0, 20.0])).round(2).tolist()
    [[1.0, 0.5, 0.0], [0.0, 0.5, 1.0]]
    """
    order, fractions = levels.argsort(), np.empty((len(levels), *values.shape), np.float32)
    fractions[order[0]] = 1
    for darker, brighter in pairwise(order):
        gap = max(float(levels[brighter] - levels[darker]), 1e-9)
        past = np.subtract(values, float(levels[darker]) + _PURE * gap, out=fractions[brighter])
        past /= (1 - 2 * _PURE) * gap
        fractions[darker] -= past.clip(0, 1, out=past)
    return fractions
