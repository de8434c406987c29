"""Where lung, gas and bone can lie in a CT of the trunk, as priors on the memberships."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.anatomy.body import SKIN, CoarseCT, Sections, axial_volume, from_axial
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.morphology import close, dilate, erode, spread
from segfcm.ndimage.resampling import block_sizes, enlarge
from segfcm.ndimage.types import Floats, Mask, Spacing

# In Hounsfield units.
_GAS, _AERATED, _DENSE_LUNG = -930, -620, -300
_LIGHTEST_FAT = -190
_MARROW, _THIN_CORTEX, _CORTEX = 75, 140, 300
_BLOOD = 900  # The most that contrast medium gives an artery.
_SURE = 1e-4  # The prior that is left to other tissues where one is certain.


def body_priors(
    array: NDArray[Any], body: Mask, *, spacing: Spacing | None = None, axis: int = 0
) -> Floats:
    """Give each tissue of a trunk CT the places where it can lie.

    Density alone cannot tell lung from bowel gas, a vessel in the lung from muscle, or marrow
    and blood with contrast medium from each other. Size and surroundings can.

    Parameters
    ----------
    array : array, shape ([z,] y, x)
        Hounsfield units.
    body : array of bool, shape ([z,] y, x)
        As from `body_mask`.
    spacing : sequence of float, optional
        The size of a voxel in mm. By default a slice is taken to be 400 mm wide.
    axis : int
        The axis of a volume that runs from feet to head, or back.

    Returns
    -------
    array of float32, shape (5, [z,] y, x)
        A factor from 0 to 1 on the membership of gas, lung, fat, soft tissue and bone.

    Examples
    --------
    >>> y, x = np.indices((100, 100))
    >>> radius = np.hypot(y - 50, x - 50)
    >>> ct = np.select([radius < 25, radius < 40], [-820, 40], -1000)
    >>> body_priors(ct, radius < 40, spacing=(3, 3))[:, 50, 50].round().tolist()
    [0.0, 1.0, 0.0, 0.0, 0.0]
    """
    volume, inside, steps = axial_volume(array, body, spacing, axis)
    ct = CoarseCT.of(volume, inside, steps)
    lung = _lungs(ct)
    near_lung = dilate(lung, ct.pixel, ct.steps)
    bone = _bones(ct, near_lung)

    def fine(coarse: Mask) -> Floats:
        return enlarge(coarse, ct.blocks, volume.shape)

    # Deep in a lung or a bone, that tissue is certain. At its border, the density decides.
    deep = erode(lung, ct.pixel, ct.steps) | erode(bone, ct.pixel, ct.flat_steps)
    prior = np.empty((5, *volume.shape), np.float32)
    gas, lungs, fat, soft, bones = prior
    lungs[:], bones[:] = fine(near_lung), np.square(fine(bone))
    soft[:] = np.square(np.square(1 - fine(deep))) + _SURE
    gas[:] = (1 - lungs) * soft
    # A voxel that is part air and part soft tissue has the density of fat.
    by_air = dilate((volume < SKIN) | ~inside, 1.01 * max(steps[1:]), steps)
    mixed = by_air & ((volume < -150) | (lungs > 0))
    fat[:] = soft * ~(mixed | ((volume < _LIGHTEST_FAT) & (fine(ct.hu < _LIGHTEST_FAT) > 0.5)))
    return from_axial(prior.clip(max=1, out=prior), np.shape(array), axis)


def _lungs(ct: CoarseCT) -> Mask:
    """Spaces that are denser than gas and lie against the ribs, with their vessels."""
    aerated = ct.measured & (ct.hu < _AERATED)
    pure = erode(aerated, ct.pixel, ct.flat_steps)
    parts, sections = Components(aerated), Sections(aerated, ct)
    spongy = parts.sum(ct.hu * pure) > _GAS * parts.sum(pure)
    rim = aerated & ~pure
    ribbed = parts.sum(rim & dilate(ct.hu > 200, 12, ct.flat_steps)) > 0.15 * parts.sum(rim)
    area = parts.mean(sections.paint(sections.areas))
    # Emphysema is as thin as gas, and a stomach may lie against ribs, but no bowel is so wide.
    lung = parts.select((spongy & (area > np.where(ribbed, 200, 2500))) | (ribbed & (area > 5000)))
    if not lung.any():
        return lung
    windpipe = (sections.areas < 800) & (sections.mean(ct.hu, pure) < _GAS)
    lung &= ~sections.paint(windpipe & (sections.mean(_from_middle(ct)) < 45))
    # The lowest parts of a lung, and diseased ones, hold less air.
    gas = dilate(aerated & ~lung & (ct.hu < _GAS), 2 * ct.pixel, ct.steps)
    lung = spread(lung, (ct.hu < _DENSE_LUNG) & ct.measured & ~gas, 80, ct.steps)
    # A hole larger than a vessel is the dome of the liver, or a mass.
    return _filled(close(lung, 4, ct.steps), ct, 200) & ~(gas & aerated)


def _from_middle(ct: CoarseCT) -> Floats:
    """The distance, in mm within a slice, from the body's long axis."""
    y, x = np.nonzero(ct.measured.any(axis=0))
    rows, columns = np.ogrid[: ct.hu.shape[1], : ct.hu.shape[2]]
    distance = np.hypot((rows - y.mean()) * ct.steps[1], (columns - x.mean()) * ct.steps[2])
    return np.broadcast_to(distance.astype(np.float32), ct.hu.shape)


def _bones(ct: CoarseCT, lung: Mask) -> Mask:
    """A thin, dense cortex and the marrow that it lines. Blood with contrast medium has none."""
    free = erode(ct.measured, ct.pixel, ct.flat_steps) & ~lung & ~_blood(ct)
    window = (1, *(size | 1 for size in block_sizes(ct.steps[1:], 14)))
    ridge = ct.hu - ndimage.grey_opening(ct.hu.clip(0), window)
    ridge[ct.hu > _BLOOD] = np.inf
    parts = Components(free & (ct.hu > _THIN_CORTEX) & (ridge > 50))
    cortex = parts.select(parts.sum((ct.hu > _CORTEX) & (ridge > 150)) > 0)
    inner = free & (ct.hu > _MARROW) & ~cortex
    spaces, rim = Sections(inner, ct), inner & ~erode(inner, ct.pixel, ct.flat_steps)
    lined = spaces.mean(dilate(cortex, 1.5 * ct.pixel, ct.flat_steps), rim) > 0.5
    # Fatty marrow is filled in, and the spinal canal, which is wider, is not.
    return _filled(cortex | spaces.paint(lined), ct, 150)


def _filled(mask: Mask, ct: CoarseCT, area: float) -> Mask:
    """`mask` with the holes of each slice that are smaller than `area` mm²."""
    holes = Sections(fill_holes(mask, across=0) & ~mask, ct)
    return mask | holes.paint(holes.areas < area)


def _blood(ct: CoarseCT) -> Mask:
    """Wide, even pools of contrast medium. Spongy bone is as dense, but has a denser rim."""
    cores = erode((ct.hu > 220) & (ct.hu < _BLOOD), 6, ct.flat_steps)
    reach = dilate(cores, 11, ct.flat_steps)
    pools = Sections(reach, ct)
    level = pools.paint(pools.mean(ct.hu, cores))
    denser = ct.hu > 1.25 * level + 30
    return pools.paint(pools.mean(denser) < 0.02) & ~denser
