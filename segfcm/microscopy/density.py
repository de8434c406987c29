"""The optical density of a bright-field picture, and whether its colours are those of stains."""

import numpy as np
from numpy.typing import ArrayLike

from segfcm.errors import InputError
from segfcm.grid import Grid, as_stack, from_stack
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Spacing

STAINED = 0.06
"""The optical density, in the most absorbed channel, that parts tissue from glass."""

_DARKEST = 1.5  # A camera records little but noise above this density.


def optical_density(image: ArrayLike, *, mask: ArrayLike | None = None) -> Floats:
    """Convert a bright-field picture to the optical density of each colour.

    By Beer and Lambert's law, the density is proportional to the amount of stain. White is taken
    from the brightest fiftieth of the picture, so that the lamp's colour and strength drop out.

    Parameters
    ----------
    image : array, shape ([z,] y, x, 3)
        Red, green and blue, with 0 for black.
    mask : array of bool, shape ([z,] y, x), optional
        The pixels that count.

    Returns
    -------
    array of float32, shape ([z,] y, x, 3)
        -log10 of the share of light that passes, at most 1.5; 0 outside `mask`.

    Examples
    --------
    >>> optical_density([[[200, 200, 200], [20, 200, 200]]])[0, 1].round(2).tolist()
    [1.0, 0.0, 0.0]
    """
    return from_stack(density_of(*colour_stack(image, mask, None)), image, -1)


def density_of(stack: Floats, grid: Grid) -> Floats:
    """`optical_density` of (3, z, y, x) colours."""
    sample = stack.reshape(3, -1)[:, subsample(grid.sample, 20_011)]
    light = sample.sum(axis=0)
    white = np.median(sample[:, light >= np.quantile(light, 0.98)], axis=1)
    # Where no glass shows, the palest stain must not pass for the lamp's colour.
    white = white.clip(max(0.9 * white.max(), 1e-30))
    white = white[:, None, None, None]
    density = np.maximum(stack, white * 10**-_DARKEST)
    np.log10(np.divide(white, density, out=density), out=density)
    return np.multiply(density, grid.mask, out=density)


def pink_share(density: Floats) -> float:
    """The share of the stained samples, (3, n), that absorb green much the most, as eosin does."""
    red, green, blue = density[:, density.max(axis=0) > STAINED]
    return np.count_nonzero(green > 1.3 * np.maximum(red, blue)) / max(len(green), 1)


def colour_stack(
    image: ArrayLike, mask: ArrayLike | None, spacing: Spacing | None
) -> tuple[Floats, Grid]:
    """A public function's picture as (3, z, y, x), and its grid."""
    if np.shape(image)[-1:] != (3,):
        raise InputError(f"stains need red, green and blue last, got shape {np.shape(image)}")
    stack, grid = as_stack(image, mask, spacing, -1)
    if not grid.count:
        raise InputError("the mask is empty, or every pixel is NaN; nothing is left to measure")
    return stack, grid


def has_stain_colours(image: ArrayLike) -> bool:
    """Whether the colours of a picture, (y, x, 3), could be of haematoxylin, eosin and DAB."""
    pixels = subsample(np.reshape(image, (-1, 3)).T, 4001).astype(np.float32)
    pixels = pixels[:, None, None, pixels.max(axis=0) > 0]  # Black is padding, and NaN is missing.
    if pixels.size < 3 * 256:
        return False
    density = density_of(pixels, Grid(np.ones(pixels.shape[1:], bool))).reshape(3, -1)
    red, green, blue = stained = density[:, density.max(axis=0) > 0.04]
    if len(red) < 32 or np.mean(density.min(axis=0) > 0.5) > 0.3:
        return False
    # Each stain absorbs green about as much as the mean of red and blue, or more.
    greenish = np.mean(green < (red + blue) / 2 - 0.06 * stained.max(axis=0) - 0.01)
    if pink_share(density) > 0.5:
        return bool(greenish < 0.05)
    return bool(
        greenish < 0.2
        and np.mean(green < 0.6 * red) < 0.15  # The blue of the sky, unlike that of nuclei.
        and np.mean((red > 1.25 * blue) & (green > blue)) > 0.02
        and np.mean(density.max(axis=0) < 0.1) > 0.12  # Without eosin, much tissue is clear.
    )
