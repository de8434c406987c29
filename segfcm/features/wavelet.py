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
    """Measure texture by the log energies of undecimated Haar wavelet bands.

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
        Ordered by channel, 3 levels from fine to coarse, and band; 0 outside `mask`. A plane has 3
        bands (detail along x, y and both) and a volume 7.

    References
    ----------
    .. [1] Unser (1995). Texture classification and segmentation using wavelet frames. IEEE
       Transactions on Image Processing 4(11).

    Examples
    --------
    >>> wavelet_features(np.eye(32)).shape
    (9, 32, 32)
    """
    return energy_features(wavelet_energies, image, window, scale, mask, spacing, channel_axis)


def wavelet_energies(volume: Floats, pooling: PoolingBlocks) -> Iterator[Floats]:
    """Yield the log energy of each band of a (z, y, x) `volume` on the pooling blocks."""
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
