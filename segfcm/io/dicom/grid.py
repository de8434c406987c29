"""Where a stack of DICOM slices lies, and the even grid that it is read onto."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry
from segfcm.io.arrays import LPS_TO_RAS, check_size
from segfcm.io.dicom.header import Frame, is_cine

_ROUNDING = 0.1  # of a step: stated positions may stray this far from an even grid


class Grid(NamedTuple):
    frames: Sequence[Frame]
    geometry: Geometry
    levels: NDArray[np.float64] | None = None
    """The z index of each frame, if the frames do not lie on the grid's slices."""
    notes: tuple[str, ...] = ()


def lay_out(frames: Sequence[Frame]) -> Grid:
    """The grid of sorted `frames`. Tilt becomes a shear; a hole is refused."""
    first, affine = frames[0], np.eye(4)
    down, across = first.spacing or (1.0, 1.0)
    thickness = abs(first.number("SliceThickness") or 0)
    if first.axes is None:
        step = abs(first.number("SpacingBetweenSlices") or thickness)
        known = len(frames) == 1 or (step > 0 and not is_cine(first.header))
        affine[:3, :3] = np.diag([across, down, step or min(across, down)])
        note = "The frames state no position and were stacked in their own order."
        geometry = Geometry(LPS_TO_RAS @ affine, bool(first.spacing) and known)
        return Grid(frames, geometry, notes=(note,) if len(frames) > 1 else ())

    normal = np.cross(*first.axes)
    normal /= np.linalg.norm(normal)
    positions = np.array([frame.position for frame in frames])
    affine[:3, :2] = first.axes.T * (across, down)
    affine[:3, 2], affine[:3, 3] = normal * (thickness or 1.0), positions[0]
    levels = None
    notes: tuple[str, ...] = ()
    if len(frames) > 1:
        offsets = positions - positions[0]
        depths = offsets @ normal
        direction, step = offsets[-1] / depths[-1], depths[-1] / (len(frames) - 1)
        if np.abs(offsets - np.outer(depths, direction)).max() > max(down, across, 0.1):
            raise InputError(
                "has slices that are shifted sideways and form no single stack; "
                "put the files of one stack in a folder of their own"
            )
        if np.abs(depths / step - np.arange(len(frames))).max() > _ROUNDING or (
            np.diff(depths).max() > 1.5 * step
        ):
            step = _finest_step(frames, np.diff(depths))
            levels = depths / step
            check_size((round(levels[-1]) + 1, *first.shape))
            notes = (
                f"The slice spacing changes within the series; its {len(frames)} slices were "
                f"interpolated onto {round(levels[-1]) + 1} that are {step:.3g} mm apart.",
            )
        affine[:3, 2] = direction * step
    return Grid(frames, Geometry(LPS_TO_RAS @ affine, bool(first.spacing), True), levels, notes)


def _finest_step(frames: Sequence[Frame], gaps: NDArray[np.float64]) -> float:
    """The smallest regular step of an uneven series, after making sure that nothing is missing."""
    thickness = np.array([abs(frame.number("SliceThickness") or 0) for frame in frames])
    changes = ~np.isclose(thickness[:-1], thickness[1:], rtol=0.02)
    usual = np.empty(len(frames))  # the step among each slice's neighbours of equal thickness
    for run in np.split(np.arange(len(frames)), np.flatnonzero(changes) + 1):
        inner = np.sort(gaps[run[:-1]])
        usual[run] = inner[(len(inner) - 1) // 2] if len(inner) else thickness[run[0]] or gaps.min()
    low, high = np.minimum(usual[:-1], usual[1:]), np.maximum(usual[:-1], usual[1:])
    holes = gaps > np.maximum(low + high / 2, 1.1 * high)
    holes[1:-1] |= (gaps[1:-1] > 1.6 * np.maximum(gaps[:-2], gaps[2:])) & ~changes[1:-1]
    # Three equal gaps in a row are a change of step, not three accidents.
    equal = np.isclose(gaps[:-1], gaps[1:], rtol=0.05)
    steady = np.zeros(len(gaps), bool)
    for at in np.flatnonzero(equal[:-1] & equal[1:]):
        steady[at : at + 3] = True
    for at in np.flatnonzero(holes & ~steady)[:1]:
        before, after = (frame.header.path.name for frame in frames[at : at + 2])
        where = f" ({before} and {after})" if before != after else ""
        raise InputError(
            f"has a gap of {gaps[at]:.4g} mm between slices {at + 1} and {at + 2}{where}, where "
            f"others are {min(low[at], np.median(gaps)):.4g} mm apart; add the missing slices"
        )
    # The floor keeps a few nearly coincident slices from multiplying the volume.
    return float(max(min(usual.min(), gaps[steady].min(initial=np.inf)), gaps.mean() / 8))


def nearest_frames(levels: NDArray[np.float64]) -> NDArray[np.intp]:
    """The frame that lies closest to each slice of the even grid."""
    return np.searchsorted((levels[:-1] + levels[1:]) / 2, np.arange(round(levels[-1]) + 1))


def interpolate(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, levels: NDArray[np.float64]
) -> NDArray[Any]:
    """`values` of shape (frame, y, x, 1) on the even grid. Padding is never blended with data."""
    nearest = nearest_frames(levels)
    even = np.empty((len(nearest), *values.shape[1:]), np.result_type(values.dtype, np.float32))
    for z, place in enumerate(np.interp(range(len(even)), levels, range(len(levels)))):
        below, weight = divmod(round(float(place), 3), 1)
        even[z] = values[nearest[z]]
        if weight:
            pair = slice(int(below), int(below) + 2)
            lower, upper = values[pair].astype(even.dtype)
            both = True if valid is None else np.atleast_3d(valid[pair].all(0))
            np.copyto(even[z], lower + weight * (upper - lower), where=both)
    return even
