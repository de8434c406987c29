"""Brain extraction for CT: the soft tissue that bone encloses."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.boxes import border, bounding_box
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, erode, spread
from segfcm.ndimage.types import Mask, Spacing
from segfcm.ndimage.watershed import watershed
from segfcm.preprocess.head import Head, find_head, no_brain
from segfcm.preprocess.mask_inputs import on_plane_or_volume, usable

# Hounsfield units. Fluid is near 5, brain 25 to 45 and fresh blood up to 90.
_AIR, _GAS, _FAT, _BRIGHTEST_BRAIN, _DENSEST_BLOOD, _BONE = -1000, -300, -20, 55, 100, 160
_SMALLEST = 10  # mm, the side of the least square or cube that counts as brain.


@on_plane_or_volume
def brain_mask_ct(
    array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
) -> Mask:
    """The contents of the skull in a head CT, with any bleed or calcification.

    `array` is (y, x) or (z, y, x) in Hounsfield units, `spacing` its voxel size in mm, and `valid`
    is False on padding. Returns a boolean array of the same shape; a scan that is already
    stripped comes through whole. Raises `InputError` if no brain is found.
    """
    known = usable(array, valid)
    hu = array if known.all() else np.where(known, array, np.int16(_AIR))
    if _stripped(hu):
        return known & (hu != np.median(border(hu)))
    if hu.min() >= 0:  # A windowed picture, or values stored without their intercept.
        no_brain(", as the values are not Hounsfield units")
    head = find_head(hu, spacing, _GAS, (_AIR, 3000))
    cavity = _cavity(head)
    box = bounding_box(cavity, 6, head.spacing)
    head, cavity = head.cropped(box), cavity[box]

    # Calcifications are the holes in the cavity.
    interior = erode(fill_holes(cavity, head.across), 3, head.spacing) & (head.values > _GAS)
    zones = np.where(interior, np.uint8(2), dilate(cavity, 1.5 * min(head.spacing), head.spacing))
    mask = head.refine(partial(_edge, voxel=head.voxel), hu, zones)
    return np.logical_and(mask, known, out=mask)


def _stripped(hu: NDArray[Any]) -> bool:
    """Whether soft tissue, with no fat or bone to speak of, lies on one constant value."""
    rim = border(hu)
    blank = np.median(rim)
    sample = hu.ravel()[:: hu.size // 200_000 | 1]
    sample = sample[sample != blank]
    soft = (sample > _FAT) & (sample < _DENSEST_BLOOD)
    return bool(np.mean(rim == blank) > 0.5 and soft.size and soft.mean() > 0.93)


def _cavity(head: Head) -> Mask:
    """The thick bodies of soft tissue whose surface lies mostly against bone."""
    spacing = head.spacing
    hu = blur(head.values.clip(-200, 300), 0.7, spacing)
    soft = (hu > _FAT) & (hu < _DENSEST_BLOOD)
    fat = hu < 2 * _FAT
    # Foramina join the brain to muscle in a volume; a gap in the skull needs a wider ball still.
    for radius in (max(5, *spacing), 9) if head.whole else (3, 5, 9):
        parts = Components(erode(soft, radius, spacing))
        against_bone = parts.contact(dilate(hu > _BONE, radius + 3, spacing), spacing)
        against_fat = parts.contact(dilate(fat, radius + 2, spacing), spacing)
        sizes = parts.sizes * ((against_bone > 0.65) & (against_fat < 0.15))
        if sizes.max() > max(0.3 * parts.sizes.max(), _SMALLEST**hu.ndim / np.prod(spacing)):
            break
    else:
        no_brain()
    core = parts.select(sizes >= 0.02 * sizes.max())
    muscle = dilate(fat, 2.5, spacing) & soft
    cavity = spread(core, watershed(soft.view(np.uint8), core, muscle), 2 * radius + 4, spacing)
    return dilate(erode(cavity, 2.8, spacing), 2.8, spacing)


def _edge(hu: NDArray[Any], zones: NDArray[Any], voxel: Spacing) -> Mask:
    smooth = blur(hu.clip(-200, 300), 0.5, voxel)
    bone = smooth > _BONE
    # Blur and beam hardening brighten the voxels next to bone.
    rim = dilate(bone, 1.0, voxel) | (dilate(bone, 2.5, voxel) & (smooth > _BRIGHTEST_BRAIN))
    return (zones > 1.5) | ((zones > 0.5) & (smooth > _FAT) & (smooth < _DENSEST_BLOOD) & ~rim)
