"""What tells neighbouring superpixels apart: their histograms, and the contrast between them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.features.superpixels import Superpixels
from segfcm.jit import kernel, scalar
from segfcm.kernels.formulas import ONE, f32

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Labels = NDArray[np.int32]

_LIGHTNESS_BINS, _CHROMA_BINS, _KEPT_COLOURS = 5, 7, 48
_DIRECTIONS, _STRENGTHS = 4, 4
P = dict(tex=1.5, g1=1.2, g0=0.4, gs=0.6)


class Cues(NamedTuple):
    """Lengths are in units of the side of a square as large as the mask, whose area is 1."""

    areas: Doubles
    """Shape (superpixels,)."""
    histograms: Floats
    """Shape (superpixels, bins): colours, then gradients."""
    moments: Doubles
    """Shape (superpixels, 4): the mean colour, and the mean of its square with noise added."""
    pairs: NDArray[np.intp]
    """Shape (borders, 2): the superpixels that touch."""
    lengths: Doubles
    """Shape (borders,)."""
    contrasts: Doubles
    """Shape (borders,): the mean log gradient along the border, less that of the texture."""


def measure_cues(tiles: Superpixels) -> Cues:
    """Describe each superpixel and each border between two."""
    canvas, labels, count = tiles.canvas, tiles.labels, len(tiles.sizes)
    sharp, soft = canvas.sharp[:, 0], canvas.soft[:, 0]
    down, across = _slopes(soft, canvas.mask)
    gradient = np.sqrt((down * down + across * across).sum(axis=0))
    fine = _norm(*_slopes(sharp[:1], canvas.mask))

    # Bins are narrow near grey, where most colours of a photograph lie.
    chroma = np.arcsinh(soft[1:] / f32(20)) * f32(1.3) + f32(2.5)
    strength = np.log(_norm(down, across) + f32(0.25)) * f32(0.8) + f32(1.1)
    colours = np.zeros((count, _LIGHTNESS_BINS, _CHROMA_BINS, _CHROMA_BINS), f32)
    gradients = np.zeros((count, _DIRECTIONS, _STRENGTHS), f32)
    _count(labels, soft[0] / f32(25), *chroma, down[0], across[0], strength, colours, gradients)
    flat = colours.reshape(count, -1)
    common = np.argsort(-flat.sum(axis=0), kind="stable")[:_KEPT_COLOURS]
    histograms = np.hstack([flat[:, common], f32(P["tex"]) * gradients.reshape(count, -1)])

    pairs, border, sides = _borders(labels, count)
    lengths = np.bincount(border, minlength=len(pairs))
    edges = P["g1"] * np.log(gradient.take(sides) + 0.5) + P["g0"] * np.log(fine.take(sides) + 0.5)
    texture = np.log(tiles.mean(gradient[None])[0, pairs].mean(axis=1) + 0.5)
    contrasts = np.bincount(border, edges.mean(axis=0), len(pairs)) / lengths - P["gs"] * texture

    probe = canvas.grid.sample[:: canvas.grid.count // 4096 + 1]
    noise = np.median(np.square(sharp - soft).reshape(3, -1)[:, probe].sum(axis=0))
    moments = tiles.mean([*sharp, np.einsum("cyx,cyx->yx", sharp, sharp) + noise])
    return Cues(
        tiles.sizes / canvas.grid.count,
        np.ascontiguousarray(histograms / tiles.sizes[:, None], f32),
        np.ascontiguousarray(moments.T),
        pairs,
        lengths / canvas.grid.count**0.5,
        contrasts,
    )


def _slopes(planes: Floats, mask: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Central differences of (n, y, x) along y and x. The edge of the mask is no edge."""
    down, across = np.zeros_like(planes), np.zeros_like(planes)
    for out, values, inside in ((down, planes, mask), (across.mT, planes.mT, mask.T)):
        step = (values[:, 1:] - values[:, :-1]) * (f32(0.5) * (inside[1:] & inside[:-1]))
        out[:, 1:] = step
        out[:, :-1] += step
    return down, across


def _norm(down: Floats, across: Floats) -> Floats:
    return np.sqrt(down[0] * down[0] + across[0] * across[0])


def _borders(labels: Labels, count: int) -> tuple[NDArray[np.intp], ...]:
    """The pairs that touch; and for each two cells that face, their pair and their flat indices."""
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
    lightness: Floats,
    a: Floats,
    b: Floats,
    down: Floats,
    across: Floats,
    strength: Floats,
    colours: Floats,
    gradients: Floats,
) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            own = labels[y, x]
            if own < 0:
                continue
            i, u = _between(lightness[y, x], _LIGHTNESS_BINS)
            j, v = _between(a[y, x], _CHROMA_BINS)
            k, w = _between(b[y, x], _CHROMA_BINS)
            for di in range(2):
                for dj in range(2):
                    share = (u if di else ONE - u) * (v if dj else ONE - v)
                    colours[own, i + di, j + dj, k] += share * (ONE - w)
                    colours[own, i + di, j + dj, k + 1] += share * w
            # The cosine and sine of twice the angle sort it into four directions.
            cosine = across[y, x] ** 2 - down[y, x] ** 2
            sine = f32(2) * across[y, x] * down[y, x]
            direction = 2 * int(abs(sine) > abs(cosine)) + int(sine + cosine < 0)
            level, upper = _between(strength[y, x], _STRENGTHS)
            gradients[own, direction, level] += ONE - upper
            gradients[own, direction, level + 1] += upper
