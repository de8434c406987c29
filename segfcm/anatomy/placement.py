"""Placing the atlas on a volume."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from segfcm.anatomy import atlas, mixture
from segfcm.anatomy.affine import Pose, find_pose
from segfcm.anatomy.atlas import atlas_volume
from segfcm.anatomy.coarse_scan import CoarseScan, coarse_scan, steps_of
from segfcm.anatomy.deformable import Level, deform
from segfcm.anatomy.warp import Warp, from_blocks, from_box
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.filters import wide_mean
from segfcm.ndimage.morphology import dilate
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Floats, Mask

LEVELS = [Level("head_blurred", 8, 10, 5, 10), Level("head", 8, 6, 4, 15), Level("head", 4, 4, 2.2, 10)]
MARGINS = [14, 8]
BIAS=[25]


def intracranial(warp, shape):
    everywhere = np.ones(shape, bool)
    return warp.priors(atlas_volume("head"), everywhere)[:, :4].sum(axis=1).reshape(shape)


def posteriors(priors, bins, rounds=4):
    h = mixture.flat_histograms()
    for _ in range(rounds):
        post = priors * h[bins] + 1e-9
        post /= post.sum(axis=1, keepdims=True)
        h = mixture.histograms_of(np.stack([np.bincount(bins, p, mixture.BINS) for p in post.T], 1).astype("f4"))
    return post


def gain_field(values, where, warp, steps):
    v = values[where]
    post = posteriors(warp.priors(atlas_volume("head"), where), mixture.Binning(v)(v))[:, 1:4]
    levels = (v @ post) / post.sum(0)
    weight = post.sum(1)
    ratio = np.ones_like(values); good = np.zeros_like(where)
    ratio[where] = (v * weight / (post @ levels)).clip(0.5, 2)
    good[where] = weight > 0.8
    return wide_mean(ratio, good, BIAS[0], steps)


def register(scan, pose, ct):
    warp = Warp(pose.matrix @ scan.to_world)
    steps = steps_of(warp.matrix)
    blocks = block_sizes(steps, 4.3)
    rough_steps = np.multiply(steps, blocks).tolist()
    values = scan.values - np.float32(scan.floor)
    rough, warp = shrink(values, blocks), warp.after(from_blocks(blocks))
    near = dilate(intracranial(warp, rough.shape) > 0.5, MARGINS[0], rough_steps)
    box = bounding_box(near)
    fine_box = tuple(slice(p.start * b, p.stop * b) for p, b in zip(box, blocks))
    rough, near, values, warp = rough[box], near[box], values[fine_box], warp.after(from_box(box))
    field = np.ones_like(rough)
    for level in LEVELS[:-1]:
        if not ct:
            field *= gain_field(rough / field, near, warp, rough_steps)
        warp = deform(rough / field, near, warp, level)
    if not ct:
        field *= gain_field(rough / field, near, warp, rough_steps)
    near = dilate(intracranial(warp, rough.shape) > 0.5, MARGINS[1], rough_steps)
    near = enlarge(near, blocks, values.shape) > 0.5
    values = values / enlarge(field, blocks, values.shape)
    warp = deform(values, near, warp.after(np.linalg.inv(from_blocks(blocks))), LEVELS[-1])
    return values, near, warp, scan.to_image @ from_box(fine_box)
