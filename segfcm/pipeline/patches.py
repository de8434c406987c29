"""Patches around chosen voxels, laid side by side so that they can be treated as one image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Size = NDArray[np.intp]


def wide_side(shape: Sequence[int]) -> int:
    """The side of a patch within which a method's neighbour terms can settle."""
    return 16 if np.count_nonzero(np.array(shape) > 1) == 3 else 40


def patch_size(shape: Sequence[int], side: int) -> Size:
    """The size of a patch of a (z, y, x) volume, with one more column to part it from the next."""
    return np.where(np.array(shape) > 1, side, 1) + np.array([0, 0, 1])


def patch_middle(size: Size) -> Size:
    """Where in a patch the chosen voxel lies."""
    return (size - np.array([1, 1, 2])) // 2


def cut(volume: NDArray[Any], middles: Sequence[NDArray[np.intp]], size: Size) -> NDArray[Any]:
    """The patches, (n, *size), around the z, y and x of `middles`; 0 past the volume's edges."""
    first = np.array(middles) - patch_middle(size)[:, None]
    last = np.subtract(volume.shape, size)[:, None]
    at_edge = ((first < 0) | (first > last)).any(axis=0)
    if at_edge.all():
        found = np.empty((first.shape[1], *size), volume.dtype)
    else:
        found = sliding_window_view(volume, tuple(size))[*first.clip(0, last)]
    # Padding the volume would copy it, so these few are read voxel by voxel.
    places = [
        start[:, None, None, None] + steps
        for start, steps in zip(
            first[:, at_edge], np.indices(tuple(size), sparse=True), strict=True
        )
    ]
    z, y, x = (at.clip(0, length - 1) for at, length in zip(places, volume.shape, strict=True))
    within = (z == places[0]) & (y == places[1]) & (x == places[2])
    found[at_edge] = np.where(within, volume[z, y, x], volume.dtype.type(0))
    return found


def side_by_side(patches: NDArray[Any]) -> NDArray[Any]:
    """(n, z, y, x) as one volume, with the patches in a row along x."""
    return np.moveaxis(patches, 0, 2).reshape(*patches.shape[1:3], -1)
