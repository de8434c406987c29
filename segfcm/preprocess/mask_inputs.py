"""The arguments that every mask finder takes, and their checks."""

from functools import wraps
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.ndimage.types import Mask, Spacing


class MaskFinder(Protocol):
    """A function from a 2-D or 3-D image to its mask."""

    def __call__(
        self, array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
    ) -> Mask: ...


def on_plane_or_volume(find: MaskFinder) -> MaskFinder:
    """Check the arguments of `find`, and hand it a volume of depth one as a slice."""

    @wraps(find)
    def checked(
        array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
    ) -> Mask:
        array = np.asarray(array)
        if array.ndim not in (2, 3) or not array.size:
            raise InputError(f"the image has shape {array.shape}; give one channel in 2-D or 3-D")
        if valid is not None and valid.shape != array.shape:
            raise InputError(f"valid has shape {valid.shape}; give the image's, {array.shape}")
        if spacing is not None and (len(spacing) != array.ndim or not min(spacing) > 0):
            raise InputError(f"spacing is {spacing}; give {array.ndim} positive lengths")
        axes = list(range(array.ndim))
        if array.ndim == 3 and 1 in array.shape:
            axes.remove(array.shape.index(1))
        shape = [array.shape[axis] for axis in axes]
        return find(
            (array.view(np.uint8) if array.dtype == bool else array).reshape(shape),
            spacing=None if spacing is None else [float(spacing[axis]) for axis in axes],
            valid=None if valid is None else valid.reshape(shape),
        ).reshape(array.shape)

    return checked


def usable(array: NDArray[Any], valid: Mask | None) -> Mask:
    """The voxels that are finite and no padding."""
    known = np.isfinite(array) if array.dtype.kind == "f" else np.ones(array.shape, bool)
    return known if valid is None else np.logical_and(known, valid, out=known)
