"""The noise level, from the image itself."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.grid import Grid, as_stack
from segfcm.kernels import backend, threads_for
from segfcm.ndimage.subsampling import subsample
from segfcm.parallel import map_threads

_SAMPLES = 10_000
_LONGEST_CORRELATION = 3  # In voxels.
_LONGEST_LAG = 1.5  # In mm. Over a longer lag, anatomy would be taken for noise.
_CORRELATED = 1.5  # White noise over anatomy grows by 1.0 to 1.3 from one lag to the next.
_NORMAL_MAD = 0.6745


def estimate_noise(
    image: ArrayLike, *, mask: ArrayLike | None = None, spacing: Sequence[float] | None = None
) -> float:
    """Estimate the noise of a one-channel image from the image itself.

    Edges and one-pixel lines do not count, so a clean drawing gives 0.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.

    Returns
    -------
    sigma : float
        The standard deviation, in the image's units.

    References
    ----------
    .. [1] Donoho and Johnstone (1994). Ideal spatial adaptation by wavelet shrinkage. Biometrika
       81(3).

    Examples
    --------
    >>> round(estimate_noise(np.random.default_rng(0).normal(100, 5, (200, 200))))
    5
    """
    stack, grid = as_stack(image, mask, spacing)
    return float(measure_noise(stack, grid)[0][0])


def measure_noise(stack: NDArray[Any], grid: Grid) -> tuple[NDArray[np.float64], int]:
    """Each channel's noise, and the correlation length of the noise in voxels.

    Reconstruction kernels and interpolation correlate the noise of neighbours, so their differences
    understate it. The lag is widened until the estimate stops growing.
    """
    longest = int(np.clip(_LONGEST_LAG / grid.finest, 1, _LONGEST_CORRELATION))
    with threads_for(stack):
        levels = map_threads(partial(noise_at_lag, stack, grid), range(1, longest + 2))
    for length, (noise, wider) in enumerate(pairwise(levels), 1):
        if wider[0] <= _CORRELATED * noise[0]:
            return np.minimum(noise, wider), length
    # Noise stops growing with the lag, so differences that keep growing come from the picture.
    return levels[0], 1


def noise_at_lag(stack: NDArray[Any], grid: Grid, lag: int) -> NDArray[np.float64]:
    """Each channel's noise, from the alternating sum over the corners of a cube of side `lag`.

    That sum cancels ramps and the edges along an axis, and a robust mean discounts the others.
    """
    corners = np.array(list(product(*(range(fine + 1) for fine in grid.fine_axes))))
    index, found = grid.shifted(subsample(grid.sample, _SAMPLES), corners * lag)
    index = index[:, found.all(axis=0)]
    if index.shape[1] < 64:
        return np.zeros(stack.shape[0])
    values = backend(stack).take(stack.reshape(stack.shape[0], -1), index.ravel())
    signs = (-1.0) ** corners.sum(axis=1)
    differences = np.abs(np.einsum("k,ckn->cn", signs, values.reshape(-1, *index.shape)))
    # On integer data the median moves in large steps. A clipped mean does not; it is 0.7809 sigma.
    typical = np.median(differences, axis=1, keepdims=True) / _NORMAL_MAD
    mean = np.minimum(differences, 2 * typical).mean(axis=1)
    return mean / 0.7809 / np.sqrt(len(corners))
