"""Where a stack of DICOM slices lies, and the even grid that it is read onto."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry
from segfcm.io.arrays import LPS_TO_RAS, check_size
from segfcm.io.dicom.frames import Frame, is_cine

_ROUNDING = 0.1  # of a step: stated positions may stray this far from an even grid
_MOST_OMITTED = 4096  # slices in a row


class Grid(NamedTuple):
    frames: Sequence[Frame]
    geometry: Geometry
    levels: NDArray[np.float64] | None = None
    """The z index of each frame, if the frames do not lie on the grid's slices."""
    notes: tuple[str, ...] = ()
    holes: Sequence[int] = ()
    """The frames after which some are missing."""


def lay_out(frames: Sequence[Frame], fill_gaps: bool = False) -> Grid:
    """The grid of sorted `frames`. Tilt becomes a shear; a hole is refused, unless it is filled."""
    first = frames[0]
    if first.axes is None:
        down, across = first.spacing or (1.0, 1.0)
        step = _stated_step(first)
        known = len(frames) == 1 or (step > 0 and not is_cine(first.header))
        affine = np.diag([across, down, step or min(across, down), 1])
        note = "The frames state no position and were stacked in their own order."
        geometry = Geometry(LPS_TO_RAS @ affine, bool(first.spacing) and known)
        return Grid(frames, geometry, notes=(note,) if len(frames) > 1 else ())
    depths, direction = _depths(frames)
    if len(frames) == 1:
        return Grid(frames, _geometry(first, direction * abs(first.number("SliceThickness") or 1)))
    step, gaps = depths[-1] / (len(frames) - 1), np.diff(depths)
    even = np.abs(depths / step - np.arange(len(frames))).max() <= _ROUNDING
    if even and gaps.max() <= 1.5 * step:
        return Grid(frames, _geometry(first, direction * step))
    step, holes = _finest_step(frames, gaps)
    if holes and not fill_gaps:
        raise _gap_error(frames, gaps, holes[0])
    levels = depths / step
    check_size((round(levels[-1]) + 1, *first.shape))
    cause = "The slice spacing changes within the series"
    if holes:
        cause = (
            f"Slices are missing in {len(holes)} place(s), over up to {gaps[holes].max():.3g} mm"
        )
    note = (
        f"{cause}; its {len(frames)} slices were interpolated onto {round(levels[-1]) + 1} that "
        f"are {step:.3g} mm apart."
    )
    return Grid(frames, _geometry(first, direction * step), levels, (note,), holes)


def lay_out_sparse(frames: Sequence[Frame]) -> Grid | None:
    """The even grid of which a SEG keeps only some slices; None if its frames lie on none.

    Of the steps that fit, it has the one nearest to what the file states.
    """
    depths, direction = _depths(frames)
    least = np.diff(depths).min(initial=depths[-1] or _stated_step(frames[0]) or 1.0)
    stated = _stated_step(frames[0]) or least
    parts = range(1, min(round(1.5 * least / stated), _MOST_OMITTED) + 2)
    for step in sorted(
        (least / count for count in parts), key=lambda step: abs(np.log(step / stated))
    ):
        levels = np.concatenate([[0], np.rint(np.diff(depths) / step).cumsum()])
        exact = depths[-1] / levels[-1] if levels[-1] else step
        if np.abs(depths / exact - levels).max() <= _ROUNDING:
            check_size((int(levels[-1]) + 1, *frames[0].shape))
            return Grid(frames, _geometry(frames[0], direction * exact), levels)
    return None


def _stated_step(frame: Frame) -> float:
    return abs(frame.number("SpacingBetweenSlices") or frame.number("SliceThickness") or 0)


def _depths(frames: Sequence[Frame]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each frame's depth along the normal, and how the stack advances in 1 mm of depth."""
    normal = np.cross(*np.asarray(frames[0].axes))
    normal /= np.linalg.norm(normal)
    offsets = np.array([frame.position for frame in frames]) - frames[0].position
    depths = offsets @ normal
    direction = offsets[-1] / depths[-1] if len(frames) > 1 else normal
    if np.abs(offsets - np.outer(depths, direction)).max() > max(*(frames[0].spacing or [1]), 0.1):
        raise InputError(
            "has slices that are shifted sideways and form no single stack; "
            "put the files of one stack in a folder of their own"
        )
    return depths, direction


def _geometry(first: Frame, step: NDArray[np.float64]) -> Geometry:
    affine = np.eye(4)
    affine[:3, :2] = np.asarray(first.axes).T * (first.spacing[::-1] or 1.0)
    affine[:3, 2], affine[:3, 3] = step, first.position
    return Geometry(LPS_TO_RAS @ affine, bool(first.spacing), True)


def _gap_error(frames: Sequence[Frame], gaps: NDArray[np.float64], at: int) -> InputError:
    before, after = (frame.header.path.name for frame in frames[at : at + 2])
    where = f" ({before} and {after})" if before != after else ""
    nearby = np.delete(gaps, at)[max(at - 1, 0) : at + 1].min()
    return InputError(
        f"has a gap of {gaps[at]:.4g} mm between slices {at + 1} and {at + 2}{where}, where others "
        f"are {nearby:.4g} mm apart; add the missing slices, or interpolate them with --fill-gaps"
    )


def _finest_step(frames: Sequence[Frame], gaps: NDArray[np.float64]) -> tuple[float, list[int]]:
    """The smallest regular step of an uneven series, and the gaps in which slices are missing."""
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
    # The floor keeps a few nearly coincident slices from multiplying the volume.
    holes &= ~steady
    floor = gaps[~holes].mean() / 8 if not holes.all() else 0
    step = max(min(usual.min(), gaps[steady].min(initial=np.inf)), floor)
    return float(step), np.flatnonzero(holes).tolist()
