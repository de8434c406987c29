"""Reading a DICOM Segmentation object: binary, fractional or a label map."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.io.arrays import check_size
from segfcm.io.dicom.frames import Frame
from segfcm.io.dicom.grid import Grid, lay_out, lay_out_sparse
from segfcm.io.dicom.pixels import load
from segfcm.io.dicom.volumes import by_position
from segfcm.io.interpolation import nearest_slices
from segfcm.io.selection import Choice, pick_volume


def is_segmentation(frame: Frame) -> bool:
    return frame.text("SegmentationType") in ("BINARY", "FRACTIONAL", "LABELMAP")


def places_of(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames of each slice. On a radiograph, those that refer to one source picture."""
    if frames[0].axes is not None:
        return by_position(frames)
    by_source = defaultdict(list)
    for frame in frames:
        source = (frame.header.get("SourceImageSequence", frame.index) or [{}])[0]
        number = int(source.get("ReferencedFrameNumber") or 0)
        by_source[str(source.get("ReferencedSOPInstanceUID")), number].append(frame)
    return [by_source[key] for key in sorted(by_source, key=lambda key: key[1])]


def _grid(places: list[list[Frame]]) -> tuple[Grid, NDArray[np.intp]]:
    """The grid, and for each of its slices the index of a place, or -1 where all is background."""
    frames = [place[0] for place in places]
    first = frames[0]
    if first.axes is None:
        return lay_out(frames)._replace(notes=()), np.arange(len(frames))
    listed = first.header.get("ReferencedSeriesSequence") or []
    sources = sum(len(series.get("ReferencedInstanceSequence", [])) for series in listed)
    gaps = np.diff([np.cross(*first.axes) @ frame.position for frame in frames])
    uneven = len(gaps) > 1 and np.ptp(gaps) > 0.1 * gaps.min()
    # A series whose thickness changes is uneven too, but then every source slice has a frame.
    whole = uneven and sources == len(frames) and not first.number("SpacingBetweenSlices")
    if not whole and (grid := lay_out_sparse(frames)) is not None:
        assert grid.levels is not None
        owners = np.full(round(grid.levels[-1]) + 1, -1)
        owners[np.rint(grid.levels).astype(int)] = range(len(frames))
        return grid, owners
    grid = lay_out(frames, fill_gaps=True)._replace(notes=())
    if grid.levels is None:
        return grid, np.arange(len(frames))
    owners = nearest_slices(grid.levels)
    for at in grid.holes:
        if whole and np.isclose(gaps[max(at - 1, 0) : at + 2], gaps[at], rtol=0.05).sum() > 1:
            continue  # thicker slices, whose thickness a SEG cannot state
        owners[round(grid.levels[at]) + 1 : round(grid.levels[at + 1])] = -1
    return grid, owners


def read_segments(frames: Sequence[Frame], choice: Choice) -> tuple[NDArray[Any], Grid, list[str]]:
    """Values of shape (z, y, x, channel), their grid, and notes.

    The values are segment numbers; where segments overlap, the highest. Fractional segments give
    one channel each, unless labels are asked for. `choice.volume` takes one segment alone.
    """
    places, kind = places_of(frames), frames[0].text("SegmentationType")
    grid, owners = _grid(places)
    stated = {frame: int(frame.number("ReferencedSegmentNumber") or 1) for frame in frames}
    described = frames[0].header.get("SegmentSequence") or []
    numbers = sorted({*stated.values(), *(int(item.SegmentNumber) for item in described)} - {0})
    if choice.volume is not None:
        numbers = [numbers[pick_volume(len(numbers), choice.volume)]]
    soft = kind == "FRACTIONAL" and not choice.labels
    check_size(shape := (len(owners), *frames[0].shape), channels := len(numbers) if soft else 1)
    values = np.zeros((*shape, channels), np.float32 if soft else np.min_scalar_type(numbers[-1]))
    full = frames[0].number("MaximumFractionalValue") or 1
    ordered = [frame for place in places for frame in sorted(place, key=stated.__getitem__)]
    planes = dict(zip(ordered, load(ordered, stored_values=True)[0][..., 0], strict=True))
    for z in np.flatnonzero(owners >= 0):
        best = np.full(shape[1:], full / 2, np.float32)
        for frame in sorted(places[owners[z]], key=stated.__getitem__):
            plane, number = planes[frame], stated[frame]
            if kind == "LABELMAP":
                values[z, ..., 0] = plane * np.isin(plane, numbers)
            elif number in numbers and soft:
                values[z, ..., numbers.index(number)] = plane / full
            elif number in numbers:
                values[z, (plane >= best) & (plane > full / 2)] = number
                np.maximum(best, plane, out=best)
    rounded = kind == "FRACTIONAL" and not soft
    note = "The segments are fractional; a voxel went to the largest one above 0.5."
    return values, grid, [note] * rounded
