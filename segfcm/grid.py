"""The voxel grid as stages see it. A slice is a volume of depth one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.ndimage.subsampling import jittered, sample_stride

FACES = np.vstack([np.eye(3, dtype=np.intp), -np.eye(3, dtype=np.intp)])
"""The offsets of a voxel's face neighbours: +z, +y, +x, then their opposites."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Which voxels count, and how far apart they lie."""

    mask: NDArray[np.bool_]
    """Shape (z, y, x), contiguous."""
    steps: tuple[float, ...] = (1.0, 1.0, 1.0)
    """Along z, y and x: millimetres where they are known."""

    @cached_property
    def finest(self) -> float:
        """The shortest step along an axis that has more than one voxel."""
        spread = (step for step, size in zip(self.steps, self.mask.shape, strict=True) if size > 1)
        return min(spread, default=1.0)

    @cached_property
    def nearness(self) -> NDArray[np.float64]:
        """The finest step divided by each axis's own; 0 for an axis of a single voxel."""
        return np.where(np.array(self.mask.shape) > 1, self.finest / np.array(self.steps), 0.0)

    @cached_property
    def fine_axes(self) -> NDArray[np.intp]:
        """1 for each axis along which neighbours are close enough to be filtered together."""
        return (self.nearness > 0.55).astype(np.intp)

    @cached_property
    def count(self) -> int:
        """The number of voxels inside the mask."""
        return int(np.count_nonzero(self.mask))

    @cached_property
    def sample(self) -> NDArray[np.intp]:
        """Ascending flat indices of about `SAMPLE_SIZE` voxels spread through the mask."""
        flat, stride = self.mask.reshape(-1), sample_stride(self.count)
        if stride == 1:
            return np.flatnonzero(flat)
        index = jittered(flat.size, stride)
        return index[flat[index]]

    def places(self, index: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
        """The z, y and x of flat indices, several times faster than `np.unravel_index`."""
        _, height, width = self.mask.shape
        row = index // width
        z = row // height
        return z, row - z * height, index - row * width

    def shifted(
        self, index: NDArray[np.intp], offsets: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The flat indices at `offsets`, (k, 3), from each of `index`, and which are in the mask.

        Both have shape (k, n). A neighbour that is not in the mask is the voxel itself.
        """
        shape = self.mask.shape
        found = np.ones((len(offsets), len(index)), bool)
        for axis, place in enumerate(self.places(index)):
            for shift in set(offsets[:, axis].tolist()) - {0}:
                found[offsets[:, axis] == shift] &= (place >= -shift) & (
                    place < shape[axis] - shift
                )
        moved = index + (offsets @ [shape[1] * shape[2], shape[2], 1])[:, None]
        found &= self.mask.reshape(-1).take(moved, mode="clip")
        return np.where(found, moved, index), found


def box_offsets(reach: NDArray[np.intp]) -> NDArray[np.intp]:
    """Every offset, (n, 3), within `reach` along each axis, in memory order."""
    return np.argwhere(np.ones(2 * reach + 1)) - reach


def as_stack(
    array: ArrayLike,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> tuple[NDArray[np.float32], Grid]:
    """Check a public stage's arguments, and return the image and its grid.

    The image becomes a float32 copy of shape (channel, z, y, x) that is 0 outside the mask.
    """
    array = np.asarray(array)
    channels = array[None] if channel_axis is None else np.moveaxis(array, channel_axis, 0)
    shape = channels.shape[1:]
    if len(shape) not in (2, 3):
        raise InputError(f"expected a 2-D or 3-D image, got shape {shape}; check channel_axis")
    if mask is not None and np.shape(mask) != shape:
        raise InputError(f"the mask has shape {np.shape(mask)}, but the image has {shape}")
    if spacing is not None and (len(spacing) != len(shape) or not min(spacing) > 0):
        raise InputError(f"expected {len(shape)} positive spacings, got {tuple(spacing)}")
    inside = np.isfinite(channels).all(axis=0)
    if mask is not None:
        inside &= np.asarray(mask, bool)
    stack = channels.astype(np.float32, order="C")
    if not inside.all():
        np.copyto(stack, 0, where=~inside)
    inside = np.ascontiguousarray(inside).reshape(-1, *shape[-2:])
    steps = (1.0, 1.0, 1.0, *(() if spacing is None else map(float, spacing)))[-3:]
    return stack.reshape(-1, *inside.shape), Grid(inside, steps)


def from_stack(
    stack: NDArray[np.float32], like: ArrayLike, channel_axis: int | None = None
) -> NDArray[np.float32]:
    """Undo `as_stack` for the array `like`."""
    if channel_axis is None:
        return stack.reshape(np.shape(like))
    shape = np.moveaxis(np.asarray(like), channel_axis, 0).shape
    return np.moveaxis(stack.reshape(shape), 0, channel_axis)
