"""The body in a CT: its outline without room air, padding or table, and whether it is a trunk."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.anatomy.hounsfield import AIR
from segfcm.errors import InputError
from segfcm.grid import as_stack
from segfcm.image import Image
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.morphology import dilate, erode
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Floats, Mask, Spacing

SKIN = -400
"""In Hounsfield units: about half way from air to tissue."""

_BLOCK = 2.0  # In mm.
_PADDING = -1500
_USUAL_FIELD = 400  # In mm, across a slice whose spacing is unknown.
_TRUNK = 38_000  # In mm². A head's section is about 25,000.


@dataclass(frozen=True, eq=False)
class CoarseCT:
    """A CT in blocks of about 2 mm, as (z, y, x) with z along the body."""

    hu: Floats
    """Padding is air."""
    measured: Mask
    """False on padding."""
    steps: tuple[float, ...]
    blocks: tuple[int, ...]

    @classmethod
    def of(cls, volume: Floats, known: Mask, steps: Spacing, block: float = _BLOCK) -> Self:
        """Shrink a (z, y, x) volume of Hounsfield units."""
        known = known & (volume > _PADDING)
        blocks = tuple(np.minimum(block_sizes(steps, block), volume.shape).tolist())
        hu = shrink(np.where(known, volume.clip(AIR - 24, 3000), np.float32(AIR)), blocks)
        return cls(hu, shrink(known, blocks) > 0.99, tuple(np.multiply(steps, blocks)), blocks)

    @property
    def pixel(self) -> float:
        """A radius that just reaches the neighbours within a slice."""
        return 1.1 * max(self.steps[1:])

    @property
    def flat_steps(self) -> tuple[float, ...]:
        """Steps under which morphology stays within each slice."""
        return (1e6, *self.steps[1:])


class Sections:
    """The connected parts of each axial slice of a mask, numbered from 1."""

    def __init__(self, mask: Mask, ct: CoarseCT) -> None:
        links = ndimage.generate_binary_structure(3, 1)
        links[::2] = False
        self._mask, (self._numbers, count) = mask, ndimage.label(mask, links)
        sizes = np.bincount(self._numbers[mask], minlength=count + 1)
        self.areas = sizes * ct.steps[1] * ct.steps[2]
        """In mm²."""

    def mean(self, values: NDArray[Any], where: Mask | None = None) -> NDArray[np.float64]:
        """The mean of each part's `values` at `where`; NaN if it has no voxel there."""
        where = self._mask if where is None else where
        owner, count = self._numbers[where], len(self.areas)
        with np.errstate(invalid="ignore"):
            return np.bincount(owner, values[where], count) / np.bincount(owner, minlength=count)

    def paint(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each part's value on its voxels, and 0 elsewhere."""
        out = np.zeros(self._mask.shape, values.dtype)
        out[self._mask] = values[self._numbers[self._mask]]
        return out


def body_mask(
    array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None, axis: int = 0
) -> Mask:
    """Find the body in a CT, with its arms and the air inside it.

    Parameters
    ----------
    array : array, shape ([z,] y, x)
        Hounsfield units.
    spacing : sequence of float, optional
        The size of a voxel in mm. By default a slice is taken to be 400 mm wide.
    valid : array of bool, shape ([z,] y, x), optional
        False on padding. Values under -1500 are padding in any case.
    axis : int
        The axis of a volume that runs from feet to head, or back.

    Returns
    -------
    array of bool, shape ([z,] y, x)
        False on room air, padding, the table and blankets.

    Examples
    --------
    >>> y, x = np.indices((100, 100))
    >>> ct = np.where(np.hypot(y - 45, x - 50) < 30, 40, -1000)
    >>> ct[90] = 200
    >>> body = body_mask(ct, spacing=(3, 3))
    >>> bool(body[45, 50]), bool(body[90].any())
    (True, False)
    """
    volume, known, steps = axial_volume(array, valid, spacing, axis)
    require_hounsfield(array)
    ct = CoarseCT.of(volume, known, steps)
    if not (body := _outline(ct)).any():
        raise InputError(
            "no body was found in this CT; check that its spacing is in mm, or give a --mask"
        )
    # The skin is redrawn on the scan's own voxels.
    share = enlarge(body, ct.blocks, volume.shape)
    mask = ((share > 0.99) | ((share > 0.1) & (volume > SKIN))) & known & (volume > _PADDING)
    return from_axial(mask, np.shape(array), axis)


def is_trunk(
    array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None, axis: int = 0
) -> bool:
    """Tell whether an image is a CT of the chest, abdomen or pelvis.

    It is if its values are Hounsfield units, and the body holds lungs or is wider than a head.
    The parameters are those of `body_mask`.

    Examples
    --------
    >>> y, x = np.indices((100, 100))
    >>> ct = np.where(np.hypot(y - 50, x - 50) < 40, 40, -1000)
    >>> is_trunk(ct, spacing=(4, 4)), is_trunk(ct, spacing=(2, 2))
    (True, False)
    """
    if not _is_hounsfield(array):
        return False
    sparse = _sparse(array.shape)
    steps = None if spacing is None else np.multiply(spacing, [s.step for s in sparse]).tolist()
    known = None if valid is None else valid[sparse]
    ct = CoarseCT.of(*axial_volume(array[sparse], known, steps, axis), 3)
    if not (body := _outline(ct)).any():
        return False
    inside = ct.hu[body]
    lungs = np.mean((inside > -950) & (inside < -600)) > 0.12
    if spacing is None:  # A skull is more of its section than any bone of the trunk.
        return bool(
            lungs or np.mean(inside > 400) < 0.06 < np.mean((inside > -150) & (inside < -50))
        )
    return bool(lungs or np.median(body.sum(axis=(1, 2))) * ct.steps[1] * ct.steps[2] > _TRUNK)


def axial_volume(
    array: NDArray[Any], valid: Mask | None, spacing: Spacing | None, axis: int
) -> tuple[Floats, Mask, tuple[float, ...]]:
    """The values and the valid voxels as (z, y, x) with `axis` first, and the steps in mm."""
    stack, grid = as_stack(array, valid, spacing)
    axis = _slicing_axis(np.shape(array), axis)
    order = [axis, *(other for other in range(3) if other != axis)]
    volume, steps = stack[0].transpose(order), tuple(grid.steps[each] for each in order)
    if spacing is None:
        steps = (_USUAL_FIELD / max(volume.shape[1:]),) * 3
    return volume, grid.mask.transpose(order), steps


def from_axial(array: NDArray[Any], shape: tuple[int, ...], axis: int) -> NDArray[Any]:
    """Undo `axial_volume` on the last three axes, for an image of `shape`."""
    moved = np.moveaxis(array, -3, _slicing_axis(shape, axis) - 3)
    return np.ascontiguousarray(moved).reshape(*array.shape[:-3], *shape)


def _slicing_axis(shape: tuple[int, ...], axis: int) -> int:
    if len(shape) == 2:
        return 0
    return shape.index(1) if 1 in shape else axis


def body_axis(image: Image) -> int:
    """The array axis that runs along the body; the first, if the header does not tell."""
    if image.ndim == 2 or not image.geometry.oriented:
        return 0
    directions = image.affine[:3, :3] / np.linalg.norm(image.affine[:3, :3], axis=0)
    return 2 - int(np.abs(directions[2]).argmax())


def require_hounsfield(array: NDArray[Any], channels: int = 1) -> None:
    """Raise `InputError` unless the values are those of a CT."""
    if channels > 1 or not _is_hounsfield(array):
        raise InputError(
            "the values are not those of a CT in Hounsfield units, with air at -1000 and tissue "
            "near 0; give the CT as the scanner wrote it, or use --preset scan"
        )


def _is_hounsfield(array: NDArray[Any]) -> bool:
    """Whether there is air, and most of what is no air is fat or soft tissue."""
    values = np.asarray(array)[_sparse(np.shape(array))].astype(np.float32)
    solid = values[values > SKIN]
    return bool(solid.size and (values < -800).any() and np.mean(np.abs(solid) < 200) > 0.5)


def _sparse(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(None, None, max(length // 96, 1)) for length in shape)


def _outline(ct: CoarseCT) -> Mask:
    solid = ct.hu > SKIN
    # Table, blankets and cables are thin, and what is thick among them is not of tissue's density.
    parts = Components(erode(solid, 5, ct.flat_steps))
    fleshy = parts.sum(np.abs(ct.hu) < 150) * (parts.mean(np.abs(ct.hu) < 150) > 0.35)
    core = parts.select(fleshy > 0.01 * fleshy.max())
    shell = solid & dilate(core, 8, ct.flat_steps)
    # A thin chest wall has no core. It is kept as the rim of the lung that it encloses.
    lungs = _lungs_at_edge(ct, shell, solid)
    return fill_holes(shell | lungs | (solid & dilate(lungs, 8, ct.flat_steps)), across=0)


def _lungs_at_edge(ct: CoarseCT, shell: Mask, solid: Mask) -> Mask:
    """Lungs that a narrow field of view cuts open: spaces in the body, denser than air."""
    hollow = ~solid & ct.measured
    spaces, padded = Sections(hollow, ct), np.pad(hollow, [(0, 0), (1, 1), (1, 1)])
    rim = hollow & ~erode(padded, ct.pixel, ct.flat_steps)[:, 1:-1, 1:-1]
    lined = spaces.mean(dilate(shell, 3 * ct.pixel, ct.flat_steps), rim)
    density = spaces.mean(ct.hu, erode(hollow, 8, ct.flat_steps))
    # The foam of a mattress reaches -900, but the body lines only one side of it.
    return spaces.paint((lined > 0.2) & (density > np.where(lined > 0.5, -920, -890)))
