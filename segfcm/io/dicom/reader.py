"""Reading one DICOM series as an image."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from segfcm.errors import InputError
from segfcm.image import Acquisition, Image, Source
from segfcm.io.acquisition import KEYWORDS, describe
from segfcm.io.arrays import assemble, cut_off
from segfcm.io.dicom.frames import Frame, is_cine
from segfcm.io.dicom.grid import lay_out
from segfcm.io.dicom.header import header_of, read_header
from segfcm.io.dicom.pixels import load
from segfcm.io.dicom.segments import is_segmentation, read_segments
from segfcm.io.dicom.series import files_in, group, keyed_frames, scan
from segfcm.io.dicom.values import mapped_unit
from segfcm.io.dicom.volumes import by_position, take_volume, usual_count
from segfcm.io.interpolation import onto_even_grid
from segfcm.io.selection import Choice, Series, pick_series, pick_volume

Found = list[tuple[Series, list[Frame]]]


def read(path: Path, choice: Choice) -> Image:
    """Read a file, or the folder that a DICOMDIR indexes."""
    if found := scan(files := files_in(path)):
        return read_chosen(path, found, choice)
    if files != [path]:
        raise InputError("indexes no DICOM image; keep it in one folder with its files")
    raise _no_image(read_header(path).kind)


def from_pydicom(given: Any, choice: Choice, name: Path) -> Image:
    """An image from a pydicom data set, or from a list of slices in any order."""
    datasets = given if isinstance(given, list | tuple) else [given]
    headers = [header_of(each, Path(f"<data set {at}>")) for at, each in enumerate(datasets)]
    if not (found := group(entry for header in headers for entry in keyed_frames(header))):
        raise _no_image(headers[0].kind)
    return read_chosen(name, found, choice)


def _no_image(kind: str) -> InputError:
    kind = kind.removesuffix(" Storage") or "private"
    return InputError(f"is a DICOM {kind} object with no image pixels; give an image")


def read_chosen(path: Path, found: Found, choice: Choice) -> Image:
    """Read the one of the series in `found` that is meant."""
    # A file too damaged to name its series may be a slice of any of them.
    damaged = [series for series, frames in found if not frames]
    if damaged and choice.series is None:
        return read_listed(path, damaged[0], choice)
    if choice.series is None:  # A segmentation that lies beside its scan is not a second scan.
        found = [entry for entry in found if (entry[0].modality == "SEG") == choice.labels] or found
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
            frames += keyed_frames(read_header(file))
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


def _acquisition(frame: Frame, volumes: int, colour: bool) -> Acquisition:
    fields = {keyword: frame.text(keyword) for keyword in KEYWORDS}
    regions = frame.header.get("AnatomicRegionSequence", frame.index) or []
    coded = " ".join(str(region.get("CodeMeaning")) for region in regions)
    fields["BodyPartExamined"] = fields["BodyPartExamined"] or coded
    fields["ImageType"] = frame.text("FrameType") or fields["ImageType"]
    return describe(fields, volumes, colour)


def _read_frames(
    path: Path, series: Series, frames: list[Frame], choice: Choice, notes: list[str]
) -> Image:
    def source(used: list[Frame], grid: Any) -> Source:
        files = dict.fromkeys(each.header.path for each in used if not each.header.in_memory)
        return Source(path, tuple(files), "dicom", series.id, choice.volume, grid)

    if is_segmentation(frames[0]):
        values, grid, remarks = read_segments(frames, choice)
        fields: dict[str, Any] = {"geometry": grid.geometry, "source": source(frames, grid)}
        return assemble(values, acquisition=Acquisition("SEG"), notes=(*notes, *remarks), **fields)
    places = by_position(frames)
    if len(places) > 1 and frames[0].axes is None and is_cine(frames[0].header):
        if choice.volume is None:
            notes.append("The frames are time points, fitted as one stack; --volume picks one.")
        else:
            places = [frames]
    volumes = usual_count(places)
    chosen, repeats = take_volume(places, pick_volume(volumes, choice.volume))
    grid = lay_out(chosen, choice.fill_gaps)
    colour = not chosen[0].text("PhotometricInterpretation").startswith("MONO")
    acquisition = _acquisition(chosen[0], volumes, colour)
    values, valid = load(chosen, hounsfield=acquisition.unit == "HU", palette=not choice.labels)
    if grid.levels is not None:
        blend = not (colour or choice.labels)
        values, valid = onto_even_grid(values, valid, grid.levels, blend=blend)
    unit, remarks = mapped_unit(chosen[0])
    return assemble(
        values,
        colour=values.shape[-1] == 3,
        valid=valid,
        geometry=grid.geometry,
        acquisition=replace(acquisition, unit=acquisition.unit or unit),
        source=source(chosen, grid),
        notes=(*notes, *repeats, *remarks, *grid.notes),
    )
