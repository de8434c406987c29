"""Watershed between two sets of seeds."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.ndimage.types import Mask

_FREE, _INSIDE, _OUTSIDE, _WALL = range(4)


def watershed(height: NDArray[np.uint8], inside: Mask, outside: Mask) -> Mask:
    """Divide an image between two sets of seeds, which both spread from high to low.

    The two meet in the valleys, and halfway across level ground.

    Parameters
    ----------
    height : uint8 array of shape ([z,] y, x)
        Height 0 is never entered.
    inside : bool array shaped like `height`
    outside : bool array shaped like `height`

    Returns
    -------
    won : bool array shaped like `height`
        The voxels that `inside` reaches first.

    References
    ----------
    .. [1] Meyer (1994). Topographic distance and watershed lines. Signal Processing 38(1).

    Examples
    --------
    >>> seeds = np.eye(5, dtype=bool)[:, None]
    >>> watershed(np.uint8([[9, 8, 7, 0, 9]]), seeds[0], seeds[4]).tolist()
    [[True, True, True, False, False]]
    """
    return _run(height, inside, outside)[0] == _INSIDE


def pass_heights(height: NDArray[np.uint8], source: Mask) -> NDArray[np.uint8]:
    """The lowest height on the highest path from `source` to each voxel; 0 without a path."""
    owner, reached = _run(height, source, np.zeros_like(source))
    return reached * (owner == _INSIDE)


def _run(
    height: NDArray[np.uint8], inside: Mask, outside: Mask
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the seed set that owns each voxel, and the height at which it was reached."""
    inner = (slice(1, -1),) * height.ndim
    padded = np.zeros(np.add(height.shape, 2), np.uint8)
    padded[inner] = height
    owner = (padded == 0) * np.uint8(_WALL)
    owner[inner][outside] = _OUTSIDE
    owner[inner][inside] = _INSIDE
    steps = np.array([sign * stride for stride in owner.strides for sign in (-1, 1)])
    heads, tails = np.zeros((2, 256), np.int32)
    _grow_seeds(padded.ravel(), owner.ravel(), steps, heads, tails, np.zeros(owner.size, np.int32))
    return owner[inner], padded[inner]


@kernel
def _grow_seeds(
    height: NDArray[np.uint8],
    owner: NDArray[np.uint8],
    steps: NDArray[np.int64],
    heads: NDArray[np.int32],
    tails: NDArray[np.int32],
    links: NDArray[np.int32],
) -> None:
    # Each height has a queue, kept as a linked list. Index 0 is padding, so it can end a list.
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
                height[near] = queue
                if heads[queue] == 0:
                    heads[queue] = near
                else:
                    links[tails[queue]] = near
                tails[queue] = near
