"""Sorting DICOM files into series."""

import math
import operator
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from segfcm.io.detect import format_of
from segfcm.io.dicom.frames import Frame, frames_of
from segfcm.io.dicom.header import Header, read_header
from segfcm.io.dicom.volumes import by_position, usual_count
from segfcm.io.selection import Series

_SAME_DIRECTION = 2e-3
_SECTIONAL = ("CT", "MR", "PT", "OT", "")


class Key(NamedTuple):
    """What the frames of one stack have in common."""

    uid: str
    layout: tuple[object, ...]
    measures: tuple[float, ...]

    @classmethod
    def of(cls, frame: Frame) -> "Key":
        header = frame.header
        # Radiographs and clips that share a series are separate pictures, not slices.
        alone = frame.axes is None and (
            header.text("Modality") not in _SECTIONAL or (header.number("NumberOfFrames") or 1) > 1
        )
        colour = not header.text("PhotometricInterpretation").startswith("MONO")
        return cls(
            header.text("SeriesInstanceUID"),
            (frame.shape, colour, header.text("SeriesNumber"), alone and header.path),
            (
                *map(math.log, frame.spacing),
                *(() if frame.axes is None else frame.axes.ravel().tolist()),
            ),
        )

    def matches(self, other: "Key") -> bool:
        if (self[:2], len(self.measures)) != (other[:2], len(other.measures)):
            return False
        return (
            max(map(abs, map(operator.sub, self.measures, other.measures)), default=0)
            < _SAME_DIRECTION
        )


def files_in(path: Path) -> list[Path]:
    """The files under a folder, or under the folder that a DICOMDIR indexes; else `path`."""
    if path.is_dir():
        os.listdir(path)  # noqa: PTH208 (os.walk would pass over a folder that cannot be read)
        return sorted(Path(root, name) for root, _, names in os.walk(path) for name in names)
    if format_of(path) == "dicom" and path.stat().st_size and _is_index(path):
        return files_in(path.parent)
    return [path]


def _is_index(path: Path) -> bool:
    with path.open("rb") as file:
        return b"1.2.840.10008.1.3.10" in file.read(256)


def keyed_frames(header: Header) -> list[tuple[Key, Frame]]:
    """The frames of a file, each with the key of its stack; none if it is no image."""
    return [(Key.of(frame), frame) for frame in frames_of(header)] if header.is_image else []


def scan(files: Iterable[Path]) -> list[tuple[Series, list[Frame]]]:
    """Each series among `files` with its frames. A damaged file is a series without frames."""
    keyed, damaged = [], []
    for file in files:
        try:
            if (file.is_file() or not file.exists()) and format_of(file) == "dicom":
                keyed += keyed_frames(read_header(file))
        except Exception:  # Reading this entry raises the error again, with its cause.
            damaged.append(file)
    return group(keyed, damaged)


def group(
    keyed: Iterable[tuple[Key, Frame]], damaged: Iterable[Path] = ()
) -> list[tuple[Series, list[Frame]]]:
    """Each stack among some frames, in order of series number and with an id of its own."""
    stacks: dict[object, dict[Key, list[Frame]]] = defaultdict(dict)
    for key, frame in keyed:
        similar = stacks[key[:2]]
        similar.setdefault(next(filter(key.matches, similar), key), []).append(frame)
    found = [
        (_describe(key, frames), frames)
        for similar in stacks.values()
        for key, frames in similar.items()
    ]
    found.sort(key=lambda entry: (entry[0].number or 0, entry[0].uid, -len(entry[1])))
    found += [(Series("damaged", (file,)), []) for file in damaged]
    totals, seen = Counter(series.id for series, _ in found), Counter[str]()
    for at, (series, frames) in enumerate(found):
        if totals[series.id] > 1:
            seen[series.id] += 1
            found[at] = replace(series, id=f"{series.id}-{seen[series.id]}"), frames
    return found


def _describe(key: Key, frames: list[Frame]) -> Series:
    header, places = frames[0].header, by_position(frames)
    number = header.number("SeriesNumber")
    return Series(
        id=str(abs(int(number or 0))),
        files=tuple(dict.fromkeys(frame.header.path for frame in frames)),
        shape=(len(places), *frames[0].shape) if len(places) > 1 else frames[0].shape,
        volumes=usual_count(places),
        number=None if number is None else int(number),
        description=_description(header),
        modality=re.sub(r"\W", "", header.text("Modality")) or None,
        uid=key.uid,
        key=key,
    )


def _description(header: Header) -> str:
    """The series description, less any word of the patient's name or ID and any date."""
    private = re.findall(r"[^\W_]{3,}", header.text("PatientName", "PatientID", "AccessionNumber"))
    text = header.text("SeriesDescription") or header.text("ProtocolName")
    dates = (r"\d{6,}", r"\d{1,4}[-./]\d\d?[-./]\d{2,4}")
    text = re.sub("|".join([*map(re.escape, private), *dates]), "*", text, flags=re.IGNORECASE)
    return "".join(filter(str.isprintable, text)).strip()
