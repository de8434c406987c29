"""How each plane of the voxel grid lies on the screen: upright, and in true proportion.

Slices are the grid's own, never cut obliquely through it. A slice of a tilted or rotated grid is
still flat, so one 2-D affine map puts it in its place.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.Image import Resampling, Transform, Transpose

from segfcm.image import Image

# The RAS directions of the screen's right and down, as radiologists hang them, and the letters
# at the left, right, top and bottom.
_ANATOMY = {
    "axial": ((-1, 0, 0), (0, -1, 0), "RLAP"),
    "coronal": ((-1, 0, 0), (0, 0, -1), "RLSI"),
    "sagittal": ((0, -1, 0), (0, 0, -1), "APSI"),
}
_SLIGHT_TURN = np.radians(10)
_LEAST_PIXELS = 12
_FEW_VOXELS = 48


@dataclass(frozen=True, eq=False)
class Plane:
    """The slices across one axis of the grid."""

    name: str
    """The anatomical plane, or the axis "z", "y" or "x" where the directions are unknown."""
    axis: int | None
    """The array axis that counts the slices; None for a 2-D image."""
    count: int
    shape: tuple[int, ...]
    """The rows and columns of one slice."""
    matrix: NDArray[np.float64]
    """2 x 2, from a step of (column, row) to a length (right, down) on the screen."""
    sides: str = ""
    """The anatomical letters at the left, right, top and bottom, if known."""

    @property
    def extent(self) -> NDArray[np.float64]:
        """The width and height of a slice on the screen, in the geometry's unit."""
        return np.abs(self.matrix) @ self.shape[::-1]

    @property
    def steps(self) -> NDArray[np.float64]:
        """The distance between rows, and between columns."""
        return np.linalg.norm(self.matrix, axis=0)[::-1]

    @property
    def wide(self) -> bool:
        """Whether two pictures of it go better one above the other."""
        return bool(self.extent[0] > 2 * self.extent[1])

    def size(self, scale: float) -> tuple[int, int]:
        """Width and height in pixels at `scale` pixels a unit. A sliver is widened to be seen."""
        width, height = (max(round(length * scale), _LEAST_PIXELS) for length in self.extent)
        return width, height

    def widened(self, scale: float) -> bool:
        return bool(round(self.extent.min() * scale) < _LEAST_PIXELS)

    @property
    def smooth(self) -> bool:
        """Whether to interpolate. The voxels of a tiny image are better drawn as tiles."""
        return bool(max(self.shape) > _FEW_VOXELS)

    def caption(self, index: int, scale: float) -> str:
        parts = [self.name] if self.sides else []
        if self.axis is not None:
            parts.append(f"{'zyx'[self.axis]} = {index}")
        if self.widened(scale):
            parts.append("widened")
        return ", ".join(parts)

    def where(self, index: int, scale: float) -> tuple[Any, ...]:
        """The grid index of a slice, thinned where it has far more voxels than pixels."""
        strides = (max(n // (2 * pixels), 1) for n, pixels in self._lengths(scale))
        where: list[Any] = [slice(stride // 2, None, stride) for stride in strides]
        if self.axis is not None:
            where.insert(self.axis, index)
        return tuple(where)

    def placement(self, shape: tuple[int, ...], size: tuple[int, int]) -> NDArray[np.float64]:
        """2 x 3, from (column, row, 1) of a slice thinned to `shape` to a picture of `size`."""
        sides = self.matrix * self.shape[::-1] * (size / self.extent)[:, None]
        return np.column_stack([sides / shape[1::-1], -sides.clip(max=0).sum(axis=1)])

    def draw(self, values: NDArray[Any], scale: float, *, smooth: bool) -> PIL.Image.Image:
        """A slice of uint8, RGB or float32 as it lies on the screen."""
        picture, size = PIL.Image.fromarray(np.ascontiguousarray(values)), self.size(scale)
        method = Resampling.BILINEAR if smooth and self.smooth else Resampling.NEAREST
        if np.count_nonzero(self.matrix) > 2:
            inverse = np.linalg.inv([*self.placement(values.shape, size), (0, 0, 1)])
            return picture.transform(size, Transform.AFFINE, inverse[:2].ravel().tolist(), method)
        rightward, downward = self.matrix.sum(axis=1)
        for needed, turn in (
            (self.matrix[0, 0] == 0, Transpose.TRANSPOSE),
            (rightward < 0, Transpose.FLIP_LEFT_RIGHT),
            (downward < 0, Transpose.FLIP_TOP_BOTTOM),
        ):
            picture = picture.transpose(turn) if needed else picture
        return picture.resize(size, method)

    def _lengths(self, scale: float) -> list[tuple[int, int]]:
        """Voxels and pixels along the rows, and along the columns."""
        return [
            (n, max(round(n * step * scale), _LEAST_PIXELS))
            for n, step in zip(self.shape, self.steps, strict=True)
        ]


def planes_of(image: Image) -> tuple[Plane, ...]:
    """One plane for a slice; axial, coronal and sagittal, or z, y and x, for a volume."""
    axes = [None] if image.ndim == 2 else [0, 1, 2]
    kept = [[other for other in range(image.ndim) if other != axis] for axis in axes]
    directions = image.affine[:3, : image.ndim][:, ::-1]  # in array order
    spans = [directions[:, pair[::-1]] for pair in kept]
    oriented = image.geometry.oriented
    # A NIfTI with no stated orientation is still stored feet first, and would hang upside down.
    upright = oriented or (image.source is not None and image.source.format == "nifti")
    planes = []
    for axis, pair, span, anatomy in zip(axes, kept, spans, _nearest_anatomy(spans), strict=True):
        right, down, sides = _ANATOMY[anatomy]
        matrix = _upright(span, right, down) if upright else np.diag(np.linalg.norm(span, axis=0))
        name = anatomy if oriented else "zyx"[axis or 0]
        count = 1 if axis is None else image.shape[axis]
        shape = tuple(image.shape[other] for other in pair)
        planes.append(Plane(name, axis, count, shape, matrix, sides if oriented else ""))
    return tuple(sorted(planes, key=lambda plane: plane.name) if oriented else planes)


def _nearest_anatomy(spans: list[NDArray[np.float64]]) -> tuple[str, ...]:
    """A different anatomical plane for each pair of directions, as close as can be."""
    normals = np.array([np.cross(*span.T) for span in spans])
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    closeness = dict(zip(_ANATOMY, np.abs(normals.T[::-1]), strict=True))
    return max(
        permutations(_ANATOMY, len(spans)),
        key=lambda names: sum(closeness[name][k] for k, name in enumerate(names)),
    )


def _upright(span: NDArray[np.float64], right: Any, down: Any) -> NDArray[np.float64]:
    """The screen matrix of the plane of two directions, closest to `right` and `down`."""
    basis = np.linalg.qr(span)[0]
    left_turn, _, right_turn = np.linalg.svd(np.array([right, down]) @ basis)
    matrix = left_turn @ right_turn @ basis.T @ span
    # A slight turn is left as it was scanned, which keeps rows of voxels straight.
    turns = (np.arctan2(matrix[1], matrix[0]) + np.pi / 4) % (np.pi / 2) - np.pi / 4
    if abs(turn := min(turns, key=abs)) < _SLIGHT_TURN:
        matrix = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) @ matrix
    return np.where(np.abs(matrix) < 1e-3 * np.linalg.norm(matrix, axis=0), 0, matrix)
