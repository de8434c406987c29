"""What a DICOM header establishes about the kind of scan."""

import re
from typing import Literal

from segfcm.image import Acquisition
from segfcm.io.dicom.header import Frame, Header


def _words(pattern: str) -> re.Pattern[str]:
    """Match whole words; in protocol names, digits and underscores part words too."""
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", re.IGNORECASE)


_HEAD = _words(
    r"head|brain|skull|c[eé]r[eé]br\w*|cr[aâá]ni\w+|cr[aâá]neo?|kopf|sch(?:ä|ae|a)del"
    r"|(?:ge)?hirn\w*|t[eê]te|cerveau|enc[eé](?:ph|f)al\w+|cabeza|cct|mp[-_ ]?rage|bravo"
)
_NEAR_THE_BRAIN = _words(
    r"neck|hals|\w*spine|orbit\w*|sinus\w*|facial|face|dental|mandib\w*|maxill\w*|temporal|iac|tmj"
    r"|pituitary|sella|femor\w*|femur|humer\w*|pancrea\w*|thighs?|body|chest|abdom\w*"
)
_NOT_STRUCTURAL = _words(
    r"\w*locali[sz]er|loc|\w*scout|survey|surview|topogram|scanogram|calibration|projection|\w?mip"
    r"|minip|vrt|\w*angio\w*|mra|mrv|cta|ctv|tof|flow(?!.?comp)|velocity|diff|diffusion|dwi|dti|e?adc|fa"
    r"|trace\w?|tensor|bold|fmri|func\w*|epi?|ep2d|mosaic|perf|perfusion|p?c?asl|cb[fv]|mtt|dsc|dce"
    r"|swi|swan|qsm|phase|\w*map|mapping|subtraction|screen.?save|dose.?(?:report|info)"
)
_NOT_PLAIN_WEIGHTING = re.compile(r"flair|stir|tirm|dark.?fluid|t2.?(\*|star)|pd|dir\b|rho", re.I)


def describe(frame: Frame, volumes: int, colour: bool) -> Acquisition:
    header = frame.header
    modality = re.sub(r"\W", "", header.text("Modality")) or None
    structural = modality in ("CT", "MR") and not colour and _is_structural(header, volumes)
    return Acquisition(
        modality=modality,
        contrast=_contrast(frame) if structural and modality == "MR" else None,
        structural_head=structural and _is_head(header),
        unit=None if colour else _unit(header),
        inverted=header.text("PhotometricInterpretation") == "MONOCHROME1",
    )


def _unit(header: Header) -> str | None:
    if header.text("Modality") == "CT" and "LOCALIZER" not in header.text("ImageType"):
        rescaled = header.number("RescaleIntercept") is not None
        stated = header.text("RescaleType").upper()
        return "HU" if rescaled and stated[:2] in ("HU", "HO", "US", "") else None
    return {"GY": "Gy", "BQML": "Bq/mL"}.get(header.text("DoseUnits", "Units"))


def _is_head(header: Header) -> bool:
    regions = header.get("AnatomicRegionSequence") or []
    part = header.text("BodyPartExamined") or " ".join(str(r.get("CodeMeaning")) for r in regions)
    own = header.text("SeriesDescription", "ProtocolName")
    if _NEAR_THE_BRAIN.search(own) and not re.search("brain|hirn", own, re.IGNORECASE):
        return False
    if part or _HEAD.search(own):
        return bool(_HEAD.search(part or own))
    study = header.text("StudyDescription")
    return bool(_HEAD.search(study)) and not _NEAR_THE_BRAIN.search(study)


def _is_structural(header: Header, volumes: int) -> bool:
    kind = header.text("ImageType", "AcquisitionContrast", "ScanningSequence")
    names = header.text("SeriesDescription", "ProtocolName", "SequenceName")
    names = re.sub(r"(?i)fa[ _=]?\d+", "", names)  # a flip angle, not anisotropy
    return not (
        volumes > 2  # Two are a dual echo.
        or _NOT_STRUCTURAL.search(f"{kind} {names}")
        or header.text("ImageType").split()[2:3] == ["P"]
        or "Y" in header.text("AngioFlag", "EchoPlanarPulseSequence")
        or header.number("DiffusionBValue")
    )


def _contrast(frame: Frame) -> Literal["T1", "T2"] | None:
    """T1 or T2 weighting by the timing in ms, or where that was removed by the sequence's name."""
    header = frame.header
    names = header.text("SeriesDescription", "ProtocolName", "AcquisitionContrast")
    repetition = frame.number("RepetitionTime")
    echo = frame.number("EchoTime") or frame.number("EffectiveEchoTime")
    inversion = frame.number("InversionTime") or frame.number("InversionTimes")
    if not (repetition and echo):
        t1 = re.search(r"(?i)(?<![a-z])t1(?!\d)|mp.?rage|spgr|bravo", names)
        t2 = re.search(r"(?i)(?<![a-z])t2(?!\d)", names)
        if _NOT_PLAIN_WEIGHTING.search(names) or bool(t1) == bool(t2):
            return None
        return "T1" if t1 else "T2"
    sequence = header.text("ScanningSequence", "EchoPulseSequence").split()
    gradient = "GR" in sequence or "GRADIENT" in sequence
    if inversion:  # Shorter nulls fat (STIR); longer, with a late echo, nulls fluid (FLAIR).
        return "T1" if 350 <= inversion <= 1500 and echo <= 30 else None
    if gradient:
        variant = header.text("SequenceVariant").split()
        spoiled = {"SP", "MP"} & set(variant) or re.search(r"(?i)t1|spgr|mp.?rage", names)
        tipped = repetition < 50 or (frame.number("FlipAngle") or 0) >= 50
        return "T1" if spoiled and tipped and echo <= 10 and repetition <= 800 else None
    if repetition <= 900 and echo <= 30:
        return "T1"
    unprepared = "IR" not in sequence and not re.search("(?i)flair|stir|tirm|dark.?fluid", names)
    return "T2" if repetition >= 1800 and echo >= 70 and unprepared else None
