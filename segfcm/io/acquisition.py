"""What a DICOM header, or a BIDS sidecar made from one, establishes about the kind of scan."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from segfcm.image import Acquisition, Contrast, Image

KEYWORDS = (
    *("Modality", "Manufacturer", "ImageType", "PhotometricInterpretation", "AngioFlag"),
    *("BodyPartExamined", "SeriesDescription", "ProtocolName", "StudyDescription"),
    *("SequenceName", "ScanningSequence", "SequenceVariant", "AcquisitionContrast"),
    *("EchoPulseSequence", "EchoPlanarPulseSequence", "ContrastBolusAgent", "DiffusionBValue"),
    *("RepetitionTime", "EchoTime", "EffectiveEchoTime", "InversionTime", "InversionTimes"),
    *(
        "FlipAngle",
        "MagneticFieldStrength",
        "RescaleIntercept",
        "RescaleType",
        "DoseUnits",
        "Units",
    ),
)
"""The DICOM attributes that `describe` looks at."""


def _words(pattern: str) -> re.Pattern[str]:
    """Match whole words; in protocol names, digits and underscores part words too."""
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", re.IGNORECASE)


_BRAIN = _words(r"brain|c[eé]r[eé]br\w*|(?:ge)?hirn\w*|cerveau|enc[eé](?:ph|f)al\w+|hersenen")
_HEAD = _words(
    rf"{_BRAIN.pattern}|head|skull|cr[aâá]ni\w+|cr[aâá]neo?|kopf|sch(?:ä|ae|a)del|t[eê]te|cabeza|cct"
)
_USUALLY_OF_THE_HEAD = _words(r"mp2?[-_ ]?rage|bravo")
_ELSEWHERE = _words(
    r"neck|hals|\w*spine|[hbl]ws|cervical|lumbar|cord|orbit\w*|sinus\w*|facial|face|dental|mandib\w*"
    r"|maxill\w*|temporal|iacs?|tmj|pituitary|sella|femor\w*|femur|humer\w*|radial|pancrea\w*|hip"
    r"|knee|shoulder|thighs?|toes?|\w*body|chest|thorax|lungs?|abd\w*|liver|pelvis"
)
_ANGIOGRAM = _words(r"\w*angio\w*|mra|mrv|cta|ctv|tof")
_NOT_STRUCTURAL = _words(
    rf"{_ANGIOGRAM.pattern}|\w*locali[sz]er|loc|\w*scout|survey|surview|topogram|scanogram"
    r"|calibration|projection|\w?mip|minip|vrt|flow(?!.?comp)|velocity|diff|diffusion|dwi|dti|e?adc|fa"
    r"|trace\w?|tensor|bold|fmri|func\w*|epi?|ep2d|mosaic|perf|perfusion|p?c?asl|cb[fv]|mtt|dsc|dce"
    r"|swi|swan|qsm|phase|\w*map|mapping|subtraction|screen.?save|dose.?(?:report|info)"
)
_FLUID_NULLED = re.compile(r"flair|dark.?fl|da.?fl", re.IGNORECASE)
_TISSUE_NULLED = _words(r"\w*stir|dir|fgatir|[wg]mn\w*|(?:wm|white.?matter|gm).?null\w*|inv.?1")
_T1_NAME = re.compile(r"(?<![a-z])t1(?!\d|.?rho)|mp2?.?rage|spgr|bravo", re.IGNORECASE)
_T2_NAME = re.compile(r"(?<![a-z])t2(?!\d|.?(?:\*|star))", re.IGNORECASE)
_PD_NAME = _words(r"pdw?|proton.?density")
# T1 in ms of white matter, grey matter and CSF, rounded.
_RELAXATION = {"1.5 T": (600, 1000, 4000), "3 T": (850, 1350, 4000)}
_BIDS_SUFFIXES: dict[str, Contrast] = {"T1w": "T1", "T2w": "T2", "FLAIR": "FLAIR", "PDw": "PD"}


class _Fields(dict[str, str]):
    def text(self, *keywords: str) -> str:
        return " ".join(filter(None, map(self.get, keywords)))

    def number(self, *keywords: str) -> float:
        """The first number other than 0 in any of these fields; else 0."""
        for word in self.text(*keywords).replace(",", ".").split():
            with suppress(ValueError):
                if math.isfinite(value := float(word)) and value:
                    return value
        return 0.0

    def names(self) -> tuple[str, str]:
        """What the series is called, and what its exam is called.

        ProtocolName names one series on most MR scanners, but the whole exam on GE's and on CT.
        """
        series, protocol = self.text("SeriesDescription"), self.text("ProtocolName")
        by_ge = re.match(r"GE(?:MS)?\b|GE_|GENERAL EL", self.text("Manufacturer").upper())
        if series and (by_ge or self.text("Modality") == "CT"):
            return series, f"{protocol} {self.text('StudyDescription')}"
        return f"{series} {protocol}", self.text("StudyDescription")


def describe(attributes: Mapping[str, str], volumes: int = 1, colour: bool = False) -> Acquisition:
    """The kind of scan, from the text of the attributes in `KEYWORDS`. Times are in ms."""
    fields = _Fields(attributes)
    modality = re.sub(r"\W", "", fields.text("Modality")) or None
    structural = modality in ("CT", "MR") and not colour and _is_structural(fields, volumes)
    return Acquisition(
        modality=modality,
        contrast=_contrast(fields) if structural and modality == "MR" else None,
        structural_head=structural and _is_head(fields),
        unit=None if colour else _unit(fields),
        inverted=fields.text("PhotometricInterpretation") == "MONOCHROME1",
    )


def with_sidecar(image: Image, sidecar: Mapping[str, Any], suffix: str | None = None) -> Image:
    """Fill in what a BIDS sidecar says about an image.

    Parameters
    ----------
    image : Image
        A scan whose own header says nothing of its kind, such as a NIfTI file.
    sidecar : mapping
        The contents of the JSON file. Times are in seconds, as BIDS has them.
    suffix : str, optional
        The BIDS suffix. "T1w", "T2w", "FLAIR" and "PDw" settle the contrast.

    Returns
    -------
    Image
        The same voxels with a new `acquisition`.

    Examples
    --------
    >>> from segfcm import io
    >>> timing = {"Modality": "MR", "RepetitionTime": 9, "EchoTime": 0.1, "InversionTime": 2.5}
    >>> with_sidecar(io.from_array([[1, 2]]), timing).acquisition.contrast
    'FLAIR'
    """
    fields = {"BodyPartExamined": str(sidecar.get("BodyPart") or "")}
    for keyword in KEYWORDS:
        value = sidecar.get(keyword)
        if keyword.endswith("Time") and isinstance(value, int | float):
            value *= 1000
        if value is not None:
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            listed = keyword in ("ScanningSequence", "SequenceVariant")
            fields[keyword] = re.sub(r"[\\_]", " ", text) if listed else text
    if contrast := _BIDS_SUFFIXES.get(suffix or ""):
        fields["Modality"] = "MR"
    found = describe(fields, colour=image.colour)
    unit = "HU" if found.modality == "CT" else image.acquisition.unit
    return replace(
        image, acquisition=replace(found, contrast=contrast or found.contrast, unit=unit)
    )


def _unit(fields: _Fields) -> str | None:
    if fields.text("Modality") == "CT" and "LOCALIZER" not in fields.text("ImageType"):
        stated = fields.text("RescaleType").upper()
        rescaled = fields.text("RescaleIntercept")
        return "HU" if rescaled and stated[:2] in ("HU", "HO", "US", "") else None
    return {"GY": "Gy", "BQML": "Bq/mL"}.get(fields.text("DoseUnits", "Units"))


def _is_head(fields: _Fields) -> bool:
    """The most specific statement decides: the series' name, the body part, the exam's name."""
    series, exam = fields.names()
    if _ELSEWHERE.search(series):
        return bool(_BRAIN.search(series))
    if _HEAD.search(series):
        return True
    if part := fields.text("BodyPartExamined"):
        return bool(_HEAD.search(part))
    named = _HEAD.search(exam) and not _ELSEWHERE.search(exam)
    return bool(named or _USUALLY_OF_THE_HEAD.search(series))


def _is_structural(fields: _Fields, volumes: int) -> bool:
    series, exam = fields.names()
    kind = fields.text("ImageType", "AcquisitionContrast", "ScanningSequence", "SequenceName")
    names = re.sub(r"(?i)fa[ _=]?\d+", "", f"{kind} {series}")  # a flip angle, not anisotropy
    injected = fields.text("Modality") == "CT" and fields.text("ContrastBolusAgent")
    return not (
        volumes > 2  # Two are a dual echo.
        or _NOT_STRUCTURAL.search(names)
        or (injected and _ANGIOGRAM.search(exam))
        or fields.text("ImageType").split()[2:3] == ["P"]
        or "Y" in fields.text("AngioFlag", "EchoPlanarPulseSequence")
        or fields.number("DiffusionBValue")
    )


def _contrast(fields: _Fields) -> Contrast | None:
    """The weighting by the timing or, where that was removed, by the sequence's name."""
    name = f"{fields.names()[0]} {fields.text('AcquisitionContrast')}"
    repetition, echo = (
        fields.number("RepetitionTime"),
        fields.number("EchoTime", "EffectiveEchoTime"),
    )
    inversion = fields.number("InversionTime", "InversionTimes")
    if _TISSUE_NULLED.search(name):
        return None
    if not (repetition and echo):
        return _named_contrast(name)
    if (_FLUID_NULLED.search(name) or inversion >= 1500) and echo >= 60 and repetition >= 4000:
        return "FLAIR"
    if inversion:
        tesla = fields.number("MagneticFieldStrength")
        return "T1" if echo <= 30 and _recovers_as_t1(repetition, inversion, tesla) else None
    sequence = fields.text("ScanningSequence", "EchoPulseSequence").split()
    if "GR" in sequence or "GRADIENT" in sequence:
        if _words("uni").search(name):  # The combined image of an MP2RAGE states no inversion.
            return "T1"
        spoiled = {"SP", "MP"} & set(fields.text("SequenceVariant").split()) or _T1_NAME.search(
            name
        )
        tipped = repetition < 50 or fields.number("FlipAngle") >= 50
        return "T1" if spoiled and tipped and echo <= 10 and repetition <= 800 else None
    if repetition <= 900 and echo <= 30:
        return "T1"
    if repetition < 1800 or "IR" in sequence or re.search("(?i)flair|tirm|dark.?fl", name):
        return None
    return "T2" if echo >= 70 else "PD" if echo <= 40 else None


def _named_contrast(name: str) -> Contrast | None:
    t1, t2 = _T1_NAME.search(name), _T2_NAME.search(name)
    if _FLUID_NULLED.search(name):
        return "T1" if t1 else "FLAIR"
    stated: dict[Contrast, Any] = {"T1": t1, "T2": t2, "PD": _PD_NAME.search(name)}
    found = [contrast for contrast, match in stated.items() if match]
    return found[0] if len(found) == 1 and "tirm" not in name.lower() else None


def _recovers_as_t1(repetition: float, inversion: float, tesla: float) -> bool:
    """Whether white matter is the brightest of the three tissues after an inversion."""
    if not 300 <= inversion <= 1500:
        return False
    if repetition <= inversion:  # GE and Philips state the time between readouts instead.
        return True
    white, grey, fluid = (
        1 - 2 * math.exp(-inversion / t1) + math.exp(-repetition / t1)
        for t1 in _RELAXATION["1.5 T" if 0 < tesla < 2 else "3 T"]
    )
    return white > max(abs(grey), abs(fluid))
