"""The box around a mask, and the faces of an array."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.types import Box, Mask, Spacing


def bounding_box(mask: Mask, margin: float = 0, spacing: Spacing | None = None) -> Box:
    """Find the smallest box around a mask.

    Parameters
    ----------
    mask : bool array of shape ([z,] y, x)
    margin : float
        Added on every side, in the units of `spacing`.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.

    Returns
    -------
    box : tuple of slice
        Cut at the border of the image. An empty mask gives empty slices.

    Examples
    --------
    >>> bounding_box(np.pad([[True]], 3), 1)
    (slice(2, 5, None), slice(2, 5, None))
    """
    box = []
    for length in (1.0,) * mask.ndim if spacing is None else spacing:
        used = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
        if not used.size:
            return (slice(0, 0),) * mask.ndim
        first, last, extra = int(used[0]), int(used[-1]), math.ceil(margin / length)
        box.append(slice(max(first - extra, 0), min(last + 1 + extra, len(mask))))
        mask = np.asarray(mask[first : last + 1].any(axis=0))
    return tuple(box)


def flat_indices(
    places: Sequence[NDArray[np.intp]], box: Box, shape: Sequence[int]
) -> NDArray[np.intp]:
    """The flat indices, in an array of `shape`, of `places` along each axis of its `box`."""
    shifted = tuple(at + (part.start or 0) for at, part in zip(places, box, strict=True))
    return np.asarray(np.ravel_multi_index(shifted, shape))


def faces(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of the first and the last slice along each axis."""
    return [np.moveaxis(array, axis, 0)[end] for axis in range(array.ndim) for end in (0, -1)]


def border(array: NDArray[Any]) -> NDArray[Any]:
    """The values on the faces of `array`, in a row."""
    return np.concatenate([face.ravel() for face in faces(array)])
