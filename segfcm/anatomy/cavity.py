"""The intracranial mask of a volume: the placed atlas's, with its edge redrawn on the scan."""

import numpy as np

from segfcm.anatomy import hounsfield, mixture
from segfcm.anatomy.atlas import FLUID, INTRACRANIAL, atlas_volume
from segfcm.anatomy.coarse_scan import steps_of
from segfcm.anatomy.edges import refine_mask
from segfcm.anatomy.placement import NoBrainError, Placement, cavity_prior
from segfcm.anatomy.warp import Warp, index_map
from segfcm.image import Image
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, erode, spread
from segfcm.ndimage.types import Floats, Mask
from segfcm.parallel import map_ranges, map_threads

_INSIDE = 0.4  # Under a half, since a blur wears a convex body away.
_CAVITY_RADIUS = 6.5  # mm. A thinner layer of what looks like fluid may be bone.


def intracranial_mask(image: Image, placement: Placement) -> Mask:
    """The brain and the fluid around it, down to the foramen magnum.

    Parameters
    ----------
    image : Image
        A head volume. A CT must be in Hounsfield units.
    placement : Placement
        From `place_atlas(image)`.

    Returns
    -------
    (z, y, x) bool array
        Infarcts, tumours and bleeds are inside it. A stripped scan comes through whole.
    """
    scan, array = placement.scan, image.first_channel
    mask = np.zeros(image.shape, bool)
    voxels, target = scan.layout.view(array), scan.layout.view(mask)
    if placement.stripped:
        target[...] = (voxels != scan.blank) & np.isfinite(voxels)
    elif placement.ct:
        voxel = np.divide(scan.steps, scan.blocks).tolist()
        refine_mask(
            lambda hu, zones: hounsfield.cut_edge(hu, zones, voxel),
            voxels,
            [_zones(placement)],
            scan.blocks,
            target,
            margin=2,
        )
    else:
        refine_mask(
            lambda _, chance: chance > _INSIDE, voxels, [_chance(placement)], scan.blocks, target
        )
    return mask


def _chance(placement: Placement) -> Floats:
    """The posterior probability that each block of the scan is intracranial."""
    near, warp = placement.near, placement.warp.after(placement.scan.to_image)
    values, steps, sample = placement.values, steps_of(warp.matrix), near[::3, ::3, ::3]
    binning = mixture.Binning(values[::2, ::2, ::2][near[::2, ::2, ::2]])
    sampled = warp.after(index_map(3)).priors(atlas_volume("head"), sample)
    histograms = mixture.learn(sampled, binning(values[::3, ::3, ::3][sample]))
    chance = np.zeros(near.shape, np.float32)

    def fill(planes: slice, priors: Floats) -> None:
        classes, _ = mixture.posteriors(priors, binning(values[planes][near[planes]]), histograms)
        chance[planes][near[planes]] = classes[INTRACRANIAL].sum(axis=0)

    warp.map_priors(atlas_volume("head"), near, fill)
    chance, smooth = map_threads(
        lambda each: blur(*each, steps), [(chance, 2), (placement.values, 1.5)]
    )

    # The atlas follows the brain's surface into an old infarct. The affine map alone does not.
    like_fluid = histograms[:, FLUID] > 0.3 * histograms[:, FLUID].max()
    slabs = map_ranges(lambda a, b: like_fluid.take(binning(smooth[a:b])), len(smooth), 16)
    fluid = cavity_prior(Warp(warp.matrix), np.concatenate(slabs)) > 0.5
    thick = erode(fluid, _CAVITY_RADIUS, steps)
    if not thick.any():
        return chance
    pools = spread(thick, fluid, 2 * _CAVITY_RADIUS, steps)
    return np.maximum(chance, blur(pools, 1.5, steps))


def _zones(placement: Placement) -> Floats:
    """On CT: 2 deep in the cavity, 1 along its wall and 0 outside."""
    scan, steps = placement.scan, placement.scan.steps
    hu = scan.values + np.float32(scan.floor)
    prior = cavity_prior(placement.warp.after(scan.to_image), placement.near) > 0.5
    soft, deep = hounsfield.is_soft(hu), erode(prior, 6, steps)
    if scan.floor >= 0 or not soft[deep].mean() > 0.5:
        raise NoBrainError(hounsfield.NOT_HOUNSFIELD)
    # The atlas closes the foramina, and bone does the rest.
    cavity = spread(deep & soft, soft & dilate(prior, 4, steps), 14, steps)
    cavity = dilate(erode(cavity | deep, 2.8, steps), 2.8, steps)
    zones = dilate(cavity, 1.5 * min(steps), steps).astype(np.float32)
    # Calcifications lie deep. Bone that the atlas put inside reaches in from the wall.
    bone = spread(~prior & (hu > hounsfield.BONE), hu > hounsfield.DENSEST_BLOOD, 10, steps)
    zones[erode(cavity & ~bone, 3, steps) & (hu > hounsfield.GAS)] = 2
    return zones
