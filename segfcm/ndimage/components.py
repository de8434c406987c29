"""Connected components of a mask, and the holes in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.ndimage.boxes import faces
from segfcm.ndimage.morphology import erode
from segfcm.ndimage.types import Mask, Spacing


class Components:
    """The face-connected components of a mask, numbered from 1, and sums over each.

    `sizes` and the results of the methods have one entry for each number. Entry 0 is unused.

    Parameters
    ----------
    mask : bool array of shape ([z,] y, x)

    Examples
    --------
    >>> Components(np.array([[True, True, False, True]])).sizes.tolist()
    [0, 2, 1]
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        numbers, count = ndimage.label(mask)
        self._inside = numbers[mask]
        self.sizes = np.bincount(self._inside, minlength=count + 1)

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        """The sum of `values`, shaped like the mask, over each component."""
        return np.bincount(self._inside, values[self._mask], self.sizes.size)

    def mean(self, values: NDArray[Any]) -> NDArray[Any]:
        """The mean of `values`, shaped like the mask, over each component."""
        return self.sum(values) / self.sizes.clip(1)

    def contact(self, other: Mask, spacing: Spacing) -> NDArray[Any]:
        """The share of each component's surface that lies in `other`."""
        surface = self._mask & ~erode(self._mask, 1.5 * min(spacing), spacing)
        return self.sum(surface & other) / self.sum(surface).clip(1)

    def select(self, chosen: Mask) -> Mask:
        """The voxels of the components that are True in `chosen`."""
        mask = np.zeros_like(self._mask)
        mask[self._mask] = chosen[self._inside]
        return mask


def large_components(mask: Mask, share: float) -> Mask:
    """The components of `mask` that have at least `share` of the size of the largest."""
    components = Components(mask)
    return components.select(components.sizes >= share * components.sizes.max())


def fill_holes(mask: Mask, across: int | None = None) -> Mask:
    """Fill what has no path to the border of the image.

    Parameters
    ----------
    mask : bool array of shape ([z,] y, x)
    across : int, optional
        Fill each slice across this axis on its own.

    Returns
    -------
    filled : bool array shaped like `mask`
    """
    links = ndimage.generate_binary_structure(mask.ndim, 1)
    if across is not None:
        np.moveaxis(links, across, 0)[::2] = False
    components, count = ndimage.label(~mask, links)
    inside = np.ones(count + 1, bool)
    for index, face in enumerate(faces(components)):
        if index // 2 != across:
            inside[face] = False
    inside[0] = True
    return inside.take(components)
