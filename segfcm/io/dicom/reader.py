"""Reading one DICOM series as an image."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Image, Source
from segfcm.io.arrays import assemble, cut_off
from segfcm.io.dicom.acquisition import describe
from segfcm.io.dicom.grid import interpolate, lay_out, nearest_frames
from segfcm.io.dicom.header import Frame, frames_of, is_cine, read_header
from segfcm.io.dicom.pixels import load
from segfcm.io.dicom.series import Key, by_position, files_in, scan, take_volume, usual_count
from segfcm.io.selection import Choice, Series, pick_series, pick_volume


def read(path: Path, choice: Choice) -> Image:
    found = scan(files := files_in(path))
    if not found and files == [path]:
        kind = read_header(path).kind.removesuffix(" Storage") or "private"
        raise InputError(f"is a DICOM {kind} object with no image pixels; give an image")
    if not found:
        raise InputError("holds no DICOM image; give one image file, or use 'segfcm batch'")
    # A file too damaged to name its series may be a slice of any of them.
    damaged = [series for series, frames in found if not frames]
    if damaged and choice.series is None:
        return read_listed(path, damaged[0], choice)
    if choice.series is None:  # A segmentation that lies beside its scan is not a second scan.
        found = [entry for entry in found if entry[0].modality != "SEG"] or found
    one_series = len({series.uid for series, _ in found}) == 1
    what = "stacks of different orientation or size" if one_series else "series"
    series, frames = found[pick_series([series for series, _ in found], choice.series, what)]
    if not frames:
        return read_listed(path, series, choice)
    notes = [f"{entry.files[0].name} is damaged and was left out." for entry in damaged]
    return _read_frames(path, series, frames, choice, notes)


def read_listed(path: Path, series: Series, choice: Choice) -> Image:
    """Read a series from its own files."""
    frames = []
    for file in series.files:
        try:
            frames += [(Key.of(frame), frame) for frame in frames_of(read_header(file))]
        except Exception as error:
            if file == path:
                raise
            unnamed = "is damaged or truncated; copy it again or remove it"
            cause = error if isinstance(error, InputError) else unnamed
            raise InputError(f"its file {file.name} {cause}") from error
    own = [frame for key, frame in frames if series.key and series.key.matches(key)]
    if not own:
        raise cut_off("its files changed while they were read")
    return _read_frames(path, series, own, choice, [])


def _label_map(places: list[list[Frame]]) -> NDArray[np.uint8]:
    """The segment numbers of a binary SEG; where segments overlap, the highest."""
    frames = [frame for place in places for frame in place]
    numbers = np.array([frame.number("ReferencedSegmentNumber") or 1 for frame in frames], np.uint8)
    planes = load(frames, hounsfield=False)[0]
    planes *= numbers[:, None, None, None]
    parts = np.split(planes, np.cumsum([len(place) for place in places[:-1]], dtype=int))
    return np.stack([part.max(0) for part in parts])


def _read_frames(
    path: Path, series: Series, frames: list[Frame], choice: Choice, notes: list[str]
) -> Image:
    places, header = by_position(frames), frames[0].header
    if len(places) > 1 and frames[0].axes is None and is_cine(header):
        if choice.volume is None:
            notes.append("The frames are time points, fitted as one stack; --volume picks one.")
        else:
            places = [frames]
    segments = header.text("SegmentationType") == "BINARY" and choice.volume is None
    volumes = 1 if segments else usual_count(places)
    taken = [place[:1] for place in places] if segments else places
    chosen, repeats = take_volume(taken, pick_volume(volumes, choice.volume))
    grid, header = lay_out(chosen), chosen[0].header
    colour = not header.text("PhotometricInterpretation").startswith("MONO")
    acquisition = describe(chosen[0], volumes, colour)
    values, valid = (
        (_label_map(places), None) if segments else load(chosen, acquisition.unit == "HU")
    )
    if grid.levels is not None:
        nearest = nearest_frames(grid.levels)
        blend = not (colour or segments or choice.labels)
        values = interpolate(values, valid, grid.levels) if blend else values[nearest]
        valid = None if valid is None else valid[nearest]
    files = tuple(dict.fromkeys(frame.header.path for frame in chosen))
    return assemble(
        values,
        colour=values.shape[-1] == 3,
        valid=valid,
        geometry=grid.geometry,
        acquisition=acquisition,
        source=Source(path, files, "dicom", series.id, choice.volume, grid),
        notes=(*notes, *repeats, *grid.notes),
    )
