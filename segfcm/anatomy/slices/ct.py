"""Brain extraction for CT slices: the soft tissue that bone encloses."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.hounsfield import AIR, BONE, FAT, GAS, NOT_HOUNSFIELD, cut_edge, is_soft
from segfcm.anatomy.slices.head import Head, find_head, no_brain
from segfcm.ndimage.boxes import border, bounding_box
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, erode, spread
from segfcm.ndimage.types import Mask, Spacing
from segfcm.ndimage.watershed import watershed

_SMALLEST = 10  # mm, the side of the least square or cube that counts as brain.


def mask_ct_slices(array: NDArray[Any], spacing: Spacing | None, known: Mask) -> Mask:
    """`brain_mask_ct` for a slice or a thin stack, whose `known` voxels are no padding."""
    hu = array if known.all() else np.where(known, array, np.int16(AIR))
    if _stripped(hu):
        return known & (hu != np.median(border(hu)))
    if hu.min() >= 0:  # A windowed picture, or values stored without their intercept.
        no_brain(NOT_HOUNSFIELD)
    head = find_head(hu, spacing, GAS, (AIR, 3000))
    cavity = _cavity(head)
    box = bounding_box(cavity, 6, head.spacing)
    head, cavity = head.cropped(box), cavity[box]

    # Calcifications are the holes in the cavity.
    interior = erode(fill_holes(cavity, head.across), 3, head.spacing) & (head.values > GAS)
    zones = np.where(interior, np.uint8(2), dilate(cavity, 1.5 * min(head.spacing), head.spacing))
    return head.refine(partial(cut_edge, voxel=head.voxel), hu, zones)


def _stripped(hu: NDArray[Any]) -> bool:
    """Whether soft tissue, with no fat or bone to speak of, lies on one constant value."""
    rim = border(hu)
    blank = np.median(rim)
    sample = hu.ravel()[:: hu.size // 200_000 | 1]
    sample = sample[sample != blank]
    soft = is_soft(sample)
    return bool(np.mean(rim == blank) > 0.5 and soft.size and soft.mean() > 0.93)


def _cavity(head: Head) -> Mask:
    """The thick bodies of soft tissue whose surface lies mostly against bone."""
    spacing = head.spacing
    hu = blur(head.values.clip(-200, 300), 0.7, spacing)
    soft = is_soft(hu)
    fat = hu < 2 * FAT
    # A foramen or a gap in the skull joins the brain to muscle, until the disc is wider.
    for radius in (3, 5, 9):
        parts = Components(erode(soft, radius, spacing))
        against_bone = parts.contact(dilate(hu > BONE, radius + 3, spacing), spacing)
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
