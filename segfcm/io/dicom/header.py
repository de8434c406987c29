"""One DICOM file's header, with quick access to its attributes wherever they stand."""

import io
import warnings
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import data_element_generator
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from segfcm.errors import InputError
from segfcm.io.bounded import BoundedFile

PIXEL_KEYWORDS = {
    0x7FE00010: "PixelData",
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
}

_USUAL_HEADER = 2**17  # bytes; Siemens' private elements take about 100,000
_LITTLE_ENDIAN = {*uid.AllTransferSyntaxes} - {
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
}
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
    elements: dict[int, Any]
    """The top level, not yet converted. Plain integers are much faster keys than tags."""
    syntax: uid.UID
    given: Dataset | None
    """The elements as a data set, if they came as one."""
    pixels_at: int = 0
    size: int = 0
    """The file's length in bytes."""

    @property
    def in_memory(self) -> bool:
        return not self.size

    @property
    def kind(self) -> str:
        """The name of the SOP class; empty if it is unknown."""
        meta = getattr(self.given, "file_meta", {})
        stated = self.get("SOPClassUID") or meta.get("MediaStorageSOPClassUID")
        return stated.name if isinstance(stated, uid.UID) and stated.name != stated else ""

    @property
    def is_image(self) -> bool:
        """Whether it has pixels, or is of a kind that must have them."""
        if self.has("Rows"):
            return "Spectroscopy" not in self.kind
        return "Image Storage" in self.kind or not (self.has("SeriesInstanceUID") or self.kind)

    @cached_property
    def dataset(self) -> Dataset:
        if self.given is not None:
            return self.given
        dataset = Dataset({element.tag: element for element in self.elements.values()})
        dataset.set_original_encoding(*self.encoding)
        return dataset

    @property
    def encoding(self) -> tuple[bool, bool]:
        """Whether types are implicit and numbers little-endian. Some files belie their syntax."""
        if self.given is None:
            return self.syntax == uid.ImplicitVRLittleEndian, True
        implicit, little = self.given.original_encoding
        return bool(implicit), bool(little)

    @cached_property
    def _groups(self) -> tuple[list[Dataset], list[Dataset]] | None:
        shared = list(self.get("SharedFunctionalGroupsSequence") or [])
        each = list(self.get("PerFrameFunctionalGroupsSequence") or [])
        return (shared, each) if shared or each else None

    def _find(self, keyword: str, frame: int) -> tuple[Dataset | None, Any]:
        """An element and the functional group that holds it; None for one at the top level."""
        tag = _entry(keyword)[0]
        if keyword in _GROUP_OF and self._groups:
            shared, each = self._groups
            for holder in (*each[frame : frame + 1], *shared):
                for sequence in _GROUP_OF[keyword]:
                    holder = (holder.get(sequence) or [_EMPTY])[0]
                if tag in holder:
                    return holder, holder.get_item(tag)
        return None, self.elements.get(tag)

    def has(self, keyword: str) -> bool:
        return _entry(keyword)[0] in self.elements

    def get(self, keyword: str, frame: int = 0) -> Any:
        """An attribute's value for a frame; None if it is absent."""
        holder, element = self._find(keyword, frame)
        if element is None:
            return None
        if _entry(keyword)[1] in _PLAIN_TYPES and _is_short_and_raw(element):
            return _plain_value(element)
        return (self.dataset if holder is None else holder)[element.tag].value

    def numbers(self, keyword: str, frame: int = 0) -> NDArray[np.float64]:
        """A numeric attribute, read-only; empty if it is absent, blank or not numeric."""
        if (element := self._find(keyword, frame)[1]) is None:
            return _NO_NUMBERS
        try:
            if _entry(keyword)[1] in ("DS", "IS") and isinstance(element.value, bytes):
                return _decimals(element.value)
            return as_numbers(self.get(keyword, frame))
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


def _plain_value(element: Any) -> Any:
    encoding = element.is_implicit_VR, element.is_little_endian
    return _converted(int(element.tag), element.VR, element.value, *encoding)


@lru_cache(maxsize=256, typed=True)
def _converted(tag: int, kind: str, value: bytes, implicit: bool, little: bool) -> Any:
    """pydicom's conversion of an element, made once for all the slices that share it."""
    raw = RawDataElement(Tag(tag), kind, len(value), value, 0, implicit, little)
    return convert_raw_data_element(raw).value


@lru_cache(maxsize=256)
def _decimals(value: bytes) -> NDArray[np.float64]:
    """Decimal strings as numbers. Some locales leave a decimal comma, which pydicom refuses."""
    return as_numbers(value.strip(b" \0").replace(b",", b".").split(b"\\"))


def as_numbers(value: Any) -> NDArray[np.float64]:
    """A value as a read-only vector; empty if it is None or not finite."""
    values = np.array([] if value is None else value, float).ravel()
    values.flags.writeable = False
    return values if np.isfinite(values).all() else values[:0]


_EMPTY, _NO_NUMBERS = Dataset(), as_numbers(None)


def _syntax(dataset: Dataset) -> uid.UID:
    if stated := getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        return stated
    implicit, little = dataset.original_encoding
    explicit = uid.ExplicitVRBigEndian if little is False else uid.ExplicitVRLittleEndian
    return uid.ImplicitVRLittleEndian if implicit else explicit


def read_header(path: Path) -> Header:
    with BoundedFile(path) as file:
        if header := _usual_header(path, file.read(_USUAL_HEADER), file.size):
            return header
        file.seek(0)
        dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        return _header(path, dataset, file.tell(), max(file.size, 1))


def _usual_header(path: Path, start: bytes, size: int) -> Header | None:
    """The header of a well-formed little-endian image, if it lies within `start`; else None.

    It takes pydicom's elements as they come. For a small slice, the data sets that `dcmread` builds
    around them cost as much as all the rest of the reading.
    """
    if start[128:132] != b"DICM":
        return None
    stream, pixels = io.BytesIO(start), []

    def at_pixels(tag: int, kind: str | None, length: int) -> bool:
        if found := int(tag) in PIXEL_KEYWORDS:
            pixels.append(kind)
        return found

    try:
        stream.seek(132)
        meta = data_element_generator(stream, False, True, lambda tag, *_: tag >> 16 != 2)
        syntax = _plain_value({int(element.tag): element for element in meta}[0x00020010])
        implicit = syntax == uid.ImplicitVRLittleEndian
        if syntax not in _LITTLE_ENDIAN:
            return None
        body = data_element_generator(stream, implicit, True, at_pixels)
        elements = {int(element.tag): element for element in body}
    except Exception:  # `dcmread` mends what it can, and names the rest.
        return None
    as_stated = pixels and (pixels[0] is None) == implicit and _entry("Rows")[0] in elements
    return Header(path, elements, syntax, None, stream.tell(), size) if as_stated else None


def _header(path: Path, dataset: Dataset, pixels_at: int = 0, size: int = 0) -> Header:
    elements = {int(tag): element for tag, element in dataset.items()}
    return Header(path, elements, _syntax(dataset), dataset, pixels_at, size)


def header_of(dataset: Dataset, name: Path) -> Header:
    """The header of a data set that is in memory with its pixels."""
    if "Rows" in dataset and not any(keyword in dataset for keyword in PIXEL_KEYWORDS.values()):
        raise InputError("has no pixel data; read it without stop_before_pixels")
    return _header(name, dataset)


def holds_image(path: Path) -> bool:
    """Whether a DICOM file is an image, counting one too damaged to tell."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return read_header(path).is_image
    except Exception:
        return True
