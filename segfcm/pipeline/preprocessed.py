"""An image as the stages pass it on: normalised, and cut to the box around its mask."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid
from segfcm.kernels import Array, backend
from segfcm.model import Normalisation
from segfcm.parallel import map_threads
from segfcm.pipeline.auxiliary import Channel

if TYPE_CHECKING:
    from segfcm.anatomy.on_grid import AtlasOnGrid


class Classes(NamedTuple):
    """The clusters of one image, where `pipeline/classes.py` knows them before any fit."""

    names: tuple[str, ...]
    features: NDArray[np.float32]
    """Shape (features, z, y, x), and 0 outside the mask."""
    priors: NDArray[np.float32] | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class PreprocessedImage:
    """An image that is ready for features."""

    values: Array
    """float32 (channel, z, y, x) on the chosen device; about 0 to 1, and 0 outside the mask."""
    grid: Grid
    colour: bool
    """Whether `values` are sRGB, exactly from 0 to 1."""
    normalisation: Normalisation
    clipped: NDArray[np.bool_] | None = None
    """Which voxels of the grid's sample lay past the limits, as outliers and bone do."""
    box: tuple[slice, ...] = (slice(None),) * 3
    """Where the grid lies in the whole image, as a volume."""
    shape: tuple[int, ...] = ()
    """The shape of the whole image's grid."""
    field: NDArray[np.float32] | None = None
    """The illumination that was divided out, kept only if a map needs it."""
    further: tuple[Channel, ...] = ()
    """The further channels as they were acquired, on the whole image's grid."""
    warnings: tuple[str, ...] = ()
    classes: Classes | None = None
    atlas: "AtlasOnGrid | None" = None
    """The atlas on a head volume."""

    def crop(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array of the image's shape, as (z, y, x) on this grid."""
        return as_volume(array)[self.box]

    def uncrop(self, stack: NDArray[Any]) -> NDArray[Any]:
        """(n, z, y, x) on this grid, as (n, *shape) with 0 around it."""
        if stack[0].size == np.prod(self.shape):
            return stack.reshape(len(stack), *self.shape)
        whole = np.zeros((len(stack), *self.shape), stack.dtype)
        inner = whole.reshape(len(stack), -1, *self.shape[-2:])[:, *self.box]
        # Few and large parts, since two threads that first touch one page both clear it.
        halves = slice(len(stack[0]) // 2), slice(len(stack[0]) // 2, None)
        map_threads(lambda at: np.copyto(inner[at], stack[at]), product(range(len(stack)), halves))
        return whole

    def like_input(self, stack: NDArray[Any]) -> NDArray[Any]:
        """`uncrop`, with the channels last as in an `Image`."""
        whole = self.uncrop(stack)
        return whole[0] if len(whole) == 1 else np.moveaxis(whole, 0, -1)

    def at(self, index: NDArray[np.intp]) -> NDArray[np.float32]:
        """The values, (channel, n), at flat indices of the grid."""
        return backend(self.values).take(self.values.reshape(self.values.shape[0], -1), index)


def as_volume(array: NDArray[Any]) -> NDArray[Any]:
    """A slice as a volume of depth one."""
    return array if array.ndim == 3 else array[None]
