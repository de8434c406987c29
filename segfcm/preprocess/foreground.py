"""The subject of a scan: everything but the empty surround."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.boxes import border, faces
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, erode, spread, surface
from segfcm.ndimage.types import Mask, Spacing
from segfcm.parallel import map_ranges, map_threads
from segfcm.preprocess.mask_inputs import on_plane_or_volume, usable

_OVERVIEW_VOXELS = 1_000_000
_SLAB_VOXELS = 2_000_000
_AIR_HU = -920  # Lung is denser than this.
# Openings such as the trachea are sealed if their radius is below this share of the image's width.
_NARROW = 0.025


@on_plane_or_volume
def foreground_mask(
    array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
) -> Mask:
    """Find the subject: everything but padding, NaN and the air or zeros around it.

    Dark parts that the subject encloses in any one plane stay in, as do lungs and sinuses. An image
    whose border is not mostly empty comes back whole.

    Parameters
    ----------
    array : ndarray of shape ([z,] y, x)
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    valid : bool array shaped like `array`, optional
        False on padding.

    Returns
    -------
    mask : bool array shaped like `array`

    Examples
    --------
    >>> int(foreground_mask(np.pad(np.full((20, 20), 100), 10)).sum())
    400
    """
    spacing = spacing or (1.0,) * array.ndim
    strides = np.ones(array.ndim, int)
    while np.prod(array.shape / strides) > _OVERVIEW_VOXELS:
        strides[np.argmin(np.where(array.shape > 16 * strides, strides * spacing, np.inf))] += 1
    picks = tuple(slice(None, None, stride) for stride in strides)
    known = usable(array[picks], None if valid is None else valid[picks])
    found = _zones(array[picks], known, (strides * spacing).tolist())
    if found is None:
        return usable(array, valid)
    zones, low, high = found
    mask = np.empty(array.shape, bool)
    nearest = [np.arange(n) // stride for n, stride in zip(array.shape, strides, strict=True)]

    def fill(start: int, stop: int) -> None:
        rows, slab = nearest[0][start:stop], array[start:stop]
        zone = zones[rows[0] : rows[-1] + 1]
        for axis in range(array.ndim - 1, -1, -1):
            zone = zone.take(nearest[axis] if axis else rows - rows[0], axis)
        signal = slab != low if low == high else slab > high
        known = usable(slab, None if valid is None else valid[start:stop])
        mask[start:stop] = (zone + signal > 1) & known

    map_ranges(fill, len(array), max(_SLAB_VOXELS // array[0].size, 1))
    return mask


def _zones(
    sample: NDArray[Any], known: Mask, spacing: Spacing
) -> tuple[NDArray[np.uint8], Any, Any] | None:
    """Divide a subsampled image into zones: 0 is surround, 1 is decided by value, 2 is subject.

    Returns the zones and the range of values that count as empty, or None without a surround.
    """
    present = sample[known].astype(np.float32)
    if present.size < 9:
        return None
    ceiling = np.quantile(present, 1 - max(1e-4, 1 / (present.size - 1)), method="lower")
    present = present.clip(np.quantile(present, 1e-4), ceiling)
    if np.ptp(present) == 0:
        return None
    level = np.median(present[present > present.mean()])
    unit = (1.0,) * sample.ndim
    rim = surface(known)
    blank = np.sort(sample[rim])[np.count_nonzero(rim) // 4]
    values = np.full(sample.shape, blank, np.float32)
    values[known] = present
    smooth = blur(values, 0.75, unit)
    air = np.quantile(smooth[rim], 0.25)
    quiet = values[known & (smooth <= air + 0.15 * max(level - air, 0))]
    air, noise = np.median(quiet), quiet.std()

    # There is a surround if it is noise near zero (MR), air in Hounsfield units, or was erased.
    near_zero = abs(air) < min(max(0.06 * level, 2.6 * noise), 0.35 * level)
    hounsfield = air < _AIR_HU
    cleared = blank <= 0 and np.mean(sample[rim] == blank) > 0.3
    if not (cleared or ((near_zero or hounsfield) and level - air > 3 * noise)):
        return None
    high = air + max(0.08 * (level - air), 1.5 * noise)
    dark = ~known | (smooth <= high) | (cleared & (sample == blank))
    if not _surrounds(dark, sides=1 if hounsfield else 2):
        return None

    firm = air + 0.3 * (level - air)
    # On CT, what is dim and lies open to the air is a cushion; on MR it may be tissue.
    subject = known & (smooth > firm) if hounsfield else ~dark
    parts = Components(subject)
    subject = parts.select(parts.sum(values > firm) > 1)
    surround = _surround(subject, dark, spacing)
    zones = erode(~surround, 1.8, unit).astype(np.uint8)
    stray = np.count_nonzero(erode(surround, 3.5, unit) & known & (sample != blank))
    if cleared and stray <= 1 + 0.03 * np.count_nonzero(subject):
        return zones + 1, blank, blank  # The image was masked before, so that mask is kept.
    high = firm if hounsfield else max(high, air + 3 * noise)
    return zones + dilate(~surround, 1.8, unit), -np.inf, float(high)


def _surrounds(dark: Mask, sides: int) -> bool:
    """Whether `dark` holds most of the border, or `sides` of two opposite faces."""
    clear = np.array([face.mean() > 0.8 for face in faces(dark)]).reshape(-1, 2)
    return bool(border(dark).mean() > 0.6 or clear.sum(1).max() >= sides)


def _surround(subject: Mask, dark: Mask, spacing: Spacing) -> Mask:
    """The `dark` that lies open to the border in every plane, grown up to `subject`."""
    radius = _NARROW * float(np.median(np.multiply(dark.shape, spacing)))
    walls = dilate(subject, radius, spacing)
    # Undo the dilation on the border, or it would seal off air that the subject nearly encloses.
    for wall, face in zip(faces(walls), faces(subject), strict=True):
        wall &= face
    planes = range(3) if dark.ndim == 3 else [None]
    enclosed = np.logical_or.reduce(map_threads(partial(fill_holes, walls), planes))
    return spread(dark & ~enclosed, ~subject, 5 * radius, spacing)
