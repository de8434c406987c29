"""The field of view of a micrograph that was rotated, stitched or taken through an eyepiece."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from segfcm.ndimage.boxes import border
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.morphology import erode
from segfcm.ndimage.types import Mask

_BLACK = 0.2  # Of the median brightness.


def field_of_view(image: ArrayLike, *, channel_axis: int | None = None) -> Mask:
    """Leave out the black padding around a micrograph.

    Black is padding if it reaches the border and the rest is one lit field that fills a third of
    the picture. The black ground of a fluorescence image, between separate objects, is not.

    Parameters
    ----------
    image : array, shape ([z,] y, x), or with channels
        With 0 for black.
    channel_axis : int, optional
        The axis of any channels.

    Returns
    -------
    array of bool, shape ([z,] y, x)
        False on the padding.

    Examples
    --------
    >>> lit = np.random.default_rng(0).normal(100, 5, (40, 40))
    >>> int(field_of_view(np.pad(lit, [(0, 0), (0, 20)])).sum(axis=1)[0])
    38
    """
    image = np.asarray(image)
    if channel_axis is not None:
        image = np.asarray(reduce(np.maximum, np.moveaxis(image, channel_axis, 0)))
    whole, plain = np.ones(image.shape, bool), np.squeeze(image)
    sparse = plain[
        tuple(slice(None, None, max(length // 100, 1)) for length in plain.shape)
    ].astype(np.float32)
    if sparse.ndim < 2 or not (border(sparse) == 0).any() or np.mean(sparse > 0) < 1 / 3:
        return whole
    black = _BLACK * np.median(sparse[sparse > 0])
    levels = np.unique(sparse[sparse > 0])
    # A ground of a few counts falls to 0 by its own noise.
    if len(levels) < 2 or black < 2 * np.diff(levels).min():
        return whole
    lit = sparse > black
    field = fill_holes(lit)
    # Padding ends in a step, whereas a dark ground fades into black.
    fading = np.count_nonzero(~field & (sparse != 0))
    if fading > 0.1 * np.count_nonzero(sparse == 0):
        return whole
    if Components(ndimage.binary_opening(field)).sizes.max() < 0.95 * np.count_nonzero(field):
        return whole
    # Interpolation darkens the outermost voxels.
    return erode(fill_holes(plain > black), 2, [1] * sparse.ndim).reshape(image.shape)
