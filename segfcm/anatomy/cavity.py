"""The intracranial mask of a volume: the placed atlas's, with its edge redrawn on the scan."""

import numpy as np

from segfcm.anatomy import mixture
from segfcm.anatomy.atlas import FLUID, INTRACRANIAL, atlas_volume
from segfcm.anatomy.coarse_scan import steps_of
from segfcm.anatomy.placement import Placement, cavity_prior
from segfcm.anatomy.warp import Warp
from segfcm.image import Image
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, erode
from segfcm.ndimage.resampling import enlarge
from segfcm.ndimage.types import Floats, Mask

P=dict(soft=.5,blur=2,thr=.4,open=4.5)

def intracranial_mask(image: Image, placement: Placement) -> Mask:
    """The brain and the fluid around it, down to the foramen magnum."""
    scan, mask = placement.scan, np.zeros(image.shape, bool)
    target = scan.layout.view(mask)
    target[...] = enlarge(_chance(placement), scan.blocks, target.shape) > P["thr"]
    return mask


def _chance(placement: Placement) -> Floats:
    scan, near = placement.scan, placement.near
    warp = placement.warp.after(scan.to_image)
    steps, own = steps_of(warp.matrix), placement.values[near]
    binning = mixture.Binning(own)
    bins, priors = binning(own), warp.priors(atlas_volume("head"), near)
    histograms = mixture.learn(priors, bins)
    priors += P["soft"] * (warp.priors(atlas_volume("head_blurred"), near) - priors)
    chance = np.zeros(near.shape, np.float32)
    chance[near] = mixture.posteriors(priors, bins, histograms)[:, INTRACRANIAL].sum(axis=1)
    chance = blur(chance, P["blur"], steps)
    fluid = (histograms[:, FLUID] > 0.3 * histograms[:, FLUID].max())[binning(blur(placement.values, 1.5, steps))]
    dent = cavity_prior(Warp(warp.matrix), fluid & (chance < .9)) > 0.5
    core = erode(dent | (chance > .5), P["open"], steps) 
    core = erode(dent, P["open"], steps) & (chance < .5)
    return np.maximum(chance, blur(dilate(core, 3*P["open"], steps) & dent, 1.5, steps))
