"""From a mask to numbered objects: holes filled, touching objects split, specks dropped."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from segfcm.grid import as_stack
from segfcm.ndimage.boxes import border
from segfcm.ndimage.components import Components
from segfcm.ndimage.distance import distance_inside
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.objects.basins import Numbers, basins

_NECK = 0.08  # A neck parts two objects if it is narrower than the smaller one by this share.
_JAGGED = 0.5  # In voxels: dips this shallow in a distance map come from the grid itself.
_SPECK = 0.4  # Of the typical object's width.


def find_objects(
    mask: ArrayLike,
    *,
    spacing: Spacing | None = None,
    split: bool = True,
    min_size: int | None = None,
    membership: ArrayLike | None = None,
    min_membership: float = 0.0,
) -> NDArray[np.uint32]:
    """Number the separate objects of a binary mask.

    Holes under half the size of a typical object are filled. Objects that touch are cut at their
    necks, by a watershed of the distance map in which shallow dips do not count [1]_.

    Parameters
    ----------
    mask : array of bool, shape ([z,] y, x)
        The voxels of all objects.
    spacing : sequence of float, optional
        The size of a voxel along each axis.
    split : bool
        If False, whatever is connected is one object.
    min_size : int, optional
        Objects of fewer voxels are dropped. By default, those under 0.4 times as wide as the
        typical one: a sixth of its area, or a sixteenth of its volume.
    membership : array, shape ([z,] y, x), optional
        The soft map that `mask` was cut from.
    min_membership : float
        Objects whose mean `membership` is lower are dropped.

    Returns
    -------
    array of uint32, shape ([z,] y, x)
        1, 2, ... in the order in which a scan of the array meets them, and 0 elsewhere.

    References
    ----------
    .. [1] M. Grimaud, "New measure of contrast: the dynamics", Proc. SPIE 1769, 1992.

    Examples
    --------
    >>> y, x = np.indices((40, 60))
    >>> pair = (np.hypot(y - 20, x - 20) < 12) | (np.hypot(y - 20, x - 40) < 12)
    >>> int(find_objects(pair).max()), int(find_objects(pair, split=False).max())
    (2, 1)
    """
    stack, grid = as_stack(mask, None, spacing)
    # A slice has no depth, whichever axis it lies across.
    axes = [axis for axis in range(3) if stack[0].shape[axis] > 1]
    axes = axes if len(axes) > 1 else sorted({*axes, 1, 2})
    steps = [grid.steps[axis] for axis in axes]
    solid = _without_holes((stack[0] > 0).reshape([stack[0].shape[axis] for axis in axes]))
    if split:
        numbers = _split(solid, steps)[0]
    else:
        numbers = ndimage.label(solid, np.ones((3,) * solid.ndim))[0]
    owner = numbers[solid]
    sizes = np.bincount(owner, minlength=1)
    least = min_size or _SPECK**solid.ndim * typical(sizes, sizes)
    good = sizes >= max(least, 1)
    if membership is not None and min_membership:
        totals = np.bincount(owner, np.reshape(membership, solid.shape)[solid], len(sizes))
        good &= totals >= min_membership * sizes
    renumbered = np.cumsum(good, dtype=np.uint32) * good
    objects = np.zeros(solid.shape, np.uint32)
    objects[solid] = renumbered.take(owner)
    return objects.reshape(np.shape(mask))


def hills(mask: Mask, spacing: Spacing) -> tuple[Numbers, NDArray[np.intp], Floats, Floats]:
    """Split `mask` at its necks. Return the numbers, each one's size and radius, and the depth."""
    numbers, depth = _split(mask, spacing)
    owner = numbers[mask]
    sizes = np.bincount(owner, minlength=1)
    radii = np.zeros(len(sizes), np.float32)
    np.maximum.at(radii, owner, depth[mask])
    return numbers, sizes, radii, depth


def typical(values: NDArray[Any], sizes: NDArray[Any]) -> float:
    """The median of one value an object, or 0 without objects.

    Each counts by the root of its size, so that neither many specks nor one clump decide.
    """
    if not sizes.any():
        return 0.0
    return float(np.quantile(values, 0.5, weights=np.sqrt(sizes), method="inverted_cdf"))


def _split(mask: Mask, spacing: Spacing) -> tuple[Numbers, Floats]:
    depth = distance_inside(mask, spacing)
    finest = min((step for step, n in zip(spacing, mask.shape, strict=True) if n > 1), default=1)
    return basins(depth, spacing, _NECK, _JAGGED * finest), depth


def _without_holes(mask: Mask) -> Mask:
    """`mask` with its small holes filled. A large one is the space amid a ring of objects."""
    gaps, count = ndimage.label(~mask)
    enclosed = np.ones(count + 1, bool)
    enclosed[border(gaps)] = enclosed[0] = False
    if not enclosed.any():
        return mask
    index = np.flatnonzero(enclosed.take(gaps))
    hole = gaps.reshape(-1)[index]
    filled = mask.copy()
    filled.reshape(-1)[index] = True
    sizes = Components(filled).sizes
    filled.reshape(-1)[index] = np.bincount(hole)[hole] < typical(sizes, sizes) / 2
    return filled
