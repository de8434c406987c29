"""Lesions as a further class of the fuzzy model, grown from cores that no tissue explains."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.filters import coarse_mean
from segfcm.ndimage.morphology import dilate, spread
from segfcm.ndimage.types import Floats, Mask, Spacing


def nearby_mean(values: Floats, weights: Floats | Mask, sigma: float, spacing: Spacing) -> Floats:
    """The mean of `values` by `weights` within about `sigma` mm; far from any, the overall mean."""
    return coarse_mean(values, weights, sigma, spacing, block=2, trace=1e-5)


def lesion_membership(
    values: Floats,
    cores: Mask,
    normal: Floats | float,
    possible: Mask,
    spacing: Spacing,
    *,
    reach: float,
    odds: float,
) -> Floats:
    """The membership of bright lesions against the normal tissue around them.

    Lesions differ in brightness, so each has its own centre, taken from its core. The membership
    is that of fuzzy c-means with m = 2 between that centre and `normal`. The class's prior is zero
    but on what is connected to a core and nearer to its centre, and for 1 mm around that.

    Parameters
    ----------
    values : array of float32, shape ([z,] y, x)
        The scan.
    cores : array of bool
        Voxels that no normal tissue explains. There is at least one.
    normal : array of float32, or float
        The value of the tissue in which the lesions lie.
    possible : array of bool
        Where a lesion can spread.
    spacing : sequence of float
        The voxel size in mm.
    reach : float
        How far a lesion can extend from its core, in mm.
    odds : float
        The prior of the lesion class over that of normal tissue. At 1, the border lies halfway
        between the two centres.

    Returns
    -------
    array of float32
        From 0 to 1, in the shape of `values`.

    Examples
    --------
    >>> row = np.array([[0, 0, 0, 3, 10, 10, 6, 0]], np.float32)
    >>> soft = lesion_membership(row, row > 8, 0, row > 0, (1, 1), reach=5, odds=1)
    >>> soft.astype(float).round(2).tolist()
    [[0.0, 0.0, 0.0, 0.16, 1.0, 1.0, 0.69, 0.0]]
    """
    excess = values - normal
    weights = np.where(cores, np.square(excess), 0)
    contrast = np.maximum(nearby_mean(excess, weights, 2.5, spacing), np.float32(1e-6))
    nearer = possible & (excess > 0.5 * contrast)
    body = spread(cores & nearer, nearer, reach, spacing)
    extent = dilate(body, 1.01 * max(1, min(spacing)), spacing)
    share = (excess[extent] / contrast[extent]).clip(0, 1)
    membership = np.zeros(values.shape, np.float32)
    membership[extent] = odds * share**2 / (odds * share**2 + (1 - share) ** 2)
    return membership


def number_lesions(membership: Floats) -> NDArray[np.int32]:
    """Number the separate lesions from 1, the largest first.

    Parameters
    ----------
    membership : array of float, shape ([z,] y, x)
        A lesion is where it exceeds 0.5. Voxels that share a corner are of one lesion.

    Returns
    -------
    array of int32
        Each lesion's number on its voxels, and 0 elsewhere.

    Examples
    --------
    >>> number_lesions(np.array([[0.9, 0.2, 0.7, 0.8]])).tolist()
    [[2, 0, 1, 1]]
    """
    found = membership > 0.5
    numbers = np.zeros(found.shape, np.int32)
    if found.any():
        box = bounding_box(found)
        parts = ndimage.label(found[box], np.ones((3,) * found.ndim))[0][found[box]] - 1
        numbers[found] = 1 + np.argsort(-np.bincount(parts), kind="stable").argsort()[parts]
    return numbers
