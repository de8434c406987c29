"""The copy of a scan that the atlas is placed on. It is the same however the scan is stored."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.warp import Matrix, from_blocks, from_box, index_map
from segfcm.ndimage.boxes import border, bounding_box
from segfcm.ndimage.filters import blur
from segfcm.ndimage.resampling import block_sizes, shrink
from segfcm.ndimage.types import Floats, Mask
from segfcm.parallel import map_ranges

# Not 2 itself, which would put the common spacing of 0.8 mm on the border between two block sizes.
_BLOCK = 1.94
ARRAY_ORDER = [2, 1, 0, 3]


@dataclass(frozen=True, eq=False)
class CoarseScan:
    """A scan without its padding, in blocks of about 2 mm, on the axes nearest to the patient's."""

    values: Floats
    to_world: Matrix
    """From a block's index to (superior, anterior, right) mm."""
    to_image: Matrix
    """From a block's index to the index in the image."""
    floor: float
    """The darkest value, which stands for missing ones too."""

    @property
    def steps(self) -> list[float]:
        return steps_of(self.to_world)


def steps_of(to_world: Matrix) -> list[float]:
    """The voxel size along each axis, without the last digits, in which headers differ."""
    return np.linalg.norm(to_world[:3, :3], axis=0).round(3).tolist()


def coarse_scan(array: NDArray[Any], affine: Matrix, valid: Mask | None = None) -> CoarseScan:
    """Reduce a (z, y, x) `array`, whose `affine` takes an (x, y, z) index to RAS mm."""
    to_world = affine[ARRAY_ORDER][:, ARRAY_ORDER]
    array, floor = _filled(array, valid)
    box = bounding_box(array > floor)
    if not array[box].size:
        box = tuple(slice(0, length) for length in array.shape)
    array, to_image = _upright(array[box], to_world)
    to_image = from_box(box) @ to_image
    blocks = block_sizes(steps_of(to_world @ to_image), _BLOCK)
    values = _shrunk(array, blocks)
    if _has_noisy_surround(values, floor):
        values = _without_noise(values, array, blocks, floor)
    to_image = to_image @ from_blocks(blocks)
    return CoarseScan(values, to_world @ to_image, to_image, floor)


def _filled(array: NDArray[Any], valid: Mask | None) -> tuple[NDArray[Any], float]:
    """`array` with its darkest value on padding and NaN, and that value."""
    if valid is None and np.isfinite([floor := array.min(), array.max()]).all():
        return array, float(floor)
    known = np.isfinite(array) if valid is None else np.isfinite(array) & valid
    floor = array[known].min() if known.any() else 0
    return np.where(known, array, floor), float(floor)


def _upright(array: NDArray[Any], to_world: Matrix) -> tuple[NDArray[Any], Matrix]:
    """A view whose axes run nearest to superior, anterior and right, and its way back."""
    directions = to_world[:3, :3] / np.linalg.norm(to_world[:3, :3], axis=0)
    order = max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum())
    signs = np.where(directions[range(3), order] < 0, -1, 1)
    array = array.transpose(order)[tuple(slice(None, None, sign) for sign in signs)]
    flips = index_map(signs, (signs < 0) * (np.array(array.shape) - 1))
    return array, np.eye(4)[:, [*order, 3]] @ flips


def _shrunk(array: NDArray[Any], blocks: tuple[int, ...]) -> Floats:
    slabs = map_ranges(lambda a, b: shrink(array[a:b], blocks), len(array), 8 * blocks[0])
    return np.ascontiguousarray(np.concatenate(slabs))


def _has_noisy_surround(values: Floats, floor: float) -> bool:
    """Whether the air is mid-grey, as in a ratio image such as MP2RAGE's."""
    air, top = np.quantile(border(values), 0.2), np.quantile(values[::3, ::3, ::3], 0.99)
    return bool(air - floor > 0.3 * (top - floor))


def _without_noise(
    values: Floats, array: NDArray[Any], blocks: tuple[int, ...], floor: float
) -> Floats:
    """Blank the blocks whose voxels are nearly as rough as those of the air."""
    rows = array.astype(np.float32)
    rows[..., 1:-1] = np.abs(np.diff(rows, 2))
    rows[..., [0, -1]] = rows[..., [1, -2]] if rows.shape[2] > 2 else 0
    roughness = blur(_shrunk(rows, blocks), 0.7)
    air = np.median(border(roughness))
    if np.quantile(roughness, 0.15) > 0.4 * air:  # The air is no rougher than the tissue.
        return values
    return floor + (values - floor) * np.clip((0.7 - roughness / air) / 0.3, 0, 1)
