"""Brain extraction for MR slices: a watershed finds the skull, and the edge is cut within it.

Lengths are in millimetres, and intensities are relative to the local mean of brain tissue.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.slices.head import Head, find_head, no_brain
from segfcm.anatomy.slices.mr_seed import Seed, find_fat, find_seed, relief
from segfcm.ndimage.boxes import border, bounding_box
from segfcm.ndimage.components import Components, fill_holes, large_components
from segfcm.ndimage.filters import blur, wide_mean
from segfcm.ndimage.morphology import close, dilate, erode, majority, spread
from segfcm.ndimage.resampling import shrink
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.ndimage.watershed import watershed
from segfcm.preprocess.foreground import foreground_mask

_LEAST_AREA, _PLAINLY_BRAIN = 5, 70  # cm². Muscle is seldom taken for more than the second.


@dataclass(frozen=True)
class _Contrast:
    """The relative intensities of fluid and of the darker and the brighter brain tissue."""

    bright_fluid: bool
    dark_fluid: float
    darker: float
    brighter: float

    def tissue(self, relative: Floats, cut: float) -> Mask:
        """Where intensity is the brain's; `cut` runs from 0 at dark fluid to 1 at cortex."""
        if self.bright_fluid:
            return (relative > 0.65 * self.darker) & (relative < 1.25 * self.brighter)
        low = self.dark_fluid + cut * (self.darker - self.dark_fluid)
        return (relative > low) & (relative < 1.8)

    def fluid(self, relative: Floats, depth: Floats) -> Mask:
        """Which of the voxels that are not tissue are fluid, and not bone."""
        if self.bright_fluid:
            return relative > self.brighter
        if self.dark_fluid < 0.25:  # As black as bone: only its place can tell.
            return depth > 0.35
        return (relative > 0.72 * self.dark_fluid) & (relative < self.darker)


def mask_mr_slices(array: NDArray[Any], spacing: Spacing | None, known: Mask) -> Mask:
    """`brain_mask_mr` for a slice or a thin stack, whose `known` voxels are no padding."""
    picks = np.s_[:: array.size // 100_000 | 1]
    sample = array.flat[picks][known.flat[picks]].astype(np.float32)
    if not sample.size:
        no_brain()
    floor, air, ceiling = np.quantile(sample, [0.005, 0.1, 0.999]).tolist()
    if np.mean(sample == 0) > 0.3 and np.mean(sample < 0) > 0.2 * np.mean(sample != 0):
        return known & (array != 0)  # Stripped, then standardised to a mean of 0.
    image = array if known.all() else np.where(known, array, np.float32(floor))
    sample = sample.clip(floor, ceiling)
    subject = np.quantile(sample[sample >= min(sample.mean(), sample.max())], 0.75)
    solid = air + 0.2 * (subject - air)

    head = find_head(image, spacing, solid, (floor, ceiling))
    head.values[...] = blur(head.values - floor, 0.7, head.spacing)
    seed = find_seed(head, head.values > solid - floor)
    if seed.stripped:
        mask = foreground_mask(array, spacing=spacing, valid=known)
        # With neither skull nor empty surround, it is a picture of something else.
        if border(mask).mean() >= 0.5:
            no_brain()
        # A neck has no skull either, but only stripping leaves a surround of one value.
        doubtful = np.mean(image[~mask] == floor) < 0.9
    else:
        mask = _edge(head, image, floor, *_cavity(head, seed))
        mask, doubtful = fill_holes(mask) if mask.ndim == 2 else mask, False
    area = _area(head, mask)
    doubtful |= area < _PLAINLY_BRAIN
    if area < _LEAST_AREA or (doubtful and _is_marbled(head, mask, seed.bright_fluid)):
        no_brain(", as the slice shows only scalp, face or neck")
    return mask


def _area(head: Head, mask: Mask) -> float:
    """The largest section of `mask`, in cm²."""
    plane = tuple(axis for axis in range(mask.ndim) if axis != head.across)
    return float(np.max(mask.sum(axis=plane)) * np.take(head.voxel, plane).prod() / 100)


def _is_marbled(head: Head, mask: Mask, bright_fluid: bool) -> bool:
    """Whether `mask` is streaked with fat or bone, as muscle is and brain is not.

    White matter is the brightest tissue of a brain with dark fluid, and the darkest otherwise.
    """
    inside = shrink(mask[head.box], head.blocks) > 0.5
    core = erode(inside, 3, head.spacing)
    if not core.any():
        return True
    level = wide_mean(head.values, inside, 10, head.spacing)
    darkest, dark, bright, brightest = np.quantile(
        (head.values / level)[core], [0.03, 0.3, 0.7, 0.98]
    )
    return bool(dark > 1.55 * darkest if bright_fluid else brightest > 1.4 * bright)


def _cavity(head: Head, seed: Seed) -> tuple[Mask, Mask, Floats, _Contrast]:
    """The inside of the skull, the thick tissue in it, that tissue's level, and its contrast."""
    spacing, core = head.spacing, seed.core
    radius, cut, least = 2.2, 0.45, 0.014
    tissue = core
    # The second round sees the level of the whole brain, where the first saw only the seed's.
    for sigma in (16, 12):
        if not core.any():
            no_brain()
        level = wide_mean(head.values, tissue, sigma, spacing)
        relative = head.values / level
        envelope = close(core, 12, spacing)
        cavity = _watershed(head, seed, relative, core, envelope)
        inside = relative[cavity & (relative > 0.5) & (relative < 1.5)]
        if not inside.size:
            no_brain()
        darker, brighter = np.quantile(inside, [0.25, 0.8]).tolist()
        # A young brain has too little fluid for any block to hold it pure.
        dark_fluid = min(float(np.quantile(relative[envelope], 0.01)), 0.44 * darker)
        contrast = _Contrast(seed.bright_fluid, dark_fluid, darker, brighter)
        alike = contrast.tissue(relative, cut)
        tissue = alike & cavity
        parts = Components(erode(tissue, radius, spacing))
        likely = (parts.mean(relative) > 0.68) | (parts.mean(dilate(envelope, 5, spacing)) > 0.5)
        # The watershed runs around brain, but straight through muscle that was taken for it.
        leak = parts.contact(dilate(alike & ~cavity, radius + 1.5, spacing), spacing)
        likely &= leak <= 0.08 + leak[(parts.sizes * (1 - leak) ** 8).argmax()]
        core = parts.select(likely & (parts.sizes >= least * parts.sizes.max()))
        tissue = spread(core, tissue, radius + 2, spacing)
    if not core.any():
        no_brain()
    return cavity, tissue, level, contrast


def _watershed(head: Head, seed: Seed, relative: Floats, core: Mask, envelope: Mask) -> Mask:
    """What lies on the side of `core` of the darkest line between it and the skin or fat."""
    spacing = head.spacing
    outside = (seed.layer < 2) | ~dilate(core, 45, spacing)
    if seed.bright_fluid:  # Fat cannot be told from fluid, so both are made shallow valleys.
        outside |= seed.layer < 3
        relative = np.where(relative > 1.5, np.float32(0.4), relative)
    else:
        outside |= find_fat(relative, 1.5, seed.layer, spacing) & ~dilate(envelope, 8, spacing)
    return watershed(relief(relative, spacing), core & ~outside, outside)


def _edge(
    head: Head,
    image: NDArray[Any],
    floor: float,
    cavity: Mask,
    tissue: Mask,
    level: Floats,
    contrast: _Contrast,
) -> Mask:
    """The mask on the image's own grid."""
    spacing = head.spacing
    box = bounding_box(tissue, 8, spacing)
    head, cavity, tissue, level = head.cropped(box), cavity[box], tissue[box], level[box]

    # Cortex has thick, bright tissue close by. Dura and venous sinuses, as grey as it is, do not.
    bulk = erode(tissue, 2, spacing)
    if not contrast.bright_fluid:
        local = head.values / wide_mean(head.values, bulk, 8, spacing)
        bulk &= local >= np.quantile(local[bulk], 0.03)
    support = blur(large_components(bulk, 0.005), 3, spacing) * dilate(cavity, 2.2, spacing)
    supported = support > 0.09
    envelope = head.envelope(tissue, 12)
    basin = (envelope & cavity) | (erode(cavity, 3.5, spacing) & dilate(envelope, 5, spacing))

    def decide(
        voxels: NDArray[Any], level: Floats, support: Floats, depth: Floats, basin: Floats
    ) -> Mask:
        relative = (blur(voxels, 0.4, head.voxel) - floor) / level
        solid = contrast.tissue(relative, 0.5)
        cortex = solid & (support > 0.09)
        fluid = ~solid & ((contrast.fluid(relative, depth) & (basin > 0.5)) | (depth > 0.75))
        smooth = majority(cortex | fluid | (depth > 0.95), head.voxel)
        return smooth & (cortex | ~solid | (depth > 0.9))

    depth = blur(envelope, 2.5, spacing)
    return head.refine(decide, image, level, support, depth, blur(basin | supported, 1, spacing))
