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
    """Log energies of first and second derivatives, (features, [z,] y, x); 0 outside `mask`.

    Features run through channel, 3 scales, direction and order. A plane has 4 directions and a
    volume 9, so a channel gives 24 or 54 features. `scale` is the finest detail (one voxel) and
    `window` the sigma of the local mean (4 details; 2 in a volume), in the units of `spacing`.

    >>> filter_bank_features(np.eye(32)).shape
    (24, 32, 32)
    """
    return energy_features(derivative_energies, image, window, scale, mask, spacing, channel_axis)


def derivative_energies(volume: Floats, pooling: PoolingBlocks) -> Iterator[Floats]:
    """See `Measure`."""
    grid = pooling.fine
    for sigma in _SIGMAS:
        smooth = pooling.with_gaps(
            LocalMean(grid.mask, sigma * grid.finest, grid.steps)(volume) if sigma else volume
        )
        for step in directions(grid, max(sigma, 1)):
            if not step.all():  # A cube's corners cost a third more and add little.
                yield pooling.log_energy(smooth, np.outer([-1, 1], step), np.array([-1, 1]))
                yield pooling.log_energy(smooth, np.outer([-1, 0, 1], step), np.array([1, -2, 1]))
