"""A map from a scan's voxels into the atlas, and reading the atlas through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy import kernels
from segfcm.anatomy.atlas import AtlasVolume
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.resampling import block_sizes
from segfcm.ndimage.types import Box, Floats, Mask
from segfcm.parallel import map_ranges

Matrix = NDArray[np.floating]
"""4 x 4, acting on (z, y, x, 1)."""

_VOXELS_A_TASK = 1 << 16  # Their priors then stay in the cache.


def index_map(scale: Any = 1, offset: Any = 0) -> Matrix:
    """The matrix of `index * scale + offset`."""
    matrix = np.eye(4)
    matrix[range(3), range(3)], matrix[:3, 3] = scale, offset
    return matrix


def from_blocks(blocks: Sequence[int]) -> Matrix:
    """From the index of a block to the index of its centre among the voxels."""
    return index_map(blocks, (np.array(blocks) - 1) / 2)


def from_box(box: Box) -> Matrix:
    """From an index in `box` to the index in the whole."""
    return index_map(1, [part.start for part in box])


def transformed(matrix: Matrix, points: NDArray[Any]) -> NDArray[np.float64]:
    """(3, n) `points` under `matrix`."""
    return np.einsum("ij,jn->in", matrix[:3, :3], points) + matrix[:3, 3:]


def repeated(mask: Mask, blocks: Sequence[int], shape: Sequence[int]) -> Mask:
    """A mask of blocks on the voxels that they hold, which have `shape`."""
    for axis, size in reversed(list(enumerate(blocks))):
        mask = mask.repeat(size, axis)
    return mask[tuple(map(slice, shape))]


def slab_depth(shape: Sequence[int]) -> int:
    """The planes of a volume that make one task for a thread."""
    return max(min(_VOXELS_A_TASK // (shape[1] * shape[2]), -(-shape[0] // 4)), 1)


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes a voxel's index to atlas millimetres: an affine map plus a smooth displacement."""

    matrix: Matrix
    shifts: Floats = field(default_factory=lambda: np.zeros((3, 2, 2, 2), np.float32))
    """Shape (3, z, y, x), in atlas millimetres, on a coarse grid."""
    to_shifts: Matrix = field(default_factory=index_map)
    """From a voxel's index to the index in `shifts`."""

    def after(self, indices: Matrix) -> "Warp":
        """The same warp for another grid, from which `indices` leads to this one."""
        return replace(self, matrix=self.matrix @ indices, to_shifts=self.to_shifts @ indices)

    def places(self, mask: Mask, volume: AtlasVolume | None = None, first: int = 0) -> Floats:
        """Where the voxels of `mask` lie, (3, n): in the indices of `volume`, or else in mm.

        `mask` may be a slab that begins at the plane `first`.
        """
        start = np.eye(4)
        start[0, 3] = first
        matrix = (self.matrix @ start)[:3]
        places = np.empty((3, np.count_nonzero(mask)), np.float32)
        kernels.locate(
            np.ascontiguousarray(mask),
            matrix.astype(np.float32) if volume is None else volume.to_voxels(matrix),
            (self.to_shifts @ start)[:3].astype(np.float32),
            self.shifts,
            np.float32(1 if volume is None else 1 / volume.step),
            places,
        )
        return places

    def reach(self, volume: AtlasVolume, mask: Mask) -> tuple[Box, Mask]:
        """The box around the voxels of `mask` that fall in `volume`, and those voxels in it."""
        blocks = block_sizes(np.linalg.norm(self.matrix[:3, :3], axis=0).tolist(), 4.3)
        shape = [-(-length // size) for length, size in zip(mask.shape, blocks, strict=True)]
        places = self.after(from_blocks(blocks)).places(np.ones(shape, bool), volume)
        ends = np.array(volume.layers.shape[:3])[:, None] - 1
        within = ((places >= 0) & (places <= ends)).all(axis=0).reshape(shape)
        rough = bounding_box(within)
        box = tuple(
            slice(part.start * size, min(part.stop * size, length))
            for part, size, length in zip(rough, blocks, mask.shape, strict=True)
        )
        return box, mask[box] & repeated(within[rough], blocks, mask[box].shape)

    def map_priors(
        self, volume: AtlasVolume, mask: Mask, work: Callable[[slice, Floats], Any]
    ) -> list[Any]:
        """Call `work(planes, priors)` for each slab of `mask`, on threads.

        `priors` is (n, layer), for the n voxels of `mask[planes]`.
        """

        def read(start: int, stop: int) -> Any:
            places = self.places(mask[start:stop], volume, start)
            return work(slice(start, stop), probabilities(volume, places))

        return map_ranges(read, len(mask), slab_depth(mask.shape))

    def priors(self, volume: AtlasVolume, mask: Mask) -> Floats:
        """The layers of `volume`, (n, layer), at the n voxels of `mask`."""
        return np.concatenate(self.map_priors(volume, mask, lambda planes, priors: priors))


def resample(vectors: Floats, indices: Matrix, shape: Sequence[int]) -> Floats:
    """Interpolate (3, z, y, x) `vectors` on a grid of `shape`, whose `indices` lead to theirs."""
    warp, every = Warp(np.zeros((4, 4)), vectors, indices), np.ones(shape, bool)
    slabs = map_ranges(lambda a, b: warp.places(every[a:b], first=a), shape[0], slab_depth(shape))
    return np.hstack(slabs).reshape(3, *shape)


def probabilities(volume: AtlasVolume, places: Floats) -> Floats:
    """The layers of `volume`, (n, layer), at (3, n) `places` in its indices."""
    found = np.empty((places.shape[1], volume.layers.shape[3]), np.float32)
    kernels.interpolate(volume.layers, places, found)
    return found
