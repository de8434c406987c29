"""What one pass tells of a volume that does not fit in memory: a coarse copy and its mask."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise.blocks import block_shape, boxes, strided
from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.image import Geometry, Image
from segfcm.io.zarr import Box, Volume
from segfcm.ndimage.types import Mask
from segfcm.parallel import map_threads
from segfcm.pipeline.auxiliary import all_channels
from segfcm.pipeline.masking import choose_mask, mask_threshold, missing_note
from segfcm.progress import counted

OVERVIEW_VALUES = 1 << 24
"""The size of the coarse copy. A volume that is no larger is fitted whole."""


class Extent:
    """The size and the bounding box of a mask that is seen block by block."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self._hits = 0, [np.zeros(size, bool) for size in shape]

    def add(self, mask: Mask, box: Box) -> None:
        self.count += int(np.count_nonzero(mask))
        for axis, hits in enumerate(self._hits):
            hits[box[axis]] |= mask.any(tuple({*range(mask.ndim)} - {axis}))

    def corners(self) -> NDArray[np.intp]:
        """The first voxel and the one past the last, shape (2, axes)."""
        return np.transpose([np.flatnonzero(hits)[[0, -1]] + [0, 1] for hits in self._hits])


class Overview:
    """A volume and its mask, read once through."""

    def __init__(self, volume: Volume, mask: Volume | None, settings: Settings) -> None:
        if mask is not None and (mask.shape, mask.channels) != (volume.shape, 1):
            raise InputError(
                f"the mask has shape {mask.array.shape}, but the volume has {volume.shape}; "
                "save both on one grid"
            )
        self.volume, self._given, shape = volume, mask, np.array(volume.shape)
        self.block = block_shape(volume.shape, volume.chunks, 32 * volume.channels)
        """A block for passes that hold no memberships."""
        self.strides, steps = np.ones(len(shape), int), volume.geometry.steps(len(shape))
        while np.prod(coarse := -(-shape // self.strides)) * volume.channels > OVERVIEW_VALUES:
            self.strides[np.argmin(np.where(coarse > 16, self.strides * steps, np.inf))] += 1

        self._threshold, self.notes = self._mask_threshold(tuple(coarse))
        self._interior: Mask | None = None
        self.extent, nonzero = Extent(volume.shape), Extent(volume.shape)
        values, inside, self.sha256 = self._scan(tuple(coarse), nonzero)
        if not mask and (missing := int(shape.prod()) - self.extent.count):
            self.notes.append(missing_note(missing))
        affine = volume.geometry.affine * [*self.strides[::-1], 1, 1][:4]
        self.coarse = self.image(values, replace(volume.geometry, affine=affine))
        """Every `strides`-th voxel."""
        channels = all_channels(self.coarse)
        self.inside = choose_mask(self.coarse, channels, inside if mask else None, settings)[0]
        """The mask of the coarse copy."""
        self.whole = self.coarse.shape == volume.shape
        if (inside & ~self.inside).any():
            from scipy.ndimage import binary_erosion

            # The volume has a surround of zeros. Only zeros deep inside the subject count.
            self._interior, self.extent = binary_erosion(self.inside, iterations=2), nonzero

    def read(self, box: Box) -> tuple[Image, Mask]:
        """The image in `box`, and which of its voxels are segmented."""
        values = self.volume.read(box)
        return self.image(values), self._mask(values, box)

    def image(self, values: NDArray[Any], geometry: Geometry | None = None) -> Image:
        """Values of this volume, ([z,] y, x, channel), as an image."""
        channels = values.shape[-1]
        colour = values.ndim == 3 and channels == 3 and values.dtype == np.uint8
        array = values if channels > 1 else values[..., 0]
        return Image(array, channels, geometry or self.volume.geometry, colour)

    def _mask_threshold(self, coarse: tuple[int, ...]) -> tuple[float, list[str]]:
        if self._given is None or self._given.array.dtype == bool:
            return 0, []
        values = np.empty(coarse, self._given.array.dtype)
        for box in boxes(self.volume.shape, self.block):
            there, here = strided(box, self.strides.tolist())
            values[there] = self._given.read(box)[..., 0][here]
        return mask_threshold(values)

    def _scan(self, coarse: tuple[int, ...], nonzero: Extent) -> tuple[NDArray[Any], Mask, str]:
        content, parts = hashlib.sha256(), boxes(self.volume.shape, self.block)
        values, inside = None, np.empty(coarse, bool)
        for box in counted(parts, len(parts), "blocks read"):
            block = self.volume.read(box)
            jobs: list[Callable[[], Any]] = [
                partial(content.update, block.data),
                partial(self._measure, block, box, nonzero),
            ]
            _, mask = map_threads(lambda job: job(), jobs)
            if values is None:
                values = np.empty((*coarse, self.volume.channels), block.dtype)
            there, here = strided(box, self.strides.tolist())
            values[there], inside[there] = block[here], mask[here]
        assert values is not None
        return values, inside, content.hexdigest()

    def _measure(self, block: NDArray[Any], box: Box, nonzero: Extent) -> Mask:
        self.extent.add(mask := self._mask(block, box), box)
        nonzero.add(mask & (block[..., 0] != 0), box)
        return mask

    def _mask(self, values: NDArray[Any], box: Box) -> Mask:
        if self._given is not None:
            mask = self._given.read(box)[..., 0] > self._threshold
        elif self._interior is not None:
            parts = zip(box, self.strides, strict=True)
            nearest = np.ix_(*(np.arange(at.start, at.stop) // step for at, step in parts))
            mask = (values[..., 0] != 0) | self._interior[nearest]
        else:
            mask = np.ones(values.shape[:-1], bool)
        return mask & np.isfinite(values).all(axis=-1) if values.dtype.kind == "f" else mask
