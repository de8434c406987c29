"""Energies of Gaussian derivatives at several scales and directions."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from segfcm.features.pooling import PoolingBlocks, directions
from segfcm.features.texture import energy_features
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.types import Floats

_SIGMAS = (0, 1, 2)
"""In voxels. Differences are taken as far apart, and at least one voxel."""


def filter_bank_features(
    image: ArrayLike,
    window: float | None = None,
    *,
    scale: float | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Measure texture by the log energies of first and second Gaussian derivatives.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    window : float, optional
        The sigma of the local mean, in the units of `spacing`. By default 4 times `scale`, or 2
        times in a volume.
    scale : float, optional
        The finest detail that counts, in the units of `spacing`. By default one voxel.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    features : float32 array of shape (features, [z,] y, x)
        Ordered by channel, 3 scales, direction and order of the derivative; 0 outside `mask`. A
        plane has 4 directions and a volume 9, so a channel gives 24 or 54 features.

    References
    ----------
    .. [1] Randen and Husøy (1999). Filtering for texture classification: a comparative study. IEEE
       TPAMI 21(4).

    Examples
    --------
    >>> filter_bank_features(np.eye(32)).shape
    (24, 32, 32)
    """
    return energy_features(derivative_energies, image, window, scale, mask, spacing, channel_axis)


def derivative_energies(volume: Floats, pooling: PoolingBlocks) -> Iterator[Floats]:
    """Yield the log energy of each derivative of a (z, y, x) `volume` on the pooling blocks."""
    grid = pooling.fine
    for sigma in _SIGMAS:
        smooth = pooling.with_gaps(
            LocalMean(grid.mask, sigma * grid.finest, grid.steps)(volume) if sigma else volume
        )
        for step in directions(grid, max(sigma, 1)):
            if not step.all():  # A cube's corners cost a third more and add little.
                yield pooling.log_energy(smooth, np.outer([-1, 1], step), np.array([-1, 1]))
                yield pooling.log_energy(smooth, np.outer([-1, 0, 1], step), np.array([1, -2, 1]))
