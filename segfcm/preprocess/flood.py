"""Watershed between two sets of seeds."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.preprocess.morphology import Mask

_FREE, _INSIDE, _OUTSIDE, _WALL = range(4)


def flood(height: NDArray[np.uint8], inside: Mask, outside: Mask) -> Mask:
    """The voxels that `inside` reaches before `outside`, when both spread from high to low.

    The two meet in the valleys, and halfway across level ground. Height 0 is never entered.
    """
    owner = (height == 0) * np.uint8(_WALL)
    owner[outside] = _OUTSIDE
    owner[inside] = _INSIDE
    owner = np.ascontiguousarray(np.pad(owner, 1, constant_values=_WALL))
    steps = np.array([sign * stride for stride in owner.strides for sign in (-1, 1)])
    heads, tails = np.zeros((2, 256), np.int32)
    links = np.zeros(owner.size, np.int32)
    _flood(np.pad(height, 1).ravel(), owner.ravel(), steps, heads, tails, links)
    return owner[(slice(1, -1),) * owner.ndim] == _INSIDE


@kernel
def _flood(
    height: NDArray[np.uint8],
    owner: NDArray[np.uint8],
    steps: NDArray[np.int64],
    heads: NDArray[np.int32],
    tails: NDArray[np.int32],
    links: NDArray[np.int32],
) -> None:
    # One first-in, first-out list a height. Voxel 0 is padding, so 0 ends a list.
    for at in range(owner.size):
        if owner[at] == _INSIDE or owner[at] == _OUTSIDE:
            links[at] = heads[255]
            heads[255] = at
            if tails[255] == 0:
                tails[255] = at
    level = 255
    while level > 0:
        at = heads[level]
        if at == 0:
            level -= 1
            continue
        heads[level] = links[at]
        for step in steps:
            near = at + step
            if owner[near] == _FREE:
                owner[near] = owner[at]
                queue = height[near] if height[near] < level else level
                if heads[queue] == 0:
                    heads[queue] = near
                else:
                    links[tails[queue]] = near
                tails[queue] = near
