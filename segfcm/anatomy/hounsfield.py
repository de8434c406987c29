"""What Hounsfield units say of the brain's edge, in slices and volumes alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate
from segfcm.ndimage.types import Mask, Spacing

# Fluid is near 5, brain 25 to 45 and fresh blood up to 90.
AIR, GAS, FAT, BRIGHTEST_BRAIN, DENSEST_BLOOD, BONE = -1000, -300, -20, 55, 100, 160
NOT_HOUNSFIELD = ", as the values are not Hounsfield units"


def is_soft(hu: NDArray[Any]) -> Mask:
    """Where the density is that of fluid, brain, blood or muscle."""
    return (hu > FAT) & (hu < DENSEST_BLOOD)


def cut_edge(hu: NDArray[Any], zones: NDArray[Any], voxel: Spacing) -> Mask:
    """All of zone 2, and the soft tissue of zone 1 that bone does not brighten."""
    smooth = blur(np.nan_to_num(hu.clip(-200, 300), copy=False, nan=-200), 0.5, voxel)
    bone = smooth > BONE
    # Blur and beam hardening brighten the voxels next to bone.
    rim = dilate(bone, 1.0, voxel) | (dilate(bone, 2.5, voxel) & (smooth > BRIGHTEST_BRAIN))
    return (zones > 1.5) | ((zones > 0.5) & is_soft(smooth) & ~rim)
