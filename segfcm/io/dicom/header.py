"""One DICOM file's header, and the frames that it describes."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from segfcm.errors import InputError
from segfcm.io.arrays import check_size, cut_off
from segfcm.io.bounded import BoundedFile

PIXEL_KEYWORDS = {
    0x7FE00010: "PixelData",
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
}

_MAX_FRAMES = 2**17
# Where an enhanced file keeps an attribute, within its functional groups.
_GROUPS = {
    "PlanePositionSequence": ("ImagePositionPatient",),
    "PlaneOrientationSequence": ("ImageOrientationPatient",),
    "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept", "RescaleType"),
    "FrameContentSequence": ("TemporalPositionIndex",),
    "MRTimingAndRelatedParametersSequence": ("RepetitionTime", "FlipAngle"),
    "MREchoSequence": ("EffectiveEchoTime",),
    "MRModifierSequence": ("InversionTimes",),
    "MRImageFrameTypeSequence": ("AcquisitionContrast", "ComplexImageComponent", "FrameType"),
    "MRDiffusionSequence": ("DiffusionBValue",),
    "MRDiffusionSequence.DiffusionGradientDirectionSequence": ("DiffusionGradientOrientation",),
    "MRArterialSpinLabelingSequence": ("ASLContext",),
    "CardiacSynchronizationSequence": ("NominalCardiacTriggerDelayTime",),
    "DerivationImageSequence": ("SourceImageSequence",),
    "": ("RealWorldValueMappingSequence",),
    "SegmentIdentificationSequence": ("ReferencedSegmentNumber",),
    "FrameAnatomySequence": ("AnatomicRegionSequence",),
}
_GROUP_OF = {
    keyword: group.split(".") if group else []
    for group, keywords in _GROUPS.items()
    for keyword in keywords
}
_PLAIN_TYPES = ("CS", "UI", "US", "IS", "DS")  # Their values depend on no other element.


@dataclass(frozen=True, eq=False)
class Header:
    """A file's elements up to the pixel data, or a whole data set in memory."""

    path: Path
    dataset: Dataset
    syntax: uid.UID
    pixels_at: int = 0
    size: int = 0
    """The file's length in bytes."""

    @property
    def in_memory(self) -> bool:
        return not self.size

    @property
    def kind(self) -> str:
        """The name of the SOP class; empty if it is unknown."""
        meta = getattr(self.dataset, "file_meta", {})
        stated = self.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID")
        return stated.name if isinstance(stated, uid.UID) and stated.name != stated else ""

    @property
    def is_image(self) -> bool:
        """Whether it has pixels, or is of a kind that must have them."""
        if self.has("Rows"):
            return "Spectroscopy" not in self.kind
        return "Image Storage" in self.kind or not (self.has("SeriesInstanceUID") or self.kind)

    @cached_property
    def elements(self) -> dict[int, Any]:
        """The top level, not yet converted. Plain integers are much faster keys than tags."""
        return {int(tag): element for tag, element in self.dataset.items()}

    @cached_property
    def _groups(self) -> tuple[list[Dataset], list[Dataset]] | None:
        shared = list(self.get("SharedFunctionalGroupsSequence") or [])
        each = list(self.get("PerFrameFunctionalGroupsSequence") or [])
        return (shared, each) if shared or each else None

    def _find(self, keyword: str, frame: int) -> tuple[Dataset, Any]:
        """An element and its holder: the frame's functional groups, the shared ones or the top."""
        tag = _entry(keyword)[0]
        if keyword in _GROUP_OF and self._groups:
            shared, each = self._groups
            for holder in (*each[frame : frame + 1], *shared):
                for sequence in _GROUP_OF[keyword]:
                    holder = (holder.get(sequence) or [_EMPTY])[0]
                if tag in holder:
                    return holder, holder.get_item(tag)
        return self.dataset, self.elements.get(tag)

    def has(self, keyword: str) -> bool:
        return _entry(keyword)[0] in self.elements

    def get(self, keyword: str, frame: int = 0) -> Any:
        """An attribute's value for a frame; None if it is absent."""
        holder, element = self._find(keyword, frame)
        if element is None:
            return None
        if _entry(keyword)[1] in _PLAIN_TYPES and _is_short_and_raw(element):
            encoding = element.is_implicit_VR, element.is_little_endian
            return _converted(int(element.tag), element.VR, element.value, *encoding)
        return holder[element.tag].value

    def numbers(self, keyword: str, frame: int = 0) -> NDArray[np.float64]:
        """A numeric attribute, read-only; empty if it is absent, blank or not numeric."""
        if (element := self._find(keyword, frame)[1]) is None:
            return _NO_NUMBERS
        try:
            if _entry(keyword)[1] in ("DS", "IS") and isinstance(element.value, bytes):
                return _decimals(element.value)
            return _numbers(self.get(keyword, frame))
        except (ValueError, TypeError):
            return _NO_NUMBERS

    def number(self, keyword: str, frame: int = 0) -> float | None:
        values = self.numbers(keyword, frame)
        return float(values[0]) if len(values) else None

    def text(self, *keywords: str, frame: int = 0) -> str:
        """The values of some attributes, joined by spaces."""
        parts: list[Any] = []
        for keyword in keywords:
            if (value := self.get(keyword, frame)) not in (None, ""):
                parts += value if isinstance(value, MultiValue | list) else [value]
        return " ".join(map(str, parts))


@cache
def _entry(keyword: str) -> tuple[int, str]:
    return int(Tag(keyword)), dictionary_VR(keyword)


def _is_short_and_raw(element: Any) -> bool:
    return element.is_raw and element.value is not None and element.length < 256


@lru_cache(maxsize=256, typed=True)
def _converted(tag: int, kind: str, value: bytes, implicit: bool, little: bool) -> Any:
    """pydicom's conversion of an element, made once for all the slices that share it."""
    raw = RawDataElement(Tag(tag), kind, len(value), value, 0, implicit, little)
    return convert_raw_data_element(raw).value


@lru_cache(maxsize=256)
def _decimals(value: bytes) -> NDArray[np.float64]:
    """Decimal strings as numbers. Some locales leave a decimal comma, which pydicom refuses."""
    return _numbers(value.strip(b" \0").replace(b",", b".").split(b"\\"))


def _numbers(value: Any) -> NDArray[np.float64]:
    values = np.array([] if value is None else value, float).ravel()
    values.flags.writeable = False
    return values if np.isfinite(values).all() else values[:0]


_EMPTY, _NO_NUMBERS = Dataset(), _numbers(None)


def _syntax(dataset: Dataset) -> uid.UID:
    if stated := getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        return stated
    implicit, little = dataset.original_encoding
    explicit = uid.ExplicitVRBigEndian if little is False else uid.ExplicitVRLittleEndian
    return uid.ImplicitVRLittleEndian if implicit else explicit


def read_header(path: Path) -> Header:
    with BoundedFile(path) as file:
        dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        return Header(path, dataset, _syntax(dataset), file.tell(), max(file.size, 1))


def header_of(dataset: Dataset, name: Path) -> Header:
    """The header of a data set that is in memory with its pixels."""
    if "Rows" in dataset and not any(keyword in dataset for keyword in PIXEL_KEYWORDS.values()):
        raise InputError("has no pixel data; read it without stop_before_pixels")
    return Header(name, dataset, _syntax(dataset))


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

    def text(self, *keywords: str) -> str:
        return self.header.text(*keywords, frame=self.index)


def _spacing(header: Header, frame: int) -> tuple[float, ...]:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        if len(values := header.numbers(keyword, frame).tolist()) == 2 and min(values) > 0:
            return tuple(values)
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
    return (axes, position) if _is_orthonormal(axes.tobytes()) else (None, None)


@lru_cache(maxsize=8)  # The slices of a series share their axes.
def _is_orthonormal(axes: bytes) -> bool:
    rows = np.frombuffer(axes).reshape(2, 3)
    return bool(np.abs(rows @ rows.T - np.eye(2)).max() < 0.05)


def frames_of(header: Header) -> list[Frame]:
    """The frames of an image file, a mosaic's tiles counted singly."""
    rows, columns = header.get("Rows"), header.get("Columns")
    size = header.size or _MAX_FRAMES
    deflated = header.syntax == uid.DeflatedExplicitVRLittleEndian
    if rows is None or columns is None or (header.pixels_at >= size and not deflated):
        raise cut_off("it ends before its pixel data")
    count = int(header.number("NumberOfFrames") or 1)
    check_size((rows, columns), header.get("SamplesPerPixel") or 1)
    if not 0 < count <= min(_MAX_FRAMES, size):
        raise InputError(f"claims {count:,} frames, past its size or the limit of {_MAX_FRAMES:,}")
    tiled = "TILED" in header.text("DimensionOrganizationType")
    if tiled or (count > 1 and header.has("TotalPixelMatrixRows")):
        raise InputError("is a tiled whole-slide image; export a region of it as TIFF")

    def frame(at: int) -> Frame:
        return Frame(header, at, (rows, columns), _spacing(header, at), *_plane(header, at))

    first = frame(0)
    if "MOSAIC" in header.text("ImageType").upper().split():
        return list(_tiles(first))
    if count == 1:
        return [first]
    if header.has("PerFrameFunctionalGroupsSequence"):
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
    return header.has("FrameTime") or header.has("FrameTimeVector")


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
