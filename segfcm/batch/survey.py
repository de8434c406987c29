"""What one pass tells of a volume that does not fit in memory: a coarse copy, a mask, a sample."""

import hashlib
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.batch.blocks import block_shape, boxes, strided, within
from segfcm.batch.countdown import counted
from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.image import Geometry, Image
from segfcm.io.zarr import Box, Volume
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.masking import choose_mask
from segfcm.pipeline.scene import channels_of

Mask = NDArray[np.bool_]

SAMPLE_VALUES = 1 << 24
"""The size of the coarse copy, and of the patches together. A smaller volume is fitted whole."""

_PATCH = {2: 128, 3: 32}


class Survey:
    """A volume and its mask, read once through."""

    def __init__(self, volume: Volume, mask: Volume | None, settings: Settings) -> None:
        if mask is not None and (mask.shape, mask.channels) != (volume.shape, 1):
            raise InputError(
                f"the mask has shape {mask.array.shape}, but the volume has {volume.shape}; "
                "save both on one grid"
            )
        self.volume, self._given, shape = volume, mask, np.array(volume.shape)
        self._block = block_shape(volume.shape, volume.chunks, 64 * volume.channels)
        self.strides, steps = np.ones(len(shape), int), volume.geometry.steps(len(shape))
        while np.prod(coarse := -(-shape // self.strides)) * volume.channels > SAMPLE_VALUES:
            self.strides[np.argmin(np.where(coarse > 16, self.strides * steps, np.inf))] += 1

        self._interior: Mask | None = None
        self.missing = 0
        """How many voxels are NaN or infinite, if no mask is given."""
        values, inside, self.sha256 = self._scan(tuple(coarse))
        affine = volume.geometry.affine * [*self.strides[::-1], 1, 1][:4]
        self.overview = self._image(values, replace(volume.geometry, affine=affine))
        """Every `strides`-th voxel."""
        channels, given = channels_of(self.overview, Guidance()), None if mask is None else inside
        self._inside = choose_mask(self.overview, channels, given, settings)[0]
        if (inside & ~self._inside).any():
            from scipy.ndimage import binary_erosion

            # A surround of zeros: these are left out, but for those deep inside the subject.
            self._interior = binary_erosion(self._inside, iterations=2)

    def read(self, box: Box) -> tuple[Image, Mask]:
        """The image in `box`, and which of its voxels are segmented."""
        values = self.volume.read(box)
        return self._image(values), self._mask(values, box)

    def sample(self) -> tuple[Image, Mask]:
        """Patches from all over the mask, side by side with a gap between, and their mask."""
        shape = np.array(self.volume.shape)
        if (self.strides == 1).all():
            return self.read(tuple(slice(0, size) for size in shape))
        size, along = np.minimum(shape, _PATCH[len(shape)]), int(shape.argmax())
        count = max(SAMPLE_VALUES // (int(size.prod()) * self.volume.channels), 8)
        corners = (self._spread_points(count) - size // 2).clip(0, shape - size)
        near = defaultdict(list)
        for corner in corners:
            near[tuple(corner // self._block)].append(corner)
        gap, patches, masks = np.zeros((len(shape) + 1, 2), int), [], []
        gap[along, 1] = 1
        for group in counted(near.values(), len(near), "blocks sampled"):
            outer = tuple(map(slice, np.min(group, axis=0), np.max(group, axis=0) + size))
            values = self.volume.read(outer)
            mask = self._mask(values, outer)
            for corner in group:
                where = within(tuple(map(slice, corner, corner + size)), outer)
                patches.append(np.pad(values[where], gap, "edge"))
                masks.append(np.pad(mask[where], gap[:-1]))
        return self._image(np.concatenate(patches, along)), np.concatenate(masks, along)

    def _spread_points(self, count: int) -> NDArray[np.intp]:
        """One random voxel, (count, axes), from each of `count` equal shares of the mask."""
        rng, index = np.random.default_rng(0), np.flatnonzero(self._inside)
        picked = index[((np.arange(count) + rng.random(count)) * len(index) / count).astype(int)]
        points = np.transpose(np.unravel_index(picked, self._inside.shape))
        return points * self.strides + rng.integers(self.strides, size=points.shape)

    def _scan(self, coarse: tuple[int, ...]) -> tuple[NDArray[Any], Mask, str]:
        content, parts = hashlib.sha256(), boxes(self.volume.shape, self._block)
        values, inside = None, np.empty(coarse, bool)
        for box in counted(parts, len(parts), "blocks surveyed"):
            content.update((block := self.volume.read(box)).data)
            if values is None:
                values = np.empty((*coarse, self.volume.channels), block.dtype)
            if block.dtype.kind == "f" and self._given is None:
                self.missing += int(np.count_nonzero(~np.isfinite(block).all(axis=-1)))
            there, here = strided(box, self.strides.tolist())
            values[there], inside[there] = block[here], self._mask(block, box)[here]
        assert values is not None
        return values, inside, content.hexdigest()

    def _mask(self, values: NDArray[Any], box: Box) -> Mask:
        if self._given is not None:
            mask = self._given.read(box)[..., 0] > 0
        elif self._interior is not None:
            parts = zip(box, self.strides, strict=True)
            nearest = np.ix_(*(np.arange(at.start, at.stop) // step for at, step in parts))
            mask = (values[..., 0] != 0) | self._interior[nearest]
        else:
            mask = np.ones(values.shape[:-1], bool)
        return mask & np.isfinite(values).all(axis=-1) if values.dtype.kind == "f" else mask

    def _image(self, values: NDArray[Any], geometry: Geometry | None = None) -> Image:
        channels = values.shape[-1]
        colour = values.ndim == 3 and channels == 3 and values.dtype == np.uint8
        array = values if channels > 1 else values[..., 0]
        return Image(array, channels, geometry or self.volume.geometry, colour)
