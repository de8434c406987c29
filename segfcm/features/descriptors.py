"""What tells neighbouring superpixels apart: their histograms, and the contrast between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.features.superpixels import Superpixels
from segfcm.jit import kernel, scalar
from segfcm.kernels.formulas import ONE, f32, log2
from segfcm.ndimage.types import Doubles, Floats, Labels

_LIGHTNESS_BINS, _CHROMA_BINS, _KEPT_COLOURS = 5, 7, 48
_DIRECTIONS, _STRENGTHS, _OCTAVES_PER_BIN = 4, 4, f32(1.8)
_GRADIENT_WEIGHT = f32(1.5)
# The weights of three log gradients in a border's contrast.
_SMOOTH_EDGE, _FINE_EDGE, _TEXTURE = 1.2, 0.4, 0.7


class RegionDescriptors(NamedTuple):
    """Lengths are in units of the side of a square as large as the mask, whose area is 1."""

    areas: Doubles
    """Shape (superpixels,)."""
    histograms: Floats
    """Shape (superpixels, bins): colours, then gradients."""
    pairs: NDArray[np.intp]
    """Shape (borders, 2): the superpixels that touch."""
    lengths: Doubles
    """Shape (borders,)."""
    contrasts: Doubles
    """Shape (borders,): the mean log gradient along the border, less that of the texture."""


def describe_regions(tiles: Superpixels) -> RegionDescriptors:
    """Describe each superpixel and each border between two."""
    canvas, labels, count = tiles.canvas, tiles.labels, len(tiles.sizes)
    sharp, soft = canvas.sharp[:, 0], canvas.soft[:, 0]
    # Bins are narrow near grey, where most colours of a photograph lie.
    chroma = np.arcsinh(soft[1:] / f32(20)) * f32(1.3) + f32(2.5)
    colours = np.zeros((count, _LIGHTNESS_BINS, _CHROMA_BINS, _CHROMA_BINS), f32)
    gradients = np.zeros((count, _DIRECTIONS, _STRENGTHS), f32)
    slopes = np.empty((2, *labels.shape), f32)
    _count(labels, sharp[0], soft, chroma, colours, gradients, slopes)
    flat = colours.reshape(count, -1)
    common = np.argsort(-flat.sum(axis=0), kind="stable")[:_KEPT_COLOURS]
    histograms = np.hstack([flat[:, common], _GRADIENT_WEIGHT * gradients.reshape(count, -1)])

    pairs, border, sides = _borders(labels, count)
    lengths = np.bincount(border, minlength=len(pairs))
    smooth, fine = np.log(slopes.reshape(2, -1).take(sides, axis=1) + f32(0.5)).mean(axis=1)
    edges = np.bincount(border, _SMOOTH_EDGE * smooth + _FINE_EDGE * fine, len(pairs)) / lengths
    texture = np.log(tiles.mean(slopes[:1])[0, pairs].mean(axis=1) + 0.5)
    return RegionDescriptors(
        tiles.sizes / canvas.grid.count,
        np.ascontiguousarray(histograms / tiles.sizes[:, None], f32),
        pairs,
        lengths / canvas.grid.count**0.5,
        edges - _TEXTURE * texture,
    )


def _borders(labels: Labels, count: int) -> tuple[NDArray[np.intp], ...]:
    """Find where superpixels touch.

    Returns the pairs of superpixels, (borders, 2). Then, for each two pixels that face each other
    across a border, the number of that border and their flat indices, (2, faces).
    """
    width, flat = labels.shape[1], labels.reshape(-1)
    beside = np.flatnonzero(flat[1:] != flat[:-1])
    beside, below = beside[beside % width < width - 1], np.flatnonzero(labels[1:] != labels[:-1])
    sides = np.hstack([[beside, beside + 1], [below, below + width]])
    sides = sides[:, flat[sides].min(axis=0) >= 0]
    ends = flat[sides].astype(np.intp)
    keys, border = np.unique(ends.min(axis=0) * count + ends.max(axis=0), return_inverse=True)
    return np.stack(np.divmod(keys, count), axis=1), border, sides


@scalar
def _between(place: f32, bins: int) -> tuple[int, f32]:
    """The lower of the two bins that share a value, and the share of the upper."""
    place = min(max(place, f32(0)), f32(bins - 1.001))
    return int(place), place - f32(int(place))


@kernel
def _count(
    labels: Labels,
    fine: Floats,
    soft: Floats,
    chroma: Floats,
    colours: Floats,
    gradients: Floats,
    slopes: Floats,
) -> None:
    """Fill the histograms, and `slopes` with the gradient magnitudes of `soft` and of `fine`."""
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            own = labels[y, x]
            if own < 0:
                slopes[0, y, x] = slopes[1, y, x] = 0
                continue
            i, u = _between(soft[0, y, x] / f32(25), _LIGHTNESS_BINS)
            j, v = _between(chroma[0, y, x], _CHROMA_BINS)
            k, w = _between(chroma[1, y, x], _CHROMA_BINS)
            for di in range(2):
                for dj in range(2):
                    share = (u if di else ONE - u) * (v if dj else ONE - v)
                    colours[own, i + di, j + dj, k] += share * (ONE - w)
                    colours[own, i + di, j + dj, k + 1] += share * w

            # A gradient across the mask's edge would be false, so it is taken as 0.
            up, down = max(y - 1, 0), min(y + 1, height - 1)
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            if min(labels[up, x], labels[down, x], labels[y, left], labels[y, right]) < 0:
                up, down, left, right = y, y, x, x
            dy, dx = fine[down, x] - fine[up, x], fine[y, right] - fine[y, left]
            slopes[1, y, x], total = np.sqrt(dy * dy + dx * dx) / f32(2), f32(0)
            for c in range(2, -1, -1):
                dy, dx = soft[c, down, x] - soft[c, up, x], soft[c, y, right] - soft[c, y, left]
                total += dy * dy + dx * dx
            slopes[0, y, x] = np.sqrt(total) / f32(2)

            # The cosine and sine of twice the lightness gradient's angle give its direction.
            cosine, sine = dx * dx - dy * dy, f32(2) * dx * dy
            direction = 2 * int(abs(sine) > abs(cosine)) + int(sine + cosine < 0)
            octaves = log2(f32(2) * np.sqrt(dy * dy + dx * dx) + ONE)
            level, upper = _between(octaves / _OCTAVES_PER_BIN, _STRENGTHS)
            gradients[own, direction, level] += ONE - upper
            gradients[own, direction, level + 1] += upper
