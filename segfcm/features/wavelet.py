"""Energies of the undecimated Haar wavelet transform."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from segfcm.features.pooling import PoolingBlocks, textured_axes, voxels_in
from segfcm.features.texture import energy_features
from segfcm.ndimage.filters import correlate
from segfcm.ndimage.types import Floats

_LEVELS = 3


def wavelet_features(
    image: ArrayLike,
    window: float | None = None,
    *,
    scale: float | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Log energies of Haar detail bands, (features, [z,] y, x); 0 outside `mask`.

    Features run through channel, 3 levels from fine to coarse, and band. A plane has 3 bands
    (detail along x, y and both) and a volume 7. `scale` is the finest detail (one voxel) and
    `window` the sigma of the local mean (4 details; 2 in a volume), in the units of `spacing`.

    >>> wavelet_features(np.eye(32)).shape
    (9, 32, 32)
    """
    return energy_features(wavelet_energies, image, window, scale, mask, spacing, channel_axis)


def wavelet_energies(volume: Floats, pooling: PoolingBlocks) -> Iterator[Floats]:
    """See `Measure`."""
    grid = pooling.fine
    corners = np.argwhere(np.ones(textured_axes(grid) + 1))
    bands = ((-1.0) ** (corners @ corners.T) / len(corners)).astype(np.float32)
    inside = grid.mask.astype(np.float32)
    for level in range(_LEVELS):
        lag = voxels_in(grid, 2**level * grid.finest) * corners[-1]
        offsets = corners * lag - lag // 2
        detailed = pooling.with_gaps(volume)
        for band in bands[1:]:
            yield pooling.log_energy(detailed, offsets, band)
        if level + 1 < _LEVELS:
            total, cover = (correlate(each, offsets, bands[0]) for each in (volume, inside))
            volume = total * inside / np.maximum(cover, np.float32(1e-6), out=cover)
