"""The first step of MR brain extraction: voxels that are surely brain, and the contrast.

Intensities are only ever compared with the local level of the tissue found so far, so neither the
scanner's scale nor its bias field matters. Lengths are in millimetres.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.slices.head import Head, no_brain
from segfcm.ndimage.components import Components, large_components
from segfcm.ndimage.filters import blur, wide_mean
from segfcm.ndimage.morphology import between, close, combine_neighbours, dilate, erode, spread
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.ndimage.watershed import pass_heights, watershed

Layers = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Seed:
    """Where extraction starts. The arrays lie on the head's blocks."""

    core: Mask
    """Surely brain."""
    layer: Layers
    """The depth under the skin in layers of 4 mm: 0 in the air, then 1 to 5."""
    bright_fluid: bool
    """Whether CSF is brighter than the brain, as on T2."""
    stripped: bool
    """Whether the brain itself forms the surface, with no skull or scalp over it."""


def find_seed(head: Head, solid: Mask) -> Seed:
    """Find the brain among the `solid` voxels of `head`, whose values are 0 in the air."""
    spacing = head.spacing
    solid = large_components(solid, 0.02)
    inside = head.envelope(between(solid), 8)
    layer = inside.astype(np.uint8)
    for _ in range(4):
        inside = erode(inside, 4, spacing)
        layer += inside
    if not (inside & solid).any() or not (layer == 1).any():
        no_brain()
    shallow = (layer < 4) | head.cut()
    shelter = _shelter(head, layer)
    sample = _sample_of_brain(head, inside & solid, layer > 2, shallow, shelter)
    relative = head.values / wide_mean(head.values, sample, 18, spacing)

    radius = 2.5
    parts = Components(erode((relative > 0.68) & (relative < 1.35), radius, spacing) & (layer > 2))
    overlap = parts.sum(sample)
    if not overlap.any():
        no_brain()
    core = parts.select(overlap == overlap.max())
    around = relative[dilate(close(core, 12, spacing), radius + 1.5, spacing)]
    middle = np.median(around)
    bright_fluid = bool(np.mean(around > 1.5 * middle) > np.mean(around < 0.6 * middle) + 0.005)

    islands = _islands(head, core, layer, shelter, bright_fluid)
    if not bright_fluid:  # What has crept in from outside is no brighter than cortex.
        core = large_components(core & (relative >= np.quantile(relative[core], 0.2)), 0.01)
    core = (core | islands) & (layer > 3)
    return Seed(core, layer, bright_fluid, _is_stripped(head, core, relative, layer, bright_fluid))


def _shelter(head: Head, layer: Layers) -> Floats:
    """How much darker than a voxel the brightest way from the skin to it gets, from 0 to 1."""
    smooth = blur(head.values, 1.5, head.spacing)
    height = (smooth * (100 / np.quantile(smooth[layer > 0], 0.9))).clip(1, 255).astype(np.uint8)
    ways = combine_neighbours(height, np.minimum, range(height.ndim))
    return np.divide(height - pass_heights(ways, layer < 3), height, dtype=np.float32)


def _sample_of_brain(head: Head, inner: Mask, deep: Mask, shallow: Mask, shelter: Floats) -> Mask:
    """The brightest of the large, deep bodies of even intensity: as a rule, white matter."""
    values, spacing = head.values, head.spacing
    levels = np.quantile(values[inner], [0.25, 0.5, 0.7, 0.88])
    bodies, scores, exposure = [], np.zeros(len(levels)), np.zeros(len(levels))
    for index, level in enumerate(levels):
        even = (values > 0.78 * level) & (values < 1.15 * level)
        parts = Components(erode(even, 1.2, spacing) & deep)
        contact = parts.contact(shallow, spacing)
        merit = parts.sum(inner) * (1 - contact) ** 3 * (0.05 + parts.mean(shelter))
        scores[index], exposure[index] = merit.max(), contact[merit.argmax()]
        bodies.append(parts.select(merit == merit.max()))
    best = scores.argmax()
    if not scores[best]:
        no_brain()
    fit = scores >= 0.25 * scores[best]
    if exposure[best] < 0.2:  # No neck muscle, then; so what is far brighter is fluid.
        fit &= levels < 1.7 * levels[best]
    return bodies[np.flatnonzero(fit)[-1]]


def _islands(head: Head, body: Mask, layer: Layers, shelter: Floats, bright_fluid: bool) -> Mask:
    """The parts of the brain that a slice cuts off from its main `body`.

    Muscle differs: it lies against fat, the skin or the neck, and no bone shelters it.
    """
    spacing = head.spacing
    relative = head.values / wide_mean(head.values, body, 24, spacing)
    fat = dilate(find_fat(relative, 1.3, layer, spacing), 4.5, spacing) & (not bright_fluid)
    near, usual = dilate(body, 35, spacing), shelter[body].mean()
    islands = np.zeros_like(body)
    # The low level finds poles of cortex alone; what it joins to the body is left to the high one.
    for low, overlap in ((0.42, 0.3), (0.7, 1.0)):
        parts = Components(erode((relative > low) & (relative < 1.3), 2.5, spacing) & (layer > 2))
        share, sheltered = (parts.sizes / np.count_nonzero(body)).clip(0, 1), parts.mean(shelter)
        white = (parts.mean(relative > 0.85) > 0.25) & ((sheltered > 0.55 * usual) | bright_fluid)
        grey = (parts.mean(relative > 0.6) > 0.25) & (sheltered > 0.5)
        # The other hemisphere, large, close and as sheltered, is forgiven more contact.
        leeway = share * ((sheltered > 0.86 * usual) | bright_fluid) * (parts.mean(near) > 0.3)
        islands |= parts.select(
            (white | grey)
            & (share > np.where(parts.sum(head.cut()), 0.4, 0.03))
            & (parts.contact(fat, spacing) < 0.05 + 0.1 * leeway)
            & (parts.contact(layer < 4, spacing) < 0.03 + 0.25 * leeway)
            & (parts.mean(near) > 0.1)
            & (parts.mean(body) <= overlap)
        )
    return islands & (relative > 0.66)


def find_fat(relative: Floats, level: float, layer: Layers, spacing: Spacing) -> Mask:
    """What exceeds `level` and joins the scalp or something brighter than any white matter."""
    bright = relative > level
    return spread(bright & ((layer < 4) | (relative > 1.33 * level)), bright, 20, spacing)


def _is_stripped(
    head: Head, core: Mask, relative: Floats, layer: Layers, bright_fluid: bool
) -> bool:
    """Whether no dark line, or nothing beyond it, lies between `core` and the surface."""
    spacing = head.spacing
    inside = close(watershed(relief(relative, spacing), core, layer < 2), 6, spacing)
    line = inside & ~erode(inside, max(2, min(spacing)), spacing)
    if not line.any():
        no_brain()
    darkest = combine_neighbours(relative, np.minimum, range(relative.ndim))
    surface = np.clip(0.7 * np.median(relative[layer == 1]), 0.24, 0.4)
    brightness = np.median(darkest[line]) / surface  # About 0.3 for a skull and 1.3 without.
    # A scalp is brighter than the brain, or far darker if its fat is suppressed.
    under_surface = np.median(relative[layer == 2]) if (layer == 2).any() else 1
    if under_surface < 0.4:
        return False
    air = relative[layer == 0]
    if np.count_nonzero(air > 0.005) >= 0.6 * air.size:
        # Stripping would have cleared the air. Noise may have been added, but on T2 it is unsafe
        # to assume so, as fluid and marrow hide the skull.
        return bool(brightness > 1.1 and under_surface < 1.05 and not bright_fluid)
    scalp = relative[~dilate(inside, 5, spacing)].sum() / relative[inside].sum()
    return bool(brightness > np.interp(scalp, [0.03, 0.15, 0.3], [0.45, 0.65, 0.85]))


def relief(relative: Floats, spacing: Spacing) -> NDArray[np.uint8]:
    """Heights for a watershed: all tissue is level ground, and what is black cannot be crossed."""
    return (60 * blur(relative.clip(0, 0.75), 1.2, spacing)).astype(np.uint8) * (relative > 0.15)
