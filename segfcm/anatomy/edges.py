"""From a mask found on blocks to its edge on the image's own voxels."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from segfcm.ndimage.resampling import enlarge
from segfcm.ndimage.types import Mask
from segfcm.parallel import map_ranges


def refine_mask(
    decide: Callable[..., Mask],
    voxels: NDArray[Any],
    maps: Sequence[NDArray[Any]],
    blocks: Sequence[int],
    out: Mask,
    margin: int = 1,
) -> None:
    """Fill `out` with `decide(voxels, *maps)`, where `maps` hold one value a block.

    The maps are interpolated. A volume is done in slabs that overlap by `margin` blocks, which is
    how far `decide` may look around a voxel.
    """
    size, length = blocks[0], len(maps[0])

    def work(start: int, stop: int) -> None:
        first, last = max(start - margin, 0), stop + margin
        slab = voxels[first * size : last * size]
        found = decide(slab, *(enlarge(each[first:last], blocks, slab.shape) for each in maps))
        out[start * size : stop * size] = found[(start - first) * size : (stop - first) * size]

    map_ranges(work, length, 10 * margin if voxels.ndim == 3 else length)
