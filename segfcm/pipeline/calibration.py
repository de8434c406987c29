"""Bringing each channel to float32 of about unit range, with far values clipped."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.grid import Grid
from segfcm.parallel import map_ranges
from segfcm.partition import Calibration
from segfcm.preprocess.contrast import outlier_limits, usual_range

Stack = NDArray[np.float32]


def measure(
    volumes: list[NDArray[Any]], grid: Grid, colour: bool, settings: Settings
) -> Calibration:
    """The offset, scale and limits of each (z, y, x) channel."""
    if colour:
        top = max(float(np.max(volume, where=grid.mask, initial=0)) for volume in volumes)
        white = next((full for full in (1, 255, 4095, 65535) if top <= full), top)
        return Calibration(np.zeros(3), np.full(3, float(white)), np.tile([0.0, white], (3, 1)))
    usual = np.array([usual_range(volume, grid) for volume in volumes])
    limits = np.array(
        [
            outlier_limits(volume, grid, ends, settings.outliers)
            for volume, ends in zip(volumes, usual, strict=True)
        ]
    )
    if settings.window:
        limits[0], usual[0] = settings.window, usual[0].clip(*settings.window)
    # Illumination multiplies, so its correction needs the true zero.
    offset = usual[:, 0] if settings.illumination == "none" else np.minimum(usual[:, 0], 0)
    span = usual[:, 1] - offset
    return Calibration(offset, np.where(span > 0, span, 1), limits)


def scaled_limits(calibration: Calibration) -> NDArray[np.float32]:
    """The low and the high limits, (2, channels), on the scale of `scaled`."""
    assert calibration.limits is not None
    ends = (calibration.limits.T - calibration.offset) / calibration.scale
    return ends.clip(-1e6, 1e6).astype(np.float32)


def scaled(volumes: list[NDArray[Any]], grid: Grid, calibration: Calibration) -> Stack:
    """Clip, shift and scale each channel, in slabs that stay in the cache."""
    values = np.empty((len(volumes), *grid.mask.shape), np.float32)
    ends = scaled_limits(calibration)
    axis = int(len(grid.mask) == 1)

    def work(start: int, stop: int) -> None:
        slab = (slice(None),) * axis + (slice(start, stop),)
        outside = ~grid.mask[slab]
        for c, volume in enumerate(volumes):
            out, exact = values[c][slab], np.result_type(volume.dtype, np.float32).type
            with np.errstate(all="ignore"):  # What overflows is clipped, or outside the mask.
                shifted = np.subtract(volume[slab], exact(calibration.offset[c]), dtype=exact)
                np.divide(shifted, exact(calibration.scale[c]), out=out, casting="same_kind")
            np.clip(out, *ends[:, c], out=out)
            np.copyto(out, 0, where=outside)

    length = grid.mask.shape[axis]
    map_ranges(work, length, max((1 << 18) * length // grid.mask.size, 1))
    return values
