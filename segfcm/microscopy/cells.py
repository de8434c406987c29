"""How far each voxel stands out from an uneven ground, as a share of its object's own height."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.grid import Grid, as_stack
from segfcm.microscopy.blobs import WINDOW, Polarity, find_blobs
from segfcm.microscopy.ground import CoarseImage, noise_left
from segfcm.ndimage.filters import LocalMean, blur
from segfcm.ndimage.types import Floats, Spacing
from segfcm.preprocess.noise import noise_at_lag

_BLOCKS_A_RADIUS = 4
_FULL = 0.8  # Of an object's height. Its border then lies at 0.4, where people draw it.
_FAINTEST = 0.7  # Of the usual height: a fainter object is still judged against this.
_ABOVE_NOISE = 11  # In deviations. Half of it is reached by under one voxel in ten million.


def object_contrast(
    image: ArrayLike,
    *,
    diameter: float | None = None,
    polarity: Polarity = "auto",
    mask: ArrayLike | None = None,
    spacing: Spacing | None = None,
) -> Floats:
    """Map an image of objects on an uneven ground to 0 on the ground and 1 in each object.

    The ground is a top-hat filter's [1]_, at a scale that follows from the objects. What rises
    above it is divided by the height of the nearest object, so that faint and bright objects get
    like borders. Noise alone stays under 0.5.

    Parameters
    ----------
    image : array, shape ([z,] y, x)
        One channel, in any unit.
    diameter : float, optional
        The width of a typical object, in the units of `spacing`. By default it is measured.
    polarity : {"auto", "bright", "dark"}
        Whether the objects are brighter or darker than their ground.
    mask : array of bool, shape ([z,] y, x), optional
        The voxels that count.
    spacing : sequence of float, optional
        The size of a voxel along each axis.

    Returns
    -------
    array of float32, shape ([z,] y, x)
        From 0 to 1, and 0 outside `mask`.

    References
    ----------
    .. [1] F. Meyer, "Iterative image transformations for an automatic screening of cervical
       smears", J. Histochem. Cytochem. 27, 1979.

    Examples
    --------
    >>> from skimage.data import coins
    >>> from segfcm.objects import find_objects
    >>> int(find_objects(object_contrast(coins()) > 0.5).max())
    24
    """
    if diameter is not None and not diameter > 0:
        raise InputError(f"diameter must be positive, got {diameter}")
    if polarity not in ("auto", "bright", "dark"):
        raise InputError(f"polarity must be auto, bright or dark, got {polarity!r}")
    stack, grid = as_stack(image, mask, spacing)
    if not grid.count:
        raise InputError("the mask is empty, or every voxel is NaN; nothing is left to measure")
    return contrast_of(stack[0], grid, diameter, polarity).reshape(np.shape(image))


def contrast_of(volume: Floats, grid: Grid, diameter: float | None, polarity: Polarity) -> Floats:
    """`object_contrast` of a (z, y, x) volume that is 0 outside its grid's mask."""
    blobs = find_blobs(volume, grid, polarity)
    radius = diameter / 2 if diameter else blobs.radius
    step = max(radius / _BLOCKS_A_RADIUS, 2 * grid.finest)
    coarse = CoarseImage.of(volume, grid, step).times(blobs.sign)
    ground, found = coarse.ground(WINDOW * radius if diameter else blobs.window)
    heights = (coarse.values - ground) * coarse.grid.mask
    usual = float(np.median(heights[found])) if found.any() else 0.0

    # Smooth as little as keeps the noise below the faintest object.
    noise = _ABOVE_NOISE * float(noise_at_lag(volume[None], grid, 1)[0])
    sigma = max(0.7 * grid.finest, radius / 16)
    while noise * noise_left(grid, sigma) > _FULL * _FAINTEST * usual and sigma < radius / 4:
        sigma *= 1.25
    least = max(_FULL * _FAINTEST * usual, noise * noise_left(grid, sigma))
    least = max(least, _ABOVE_NOISE * coarse.noise)

    # The opening takes out bright specks, such as nucleoli. Small objects are smooth enough.
    own = (
        ndimage.grey_opening(heights, coarse.window(0.6 * radius))
        if radius > 3.9 * step
        else heights
    )
    own = blur(ndimage.grey_dilation(own, coarse.window(2 * radius)), radius / 4, coarse.grid.steps)
    contrast = LocalMean(grid.mask, sigma, grid.steps)(volume)
    contrast = contrast - coarse.enlarged(blobs.sign * ground, volume.shape)
    contrast *= coarse.enlarged(blobs.sign / np.maximum(_FULL * own, least), volume.shape)
    contrast *= grid.mask
    return contrast.clip(0, 1, out=contrast)
