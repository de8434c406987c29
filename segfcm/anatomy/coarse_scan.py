"""The copy of a scan that the atlas is placed on. It is the same however the scan is stored."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.warp import Matrix, from_blocks, from_box, index_map
from segfcm.ndimage.boxes import border, bounding_box, faces
from segfcm.ndimage.filters import blur
from segfcm.ndimage.resampling import block_sizes, shrink
from segfcm.ndimage.types import Box, Floats, Mask
from segfcm.parallel import map_ranges

# Not 2 itself, which would put the common spacing of 0.8 mm on the border between two block sizes.
_BLOCK = 1.94
_ARRAY_ORDER = [2, 1, 0, 3]


@dataclass(frozen=True)
class Layout:
    """How to cut, turn and mirror an image so that its axes run superior, anterior and right."""

    box: Box
    order: tuple[int, ...]
    signs: tuple[int, ...]

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array of the image's shape, upright. Writing to the view changes the array."""
        flips = tuple(slice(None, None, sign) for sign in self.signs)
        return array[self.box].transpose(self.order)[flips]

    @property
    def to_image(self) -> Matrix:
        """From an index in the view to the index in the image."""
        last = np.array([part.stop - part.start - 1 for part in self.box])[list(self.order)]
        flips = index_map(self.signs, np.less(self.signs, 0) * last)
        return from_box(self.box) @ np.eye(4)[:, [*self.order, 3]] @ flips


@dataclass(frozen=True, eq=False)
class CoarseScan:
    """A scan without its padding, upright, in blocks of about 2 mm."""

    values: Floats
    """Less `floor`, so 0 or more."""
    to_world: Matrix
    """From a block's index to (superior, anterior, right) mm, from an origin of its own."""
    layout: Layout
    blocks: tuple[int, ...]
    floor: float
    """The darkest value, which stands for missing ones too."""
    blank: float
    """The value of an empty surround, if the scan has one."""

    @property
    def steps(self) -> list[float]:
        return steps_of(self.to_world)

    @property
    def to_image(self) -> Matrix:
        """From a block's index to the index in the image."""
        return self.layout.to_image @ from_blocks(self.blocks)

    def cropped(self, box: Box) -> "CoarseScan":
        """The blocks in `box`."""
        parts = list(self.layout.box)
        for cut, size, axis, sign in zip(
            box, self.blocks, self.layout.order, self.layout.signs, strict=True
        ):
            kept = range(parts[axis].start, parts[axis].stop)[::sign]
            kept = kept[cut.start * size : cut.stop * size][::sign]
            parts[axis] = slice(kept.start, kept.stop)
        layout = replace(self.layout, box=tuple(parts))
        to_world = self.to_world @ from_box(box)
        return replace(self, values=self.values[box].copy(), to_world=to_world, layout=layout)


def steps_of(to_world: Matrix) -> list[float]:
    """The voxel size along each axis, without the last digits, in which headers differ."""
    return np.linalg.norm(to_world[:3, :3], axis=0).round(3).tolist()


def coarse_scan(array: NDArray[Any], affine: Matrix, valid: Mask | None = None) -> CoarseScan:
    """Reduce a (z, y, x) `array`, whose `affine` takes an (x, y, z) index to RAS mm."""
    to_world = affine[_ARRAY_ORDER][:, _ARRAY_ORDER]
    array, floor = _filled(array, valid)
    blank = _blank(array, floor)
    box = _used_box(array, blank)
    layout = _upright(box, to_world)
    array, to_world = layout.view(array), to_world @ layout.to_image
    # Neither the origin nor the last digits of a header may send the search another way.
    to_world = to_world.round(3) * [1, 1, 1, 0] + np.diag([0, 0, 0, 1])
    if blank != floor and _blank(array, floor) == blank:  # Stripped, then shifted to a mean of 0.
        array = np.where(array == blank, floor, array)
    blocks = block_sizes(steps_of(to_world), _BLOCK)
    values = _shrunk(array, blocks) - np.float32(floor)
    if _has_noisy_surround(values):
        values = _without_noise(values, array, blocks)
    return CoarseScan(values, to_world @ from_blocks(blocks), layout, blocks, floor, blank)


def _filled(array: NDArray[Any], valid: Mask | None) -> tuple[NDArray[Any], float]:
    """`array` with its darkest value on padding and NaN, and that value."""
    if valid is None and np.isfinite([floor := array.min(), array.max()]).all():
        return array, float(floor)
    known = np.isfinite(array) if valid is None else np.isfinite(array) & valid
    floor = array[known].min() if known.any() else 0
    return np.where(known, array, floor), float(floor)


def _blank(array: NDArray[Any], floor: float) -> float:
    """The one value that fills most of the border, or else `floor`."""
    rim = border(array)[::7]
    usual = np.median(rim)
    return float(usual) if np.mean(rim == usual) > 0.5 else floor


def _used_box(array: NDArray[Any], blank: float) -> Box:
    """The box around what is not `blank`. Most scans have noise on every face."""
    whole = tuple(slice(0, length) for length in array.shape)
    if all((face != blank).any() for face in faces(array)):
        return whole
    box = bounding_box(array != blank)
    return box if array[box].size else whole


def _upright(box: Box, to_world: Matrix) -> Layout:
    directions = to_world[:3, :3] / np.linalg.norm(to_world[:3, :3], axis=0)
    order = max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum())
    return Layout(box, order, tuple(np.where(directions[range(3), order] < 0, -1, 1).tolist()))


def _shrunk(array: NDArray[Any], blocks: tuple[int, ...]) -> Floats:
    slabs = map_ranges(lambda a, b: shrink(array[a:b], blocks), len(array), 8 * blocks[0])
    return np.ascontiguousarray(np.concatenate(slabs))


def _has_noisy_surround(values: Floats) -> bool:
    """Whether the air is mid-grey, as in a ratio image such as MP2RAGE's."""
    air, top = np.quantile(border(values)[::7], 0.2), np.quantile(values[::5, ::5, ::5], 0.99)
    return bool(air > 0.3 * top)


def _without_noise(values: Floats, array: NDArray[Any], blocks: tuple[int, ...]) -> Floats:
    """Blank the blocks whose voxels are nearly as rough as those of the air."""
    rows = array.astype(np.float32)
    rows[..., 1:-1] = np.abs(np.diff(rows, 2))
    rows[..., [0, -1]] = rows[..., [1, -2]] if rows.shape[2] > 2 else 0
    roughness = blur(_shrunk(rows, blocks), 0.7)
    air = np.median(border(roughness))
    if np.quantile(roughness, 0.15) > 0.4 * air:  # The air is no rougher than the tissue.
        return values
    return values * np.clip((0.7 - roughness / air) / 0.3, 0, 1)
