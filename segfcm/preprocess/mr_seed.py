"""The first step of MR brain extraction: voxels that are surely brain, and the contrast.

Intensities are only ever compared with the local level of the tissue found so far, so neither the
scanner's scale nor its bias field matters. Lengths are in millimetres.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segfcm.preprocess.coarse import Values, blur, local_mean
from segfcm.preprocess.flood import flood
from segfcm.preprocess.head import Head, no_brain
from segfcm.preprocess.morphology import (
    Mask,
    Parts,
    Spacing,
    between,
    close,
    dilate,
    erode,
    large_parts,
    shifts,
)


@dataclass(frozen=True, eq=False)
class Seed:
    """Where extraction starts. The arrays lie on the head's blocks."""

    core: Mask
    """Surely brain."""
    layer: NDArray[np.uint8]
    """The depth under the skin in layers of 4 mm: 0 in the air, then 1 to 5."""
    bright_fluid: bool
    """Whether CSF is brighter than the brain, as on T2."""
    stripped: bool
    """Whether the brain itself forms the surface, with no skull or scalp over it."""


def find_seed(head: Head, solid: Mask) -> Seed:
    """Find the brain among the `solid` voxels of `head`, whose values are 0 in the air."""
    spacing = head.spacing
    solid = large_parts(solid, 0.02)
    inside = head.envelope(between(solid), 8)
    layer = inside.astype(np.uint8)
    for _ in range(4):
        inside = erode(inside, 4, spacing)
        layer += inside
    if not (inside & solid).any() or not (layer == 1).any():
        no_brain()
    shallow = (layer < 4) | head.cut()
    sample = _sample_of_brain(head, inside & solid, layer > 2, shallow)
    relative = head.values / local_mean(head.values, sample, 18, spacing)

    bright, radius = relative > 1.35, 3 if head.whole else 2.5
    parts = Parts(erode((relative > 0.68) & ~bright, radius, spacing) & (layer > 2))
    if not (main := parts.sum(sample).argmax()):
        no_brain()
    chosen = np.arange(parts.sizes.size) == main
    body = parts.select(chosen)
    around = relative[dilate(close(body, 12, spacing), radius + 1.5, spacing)]
    middle = np.median(around)
    bright_fluid = np.mean(around > 1.5 * middle) > np.mean(around < 0.6 * middle) + 0.005

    # A slice can cut the brain into islands. Muscle differs in lying against fat, skin or the neck.
    foreign = shallow if bright_fluid else shallow | dilate(bright, radius + 2, spacing)
    share, level = parts.sizes / parts.sizes[main], parts.mean(relative)
    chosen |= (
        (share > np.where(parts.sum(head.cut()), 0.4, 0.03))
        & (parts.contact(foreign, spacing) < 0.2)
        & (level > 0.8 * level[main])
    )
    core = parts.select(chosen)
    if not bright_fluid:  # What has crept in from outside is no brighter than cortex.
        core &= relative >= np.quantile(relative[core], 0.2)
    core = large_parts(core & (layer > 3), 0.01)
    # Stripping clears the air as well. Uncleared scans need stronger evidence, which T2 cannot give.
    cleared = np.count_nonzero(head.values[layer == 0]) < 0.6 * np.count_nonzero(layer == 0)
    most = 0.85 if cleared else np.inf if bright_fluid else 1.1
    return Seed(
        core, layer, bool(bright_fluid), _skull_brightness(head, core, relative, layer) > most
    )


def _sample_of_brain(head: Head, inner: Mask, deep: Mask, shallow: Mask) -> Mask:
    """The brightest of the large, deep bodies of even intensity: as a rule, white matter."""
    spacing = head.spacing
    values = head.values / local_mean(head.values, inner, 25, spacing) ** 0.1
    levels = np.quantile(values[inner], [0.25, 0.5, 0.7, 0.88])
    bodies, scores, exposure = [], np.zeros(len(levels)), np.zeros(len(levels))
    for index, level in enumerate(levels):
        even = (values > 0.78 * level) & (values < 1.15 * level)
        parts = Parts(erode(even, 3 if head.whole else 1.2, spacing) & deep)
        contact = parts.contact(shallow, spacing)
        merit = parts.sum(inner) * (1 - contact) ** 3
        scores[index], exposure[index] = merit.max(), contact[merit.argmax()]
        bodies.append(parts.select(merit == merit.max()))
    best = scores.argmax()
    if not scores[best]:
        no_brain()
    fit = scores >= 0.25 * scores[best]
    if exposure[best] < 0.05:  # No neck muscle, then; so what is far brighter is fluid.
        fit &= levels < 1.7 * levels[best]
    return bodies[np.flatnonzero(fit)[-1]]


def _skull_brightness(head: Head, core: Mask, relative: Values, layer: NDArray[np.uint8]) -> float:
    """The darkest line between `core` and the surface: about 0.3 for a skull, 1.3 without."""
    inside = close(flood(relief(relative, head.spacing), core, layer < 2), 6, head.spacing)
    line = inside & ~erode(inside, max(2, min(head.spacing)), head.spacing)
    if not line.any():
        no_brain()
    darkest = relative.copy()
    for axis in range(relative.ndim):
        before = darkest.copy()
        for here, there in shifts(axis):
            np.minimum(darkest[here], before[there], out=darkest[here])
    return float(
        np.median(darkest[line]) / np.clip(0.7 * np.median(relative[layer == 1]), 0.24, 0.4)
    )


def relief(relative: Values, spacing: Spacing) -> NDArray[np.uint8]:
    """Heights for a watershed: all tissue is level ground, and what is black cannot be crossed."""
    return (60 * blur(relative.clip(0, 0.75), 1.2, spacing)).astype(np.uint8) * (relative > 0.15)
