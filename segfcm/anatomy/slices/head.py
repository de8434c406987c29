"""What MR and CT slices share: the head on a coarse grid of known scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.edges import refine_mask
from segfcm.anatomy.placement import NoBrainError
from segfcm.ndimage.boxes import bounding_box, faces
from segfcm.ndimage.components import fill_holes, large_components
from segfcm.ndimage.morphology import between, close
from segfcm.ndimage.resampling import block_sizes, shrink
from segfcm.ndimage.types import Box, Floats, Mask, Spacing

_USUAL_WIDTH = 175.0  # mm, of a head whose voxel size is unknown.
_BELIEVABLE_WIDTHS = 50.0, 400.0


def no_brain(cause: str = "") -> NoReturn:
    raise NoBrainError(cause)


@dataclass(frozen=True, eq=False)
class Head:
    """A box around the head, in blocks of about 1 mm."""

    values: Floats
    spacing: Spacing
    """Of the blocks, in mm."""
    blocks: tuple[int, ...]
    box: Box
    """Where `values` lie in the image, in its voxels."""
    across: int | None
    """The axis of a thin stack of slices."""

    @property
    def voxel(self) -> Spacing:
        """The size of the image's own voxels, in mm."""
        return np.divide(self.spacing, self.blocks).tolist()

    def cropped(self, box: Box) -> "Head":
        """The part in `box`, which counts in blocks."""
        within = tuple(
            slice(old.start + new.start * size, min(old.start + new.stop * size, old.stop))
            for old, new, size in zip(self.box, box, self.blocks, strict=True)
        )
        return replace(self, values=np.ascontiguousarray(self.values[box]), box=within)

    def refine(self, decide: Callable[..., Mask], image: NDArray[Any], *maps: NDArray[Any]) -> Mask:
        """The mask `decide(voxels, *maps)` on the grid of `image`, False outside the box."""
        mask = np.zeros(image.shape, bool)
        margin = int(np.ceil(4 / self.spacing[0]))
        refine_mask(decide, image[self.box], maps, self.blocks, mask[self.box], margin)
        return mask

    def envelope(self, mask: Mask, radius: float) -> Mask:
        """`mask` with its folds closed and its holes filled."""
        return fill_holes(close(mask, radius, self.spacing), self.across)

    def cut(self) -> Mask:
        """The faces of the box, but for the two ends of a thin stack."""
        cut = np.zeros(self.values.shape, bool)
        for index, face in enumerate(faces(cut)):
            face |= index // 2 != self.across
        return cut


def find_head(
    array: NDArray[Any], spacing: Spacing | None, air: float, limits: tuple[float, float]
) -> Head:
    """Locate what is brighter than `air` in a finite `array`, with values clipped to `limits`."""
    stride = max(int((array.size / 50_000) ** (1 / array.ndim)), 1)
    strides = [min(stride, max(length // 16, 1)) for length in array.shape]
    outline = between(
        large_components(array[tuple(slice(None, None, n) for n in strides)] > air, 0.05)
    )
    if min(array.shape) < 2 or not outline.any():
        no_brain()
    voxel = np.array(spacing or (1.0,) * array.ndim)
    steps = voxel * strides
    widths = [
        np.sqrt(4 / np.pi * outline.sum(tuple(plane)).max() * steps[plane].prod())
        for plane in ([[0, 1]] if array.ndim == 2 else [[0, 1], [0, 2], [1, 2]])
    ]
    # The narrowest view leaves out the neck; a far narrower one is the edge of a thin stack.
    width = min(each for each in widths if each > 0.65 * max(widths))
    # Files made from pictures often claim 1 mm, or give metres.
    if spacing is None or not _BELIEVABLE_WIDTHS[0] < width < _BELIEVABLE_WIDTHS[1]:
        voxel *= _USUAL_WIDTH / width
    margined = bounding_box(outline, 10, voxel * strides)
    box = tuple(
        slice(part.start * n, min(part.stop * n, length))
        for part, n, length in zip(margined, strides, array.shape, strict=True)
    )
    extents = voxel * array.shape
    across = int(extents.argmin()) if array.ndim == 3 else None
    blocks = block_sizes(voxel.tolist(), 1.1)
    values = shrink(array[box], blocks).clip(*limits)
    if sorted(values.shape)[-2] < 16:
        no_brain()
    return Head(values, (voxel * blocks).tolist(), blocks, box, across)
