"""One DICOM file's header, and the frames that it describes."""

import io
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from segfcm.errors import InputError
from segfcm.io.arrays import check_size, cut_off

_MAX_FRAMES = 2**17
_GROUPS = {
    "PlanePositionSequence": ("ImagePositionPatient",),
    "PlaneOrientationSequence": ("ImageOrientationPatient",),
    "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept", "RescaleType"),
    "FrameContentSequence": ("TemporalPositionIndex",),
    "MRTimingAndRelatedParametersSequence": ("RepetitionTime", "FlipAngle"),
    "MREchoSequence": ("EffectiveEchoTime",),
    "MRModifierSequence": ("InversionTimes",),
    "MRImageFrameTypeSequence": ("AcquisitionContrast",),
    "MRDiffusionSequence": ("DiffusionBValue",),
    "SegmentIdentificationSequence": ("ReferencedSegmentNumber",),
    "FrameAnatomySequence": ("AnatomicRegionSequence",),
}
_GROUP_OF = {keyword: group for group, keywords in _GROUPS.items() for keyword in keywords}


@dataclass(frozen=True, eq=False)
class Header:
    """A file's elements up to the pixel data."""

    path: Path
    dataset: Dataset
    pixels_at: int

    @property
    def kind(self) -> str:
        """The name of the SOP class; empty if it is unknown."""
        stated = self.dataset.get("SOPClassUID") or self.dataset.file_meta.get(
            "MediaStorageSOPClassUID"
        )
        known = isinstance(stated, uid.UID) and stated.name != stated
        return stated.name if known else ""

    @property
    def is_image(self) -> bool:
        """Whether it has pixels, or is of a kind that must have them."""
        if "Rows" in self.dataset:
            return "Spectroscopy" not in self.kind
        return "Image Storage" in self.kind or (
            "SeriesInstanceUID" not in self.dataset and not self.kind
        )

    def _holder(self, keyword: str, frame: int) -> Dataset:
        """Where an attribute stands: the frame's functional groups, the shared ones or the top."""
        if (group := _GROUP_OF.get(keyword)) and self._groups:
            shared, each = self._groups
            for groups in (*each[frame : frame + 1], *shared):
                if (items := groups.get(group)) and keyword in items[0]:
                    return items[0]
        return self.dataset

    @cached_property
    def _groups(self) -> tuple[list[Dataset], list[Dataset]] | None:
        shared = list(self.dataset.get("SharedFunctionalGroupsSequence") or [])
        each = list(self.dataset.get("PerFrameFunctionalGroupsSequence") or [])
        return (shared, each) if shared or each else None

    def get(self, keyword: str, frame: int = 0) -> Any:
        """An attribute's value for a frame; None if it is absent."""
        element = self._holder(keyword, frame).get(_entry(keyword)[0])
        return None if element is None else element.value

    def numbers(self, keyword: str, frame: int = 0) -> NDArray[np.float64]:
        """A numeric attribute; empty if it is absent, blank or not numeric."""
        tag, kind = _entry(keyword)
        if (element := self._holder(keyword, frame).get_item(tag)) is None:
            return np.empty(0)
        try:
            if kind in ("DS", "IS") and isinstance(element.value, bytes):
                # Ten times faster than through pydicom, and some locales leave a decimal comma.
                return _numbers(element.value.strip(b" \0").replace(b",", b".").split(b"\\"))
            return _numbers(self.get(keyword, frame))
        except (ValueError, TypeError):
            return np.empty(0)

    def number(self, keyword: str, frame: int = 0) -> float | None:
        values = self.numbers(keyword, frame)
        return float(values[0]) if len(values) else None

    def text(self, *keywords: str) -> str:
        """The values of some attributes, joined by spaces."""
        values = [value for keyword in keywords if (value := self.get(keyword))]
        parts = (v if isinstance(v, MultiValue) else [v] for v in values)
        return " ".join(str(part) for group in parts for part in group)


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def _numbers(value: Any) -> NDArray[np.float64]:
    values = np.array([] if value is None else value, float).ravel()
    return values if np.isfinite(values).all() else values[:0]


class BoundedFile(io.BufferedReader):
    """A file whose `read` allocates no more than it holds, whatever length an element claims."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path)))
        self._size = os.fstat(self.fileno()).st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


def read_header(path: Path) -> Header:
    with BoundedFile(path) as file:
        dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        pixels_at = file.tell()
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return Header(path, dataset, pixels_at)


def holds_image(path: Path) -> bool:
    """Whether a DICOM file is an image, counting one too damaged to tell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return read_header(path).is_image
    except Exception:
        return True


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2-D picture in a file. Positions and directions are in LPS mm."""

    header: Header
    index: int
    shape: tuple[int, int]
    spacing: tuple[float, ...]
    """Between rows, then between columns; empty if unknown."""
    axes: NDArray[np.float64] | None
    """Shape (2, 3): the directions along a row and down a column."""
    position: NDArray[np.float64] | None
    tile: tuple[int, int] | None = None
    """The first row and column of this slice in a mosaic."""

    def number(self, keyword: str) -> float | None:
        return self.header.number(keyword, self.index)


def _spacing(header: Header, frame: int) -> tuple[float, ...]:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        if len(values := header.numbers(keyword, frame)) == 2 and values.min() > 0:
            return tuple(values.tolist())
    in_cm = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
    }
    return in_cm.pop() if len(in_cm) == 1 else ()


def _plane(header: Header, frame: int) -> tuple[Any, Any]:
    """A frame's axes and position, or None twice."""
    axes = header.numbers("ImageOrientationPatient", frame)
    position = header.numbers("ImagePositionPatient", frame)
    if not len(axes) and "RECON" in header.text("ImageType"):  # SPECT
        detector = (header.get("DetectorInformationSequence") or [Dataset()])[0]
        axes = _numbers(detector.get("ImageOrientationPatient"))
        position = _numbers(detector.get("ImagePositionPatient"))
    if len(axes) != 6 or len(position) != 3:
        return None, None
    axes = axes.reshape(2, 3)
    return (axes, position) if np.abs(axes @ axes.T - np.eye(2)).max() < 0.05 else (None, None)


def frames_of(header: Header) -> list[Frame]:
    """The frames of an image file, a mosaic's tiles counted singly."""
    rows, columns = header.get("Rows"), header.get("Columns")
    deflated = header.dataset.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian
    size = header.path.stat().st_size
    if rows is None or columns is None or (header.pixels_at >= size and not deflated):
        raise cut_off("it ends before its pixel data")
    count = int(header.number("NumberOfFrames") or 1)
    check_size((rows, columns), header.get("SamplesPerPixel") or 1)
    if not 0 < count <= min(_MAX_FRAMES, size):
        raise InputError(f"claims {count:,} frames, past its size or the limit of {_MAX_FRAMES:,}")
    if "TILED" in header.text("DimensionOrganizationType") or (
        count > 1 and "TotalPixelMatrixRows" in header.dataset
    ):
        raise InputError("is a tiled whole-slide image; export a region of it as TIFF")

    def frame(at: int) -> Frame:
        return Frame(header, at, (rows, columns), _spacing(header, at), *_plane(header, at))

    first = frame(0)
    if "MOSAIC" in header.text("ImageType").upper().split():
        return list(_tiles(first))
    if count == 1:
        return [first]
    if "PerFrameFunctionalGroupsSequence" in header.dataset:
        return [first, *map(frame, range(1, count))]
    offsets: NDArray[Any] = header.numbers("GridFrameOffsetVector")
    if len(offsets) != count and not is_cine(header):
        offsets = np.arange(count) * (header.number("SpacingBetweenSlices") or 0.0)
    if first.axes is None or not offsets.any():
        return [replace(first, index=at, axes=None, position=None) for at in range(count)]
    positions = first.position + np.outer(offsets - offsets[0], np.cross(*first.axes))
    return [replace(first, index=at, position=place) for at, place in enumerate(positions)]


def is_cine(header: Header) -> bool:
    """Whether a file's frames follow each other in time."""
    return "FrameTime" in header.dataset or "FrameTimeVector" in header.dataset


def _tiles(sheet: Frame) -> Iterator[Frame]:
    """The slices of a Siemens mosaic, whose stated position is that of the whole sheet."""
    from nibabel.nicom import csareader

    private = csareader.get_csa_header(sheet.header.dataset, "image")
    count = private and csareader.get_n_mosaic(private)
    normal = csareader.get_slice_normal(private) if count else None
    step = sheet.number("SpacingBetweenSlices") or sheet.number("SliceThickness")
    if normal is None or sheet.axes is None or not step or not sheet.spacing:
        raise InputError(
            "is a Siemens mosaic whose private header was removed; convert the original to NIfTI"
        )
    across = int(np.ceil(np.sqrt(count)))
    rows, columns = (length // across for length in sheet.shape)
    check_size((count, rows, columns))
    margin = np.subtract(sheet.shape, (rows, columns)) / 2 * sheet.spacing
    first = np.asarray(sheet.position) + margin[::-1] @ sheet.axes
    for at in range(count):
        tile = (at // across * rows, at % across * columns)
        yield replace(sheet, shape=(rows, columns), position=first + at * step * normal, tile=tile)
