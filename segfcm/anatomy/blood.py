"""Acute blood in a head CT."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from segfcm.anatomy.hounsfield import AIR, FAT
from segfcm.anatomy.lesions import lesion_membership, nearby_mean
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.components import Components
from segfcm.ndimage.filters import LocalMean, blur
from segfcm.ndimage.morphology import combine_neighbours, dilate
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Mask, Spacing

# Hounsfield units.
_DENSEST_GREY, _CLOT, _MINERAL = 42, 70, 115
_CORE, _MARGIN = 8, 3  # How much denser than grey matter a bleed's core and its margin are.

_BLOOMING = 1.5  # mm over which the scanner blurs bone into its neighbours.
# The excess over `_CORE` that makes a bleed, in HU mm² for a slice and HU mm³ for a volume.
# The falx, the tentorium and the sinuses are as dense as blood, but hold less.
_EVIDENCE = {2: 150, 3: 4000}


def find_blood(scan: NDArray[Any], mask: Mask, spacing: Spacing) -> Floats:
    """The membership of acute blood in a head CT without contrast agent.

    The density of normal brain is fitted to the scan, rising towards bone. A connected region that
    exceeds it by enough is the core of a bleed, whose border `lesion_membership` draws.

    Parameters
    ----------
    scan : array, shape ([z,] y, x)
        Hounsfield units.
    mask : array of bool, the same shape
        The contents of the skull. Blood is followed past it, up to the bone.
    spacing : sequence of float
        The voxel size in mm.

    Returns
    -------
    array of float32
        From 0 to 1, in the shape of `scan`. A bleed is where it exceeds 0.5.

    Examples
    --------
    >>> radius = np.hypot(*np.mgrid[-80:80, -80:80])
    >>> head = np.select([radius < 10, radius < 70, radius < 76], [60, 32, 1000], -1000)
    >>> blood = find_blood(head, radius < 70, (1, 1)) > 0.5
    >>> bool(blood[radius < 9].all()), bool(blood[radius > 11].any())
    (True, False)
    """
    box, blocks = bounding_box(mask, 15, spacing), block_sizes(spacing, 1)
    hu = np.nan_to_num(scan[box].astype(np.float32), copy=False, nan=AIR).clip(AIR, 2000)
    steps = np.multiply(spacing, blocks).tolist()
    blood = _blood(shrink(hu, blocks), shrink(mask[box], blocks) > 0.5, steps)
    membership = np.zeros(scan.shape, np.float32)
    if blood.any():
        soft_tissue = (hu > FAT) & (hu < _MINERAL)
        membership[box] = enlarge(blood, blocks, hu.shape).clip(0, 1) * soft_tissue
    return membership


def _blood(hu: Floats, brain: Mask, spacing: Spacing) -> Floats:
    mineral = blur(hu.clip(0, 400), 0.5, spacing) > _MINERAL
    clear = dilate(brain, 2, spacing) & (hu > FAT) & ~dilate(mineral, _BLOOMING, spacing)
    # A thick slice also holds some of the bone that shows in the next one.
    thick = [axis for axis, step in enumerate(spacing) if step > _BLOOMING]
    trusted = clear & brain & ~combine_neighbours(dilate(mineral, 2, spacing), np.logical_or, thick)
    if not trusted.any():
        return np.zeros_like(hu)
    # Past the usual density of a clot, a denser core must not pull the border inwards.
    values = LocalMean(clear, 0.7, spacing)(hu.clip(0, _CLOT) * clear)
    smooth = LocalMean(clear, 1.2, spacing)(values)
    bone, streaks = _bone_nearby(hu, spacing), _streaks(brain, spacing)

    healthy = trusted
    for _ in range(3):  # A large, faint bleed raises the fit, until it is left out of it.
        grey = _grey_density(smooth, bone, healthy) + streaks
        cores = _cores(smooth - grey - _CORE, trusted, spacing)
        healthy = trusted & ~dilate(cores, 10, spacing)
        if not (cores.any() and healthy.any()):
            break
    dense = clear & (values > grey + _MARGIN)
    normal = clear & ~dense & ~dilate(cores, 2, spacing)
    if not (cores.any() and normal.any()):
        return np.zeros_like(hu)
    around = nearby_mean(values, normal, 4, spacing)
    blood = lesion_membership(values, cores, around, dense, spacing, reach=14, odds=1) * clear
    # Bone hides the density of what touches it, which is taken to be like its neighbours.
    beside = blur(blood, 1.2, spacing) / np.maximum(blur(clear, 1.2, spacing), 0.02)
    return np.where(clear, blood, beside)


def _cores(excess: Floats, trusted: Mask, spacing: Spacing) -> Mask:
    """The connected regions that hold enough `excess` to be a bleed."""
    parts = Components(trusted & (excess > 0))
    # The cap keeps a speck of calcium from counting for more than blood of its size.
    cores = parts.select(parts.sum(excess.clip(0, 10)) * np.prod(spacing) > _EVIDENCE[excess.ndim])
    if cores.any():  # The falx or a sinus that touches a dense bleed is no part of its core.
        cores &= excess > 0.3 * np.quantile(excess[cores], 0.75)
    return cores


def _bone_nearby(hu: Floats, spacing: Spacing) -> Floats:
    """With a narrower blur, a subdural bleed would pass for the glow of the bone beside it."""
    blocks = block_sizes(spacing, 3)
    bone = shrink((hu.clip(100, 1600) - 100) / 1000, blocks)
    return enlarge(blur(bone, 12, np.multiply(spacing, blocks).tolist()), blocks, hu.shape)


def _grey_density(smooth: Floats, bone: Floats, healthy: Mask) -> Floats:
    """The density that only the densest 15% of normal brain exceed, at each voxel.

    Scatter and beam hardening raise it with the bone nearby, by up to 20 HU and differently on
    each scanner. This is a quantile regression on that bone, blind to blood and to fluid.
    """
    index = subsample(np.flatnonzero(healthy), 20_000)
    observed, bony = smooth.ravel()[index], bone.ravel()[index]
    design = np.column_stack([np.ones(len(index)), bony])
    level, slope = float(np.median(observed)), 0.0
    for _ in range(10):
        residual = observed - level - slope * bony
        weight = np.where(residual > 0, 0.85, 0.15) / np.maximum(np.abs(residual), 1)
        root = np.sqrt(weight * ((residual > -16) & (residual < 8)))
        level, slope = nnls(design * root[:, None], observed * root)[0].tolist()
    return min(level, _DENSEST_GREY) + slope * bone


def _streaks(brain: Mask, spacing: Spacing) -> Floats:
    """The HU to allow for artefacts where a slice holds little brain: the vertex, the foramen."""
    blocks = np.array(block_sizes(spacing, 4))
    steps = blocks * np.array(spacing, float)
    if brain.ndim == 3:
        across = int(np.argmax(np.round(spacing, 2)))
        blocks[across], steps[across] = 1, np.inf
    share = blur(shrink(brain, blocks.tolist()), 30, steps.tolist(), zero_border=True)
    # Along the wall of a whole skull, a third of the surroundings are brain.
    return enlarge(200 * (0.33 - share).clip(0), blocks.tolist(), brain.shape)
