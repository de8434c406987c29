"""Sorting DICOM files into series, and a series' frames into volumes."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segfcm.errors import InputError
from segfcm.io.detect import format_of
from segfcm.io.dicom.header import Frame, Header, frames_of, read_header
from segfcm.io.selection import Series

_SAME_POSITION = 0.02  # of a pixel
_SAME_DIRECTION = 2e-3
_SECTIONAL = ("CT", "MR", "PT", "OT", "")
# What tells the frames at one position apart, most telling first.
_ORDER = (
    *("TemporalPositionIndex", "TemporalPositionIdentifier", "EchoNumbers", "EffectiveEchoTime"),
    *("TriggerTime", "AcquisitionNumber", "InstanceNumber"),
)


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
            (*np.log(frame.spacing), *(() if frame.axes is None else frame.axes.flat)),
        )

    def matches(self, other: "Key") -> bool:
        return (self[:2], len(self.measures)) == (other[:2], len(other.measures)) and all(
            abs(a - b) < _SAME_DIRECTION for a, b in zip(self.measures, other.measures, strict=True)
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


def scan(files: Iterable[Path]) -> list[tuple[Series, list[Frame]]]:
    """Each series among `files` with its frames. A damaged file is a series without frames."""
    stacks: dict[object, dict[Key, list[Frame]]] = defaultdict(dict)
    damaged = []
    for file in files:
        try:
            if (file.exists() and not file.is_file()) or format_of(file) != "dicom":
                continue
            header = read_header(file)
            keyed = (
                [(Key.of(frame), frame) for frame in frames_of(header)] if header.is_image else []
            )
        except Exception:  # Reading this entry raises the error again, with its cause.
            damaged.append(file)
            continue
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


def by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames at each position along the normal, in the order of their volumes."""
    if (axes := frames[0].axes) is None:
        ordered = sorted(frames, key=lambda frame: frame.number("InstanceNumber") or 0)
        return [[frame] for frame in ordered]
    depths = np.array([frame.position for frame in frames]) @ np.cross(*axes)
    order = np.argsort(depths, kind="stable")
    apart = _SAME_POSITION * min(frames[0].spacing, default=1)
    starts = np.flatnonzero(np.diff(depths[order]) > apart) + 1
    return [_in_order([frames[at] for at in group]) for group in np.split(order, starts)]


def _in_order(frames: list[Frame]) -> list[Frame]:
    """Frames of one position, sorted, with second copies of a file left out."""
    if len(frames) == 1:
        return frames
    kept: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        twins = kept[frame.header.text("SOPInstanceUID", "InstanceNumber"), frame.index]
        if not any(filecmp.cmp(frame.header.path, twin.header.path, False) for twin in twins):
            twins.append(frame)
    distinct = [frame for twins in kept.values() for frame in twins]
    return sorted(distinct, key=lambda frame: [frame.number(name) or 0 for name in _ORDER])


def usual_count(places: Sequence[Sequence[Frame]]) -> int:
    """How many volumes there are: the number of frames that most positions have."""
    counts = sorted(map(len, places))
    return counts[len(counts) // 2]


def take_volume(places: list[list[Frame]], volume: int) -> tuple[list[Frame], list[str]]:
    """One frame a position, and notes."""
    count = usual_count(places)
    odd = [at + 1 for at, place in enumerate(places) if len(place) != count]
    if odd and count > 1:
        raise InputError(
            f"is an incomplete 4-D series: slice {odd[0]} has {len(places[odd[0] - 1])} images "
            f"where most have {count} volumes; add the missing files or remove the stray ones"
        )
    notes = [f"{len(odd)} slice(s) were scanned twice; the earlier image was taken."] if odd else []
    return [place[volume] for place in places], notes
