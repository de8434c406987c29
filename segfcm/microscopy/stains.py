"""Haematoxylin with eosin or DAB, told apart by optical density."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.grid import Grid
from segfcm.microscopy.density import STAINED, colour_stack, density_of, pink_share
from segfcm.microscopy.levels import two_levels
from segfcm.ndimage.components import Components
from segfcm.ndimage.filters import LocalMean, blur
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Spacing
from segfcm.objects.splitting import hills, typical

Counterpart = Literal["eosin", "DAB"]

DAB_THRESHOLD = 0.6
"""The optical density that the core of a positive patch exceeds."""

# Ruifrok and Johnston's densities in red, green and blue, of one unit of each stain.
_HAEMATOXYLIN = (0.65, 0.70, 0.29)
_DAB = (0.27, 0.57, 0.78)
_EOSIN_RED = 0.2  # Of its green. Scanners show more than the 0.07 that they measured.
_FAINTEST_NUCLEI = {
    "eosin": 0.08,
    "DAB": 0.025,
}  # Against a counterstain, and against clear tissue.
_TILE = 512
_PATCH_EDGE = 0.3  # Of a patch's own peak, so that the halo of a dark nucleus does not count.
_FAINT = 0.6  # Of the threshold: the palest DAB that belongs to a patch.
_CYTOPLASM = 100  # A patch as large as this many nuclei is no clump of them.


@dataclass(frozen=True, eq=False)
class Stains:
    """What `separate_stains` finds."""

    names: tuple[str, str, str]
    """ "background", "haematoxylin", and "eosin" or "DAB"."""
    shares: Floats
    """Shape (3, [z,] y, x): how far each pixel belongs to each name. They sum to 1."""
    warnings: tuple[str, ...] = ()


def separate_stains(
    image: ArrayLike,
    counterpart: Counterpart | None = None,
    *,
    dab_threshold: float = DAB_THRESHOLD,
    diameter: float | None = None,
    mask: ArrayLike | None = None,
    spacing: Spacing | None = None,
) -> Stains:
    """Share each pixel of a stained section among background, haematoxylin, and eosin or DAB.

    The stains are unmixed from the optical density [1]_. Haematoxylin is judged against the
    tissue around it, by two fuzzy clusters. DAB is judged on an absolute scale, so that slides
    can be compared and a negative one has none.

    Parameters
    ----------
    image : array, shape ([z,] y, x, 3)
        Red, green and blue, with 0 for black.
    counterpart : {"eosin", "DAB"}, optional
        The stain beside haematoxylin. By default it is eosin if the tissue is pink.
    dab_threshold : float
        A patch of DAB counts if its core exceeds this optical density.
    diameter : float, optional
        The width of a typical nucleus, in the units of `spacing`. By default it is measured.
    mask : array of bool, shape ([z,] y, x), optional
        The pixels that count.
    spacing : sequence of float, optional
        The size of a pixel along each axis.

    Returns
    -------
    Stains
        The `names`, their `shares`, which are 0 outside `mask`, and `warnings`.

    References
    ----------
    .. [1] A. C. Ruifrok and D. A. Johnston, "Quantification of histochemical staining by color
       deconvolution", Anal. Quant. Cytol. Histol. 23, 2001.

    Examples
    --------
    >>> from skimage.data import immunohistochemistry
    >>> separate_stains(immunohistochemistry()).names
    ('background', 'haematoxylin', 'DAB')
    """
    if counterpart not in (None, "eosin", "DAB"):
        raise InputError(f"counterpart must be eosin or DAB, got {counterpart!r}")
    found = stains_of(*colour_stack(image, mask, spacing), counterpart, dab_threshold, diameter)
    return Stains(found.names, found.shares.reshape(3, *np.shape(image)[:-1]), found.warnings)


def stains_of(
    stack: Floats,
    grid: Grid,
    counterpart: Counterpart | None,
    dab_threshold: float,
    diameter: float | None,
) -> Stains:
    """`separate_stains` of (3, z, y, x) colours."""
    density = density_of(stack, grid)
    red, green, blue = density
    if counterpart is None:
        pink = pink_share(density.reshape(3, -1)[:, subsample(grid.sample, 20_011)])
        counterpart = "eosin" if pink > 0.25 else "DAB"
    # Red is haematoxylin's channel, once the little that the other stain absorbs is taken off.
    nuclear = red - (_EOSIN_RED * green if counterpart == "eosin" else _DAB[0] / _DAB[2] * blue)
    faintest = _FAINTEST_NUCLEI[counterpart]
    radius = diameter / 2 if diameter else _radius(nuclear, grid, faintest)
    nuclei = _nuclei(nuclear, grid, radius, faintest)
    smooth = LocalMean(grid.mask, radius / 6, grid.steps)
    warnings: list[str] = []
    if counterpart == "eosin":
        other = (smooth(green) / (2 * STAINED)).clip(0, 1) * (1 - nuclei)
    else:
        leak = _HAEMATOXYLIN[2] / _HAEMATOXYLIN[0]
        brown = smooth((blue - leak * red) / (_DAB[2] - leak * _DAB[0]))
        other, warnings = _positive(brown, grid, radius, dab_threshold)
        nuclei *= 1 - other
    shares = np.stack([np.maximum(grid.mask - nuclei - other, 0), nuclei, other])
    return Stains(("background", "haematoxylin", counterpart), shares, tuple(warnings))


def _radius(nuclear: Floats, grid: Grid, faintest: float) -> float:
    """That of the typical nucleus, from a first cut of the busiest tile."""
    guess = 8 * grid.finest
    corners = product(*(range(0, max(length - _TILE // 2, 1), _TILE) for length in nuclear.shape))
    tiles = [tuple(slice(start, start + _TILE) for start in corner) for corner in corners]
    tile = max(tiles, key=lambda box: nuclear[box][:, ::8, ::8].std())
    if not (grid := Grid(np.ascontiguousarray(grid.mask[tile]), grid.steps)).count:
        return guess
    nuclear = nuclear[tile]
    _, sizes, radii, _ = hills(_nuclei(nuclear, grid, guess, faintest) > 0.5, grid.steps)
    return max(typical(radii, sizes), 2 * grid.finest) if sizes.any() else guess


def _nuclei(nuclear: Floats, grid: Grid, radius: float, faintest: float) -> Floats:
    """0 at the level of the tissue around the nuclei, and 1 at theirs."""
    blocks = np.minimum(block_sizes(grid.steps, radius), nuclear.shape).tolist()
    steps = np.multiply(grid.steps, blocks).tolist()
    total, cover = (blur(shrink(part, blocks), 3 * radius, steps) for part in (nuclear, grid.mask))
    # Cytoplasm takes up some haematoxylin too. The whole mean would cancel crowded nuclei.
    around = enlarge(total / (2 * cover.clip(1e-6)), blocks, nuclear.shape)
    level = LocalMean(grid.mask, radius / 4.5, grid.steps)(nuclear) - around
    low, high = two_levels(level.reshape(-1)[grid.sample])
    if high - low < faintest:  # The two clusters are both of the tissue.
        low, high = (low + high) / 2, (low + high) / 2 + 2 * faintest
    level -= low
    level /= high - low
    return level.clip(0, 1, out=level) * grid.mask


def _positive(
    brown: Floats, grid: Grid, radius: float, threshold: float
) -> tuple[Floats, list[str]]:
    """The share of DAB, from its density, and warnings."""
    core = LocalMean(grid.mask, radius / 3, grid.steps)(brown)
    window = [size | 1 for size in block_sizes(grid.steps, 3 * radius)]
    peak = blur(ndimage.maximum_filter(core, window), radius / 2, grid.steps)
    share = (brown / np.maximum(_PATCH_EDGE * peak, _FAINT * threshold) - 0.5).clip(0, 1)
    patches = Components(share > 0.5)
    strong = patches.sum(core > threshold) > 0
    faint = patches.select(~strong)
    share[faint] = 0.25
    warnings, positive = [], patches.sizes[strong]
    if (left_out := np.count_nonzero(faint)) > max(positive.sum(), grid.count / 200):
        warnings.append(
            f"{left_out / grid.count:.1%} of the area holds DAB too faint to count; "
            f"to count it, lower --dab-threshold from {threshold:g} for all slides of the study"
        )
    nucleus = np.minimum(2 * radius / np.array(grid.steps), share.shape).clip(1).prod()
    if positive[positive > _CYTOPLASM * nucleus].sum() > positive.sum() / 2:
        warnings.append(
            "the DAB covers more than nuclei, so the positive share by count means little; "
            "use the share by area"
        )
    return share, warnings
