"""What a frame's stored values stand for: a rescale, or a Real World Value Mapping."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.pixels import apply_modality_lut

from segfcm.errors import InputError
from segfcm.io.dicom.frames import Frame


def _rescale(frame: Frame) -> tuple[float, float]:
    slope, intercept = frame.number("RescaleSlope"), frame.number("RescaleIntercept")
    for keyword, value in (("RescaleSlope", slope), ("RescaleIntercept", intercept)):
        if value is None and frame.header.get(keyword, frame.index):
            raise InputError(f"has a {keyword} that is not a number; export it again")
    return (slope or 1.0) * (frame.number("DoseGridScaling") or 1.0), intercept or 0.0


def _unit(mapping: Any) -> str:
    codes = mapping.get("MeasurementUnitsCodeSequence") or [{}]
    return "".join(filter(str.isprintable, str(codes[0].get("CodeValue") or "")))


def _mappings(frame: Frame) -> list[Any]:
    """The Real World Value Mappings to apply: the first, with any more pieces in its unit.

    Both they and a rescale start from the stored values. Where a file has both, the rescale holds,
    as in every viewer.
    """
    items = frame.header.get("RealWorldValueMappingSequence", frame.index)
    if not items or _rescale(frame) != (1, 0) or frame.header.get("ModalityLUTSequence"):
        return []
    return [item for item in items if _unit(item) == _unit(items[0])]


def _line(mapping: Any) -> tuple[float, float] | None:
    if (slope := mapping.get("RealWorldValueSlope")) is None:
        return None
    return float(slope) or 1.0, float(mapping.get("RealWorldValueIntercept") or 0)


def linear_scale(frame: Frame) -> tuple[float, float] | None:
    """A frame's slope and intercept; None if its values need `look_up`."""
    if frame.header.get("ModalityLUTSequence"):
        return None
    if mappings := _mappings(frame):
        return _line(mappings[0]) if len(mappings) == 1 else None
    return _rescale(frame)


def look_up(stored: NDArray[Any], frame: Frame) -> NDArray[Any]:
    """Real-world values by a table or in pieces. A value that no piece covers becomes NaN."""
    if frame.header.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, frame.header.dataset)
    real = np.full(stored.shape, np.nan, np.float32)
    for mapping in _mappings(frame)[::-1]:
        first, last = (_end(mapping, end) for end in ("First", "Last"))
        inside = (stored >= first) & (stored <= last)
        if line := _line(mapping):
            real[inside] = stored[inside] * line[0] + line[1]
        else:
            table = np.atleast_1d(mapping.RealWorldValueLUTData)
            real[inside] = table[stored[inside].astype(np.intp) - int(first)]
    return real


def _end(mapping: Any, end: str) -> np.float64:
    keyword = f"RealWorldValue{end}ValueMapped"
    return np.float64(mapping.get(keyword, mapping.get(f"DoubleFloat{keyword}")))


def mapped_unit(frame: Frame) -> tuple[str | None, list[str]]:
    """The unit that a Real World Value Mapping gives, and a note if one was passed over."""
    items = frame.header.get("RealWorldValueMappingSequence", frame.index)
    if applied := _mappings(frame):
        return (None if (unit := _unit(applied[0])) in ("", "1") else unit), []
    line = _line(items[0]) if items else None
    if not items or (line and np.allclose(line, _rescale(frame), rtol=1e-3)):
        return None, []
    return None, ["Values follow the rescale; the file's Real World Value Mapping was not applied."]
