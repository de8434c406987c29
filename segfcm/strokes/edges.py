"""From a cut through blocks to one through voxels, on the image's own edges."""

import numpy as np

from segfcm.ndimage.types import Floats
from segfcm.strokes.blocks import Blocks

_MOST_SHIFT = 0.9
"""Below 1, so that a voxel's value can move the border but never opens a hole away from it."""


def onto_voxels(blocks: Blocks, odds: Floats) -> Floats:
    """Interpolate log odds from the blocks, moving the border to where the values change sides.

    Each voxel near the border is compared with the local mean of both sides, as in a linear
    discriminant. A clean edge is thus found to the voxel, and a noisy one stays smooth.
    """
    inside = odds > 0
    share = blocks.blurred(inside[None], 0.8)[0]
    squares = np.array([blocks.mean(channel * channel) for channel in blocks.values])
    means, variances = [], []
    # Blocks on the border hold both sides, so they count little.
    for weight in (share**6 * inside, (1 - share) ** 6 * ~inside):
        sums = blocks.blurred(np.vstack([weight, blocks.means * weight, squares * weight]), 1.5)
        mean, square = np.split(sums[1:] / sums[0].clip(1e-20), 2)
        means.append(mean)
        variances.append((square - mean * mean).clip(0))
    gap, middle = means[0] - means[1], (means[0] + means[1]) / 2
    gains = gap / (4 * len(gap) * (sum(variances) / 2 + 0.02 * gap * gap) + 1e-20)
    evidence = blocks.enlarged(-(gains * middle).sum(axis=0))
    for gain, channel in zip(gains, blocks.values, strict=True):
        evidence += blocks.enlarged(gain) * channel
    side = blocks.enlarged(2 * share - 1) + evidence.clip(-_MOST_SHIFT, _MOST_SHIFT)
    return side.clip(-1, 1) * blocks.enlarged(np.abs(odds).clip(0.1, 16))
