"""Patches around chosen voxels, laid side by side so that they can be treated as one image."""

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.types import Mask


def wide_side(shape: tuple[int, ...]) -> int:
    """The side of a patch within which a method's neighbour terms can settle."""
    return 16 if np.count_nonzero(np.array(shape) > 1) == 3 else 40


def patch_shape(shape: tuple[int, ...], side: int) -> NDArray[np.intp]:
    """The (z, y, x) size of a patch, with one more column that parts it from the next."""
    return np.where(np.array(shape) > 1, side, 1) + np.array([0, 0, 1])


def patch_middle(size: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where in a patch of this shape the chosen voxel lies."""
    return (size - np.array([1, 1, 2])) // 2


def patch_index(
    mask: Mask, middles: NDArray[np.intp], side: int, shape: tuple[int, ...] | None = None
) -> tuple[NDArray[np.intp], Mask]:
    """Flat indices into a (z, y, x) `mask` of patches side by side along x, and which count.

    `middles` are flat indices. `shape` is that of the whole volume, if `mask` is of a part.
    """
    size = patch_shape(shape or mask.shape, side)
    z, y, x = (np.arange(n) - at for n, at in zip(size, patch_middle(size), strict=True))
    offsets = z[:, None, None, None], y[:, None, None], x
    index, inside = np.zeros((), np.intp), np.arange(size[2]) < size[2] - 1
    places = np.unravel_index(middles, mask.shape)
    for place, offset, length in zip(places, offsets, mask.shape, strict=True):
        wanted = place[:, None] + offset
        inside = inside & (wanted >= 0) & (wanted < length)
        index = index * length + wanted.clip(0, length - 1)
    inside &= mask.reshape(-1)[index]
    return index.reshape(*size[:2], -1), inside.reshape(*size[:2], -1)
