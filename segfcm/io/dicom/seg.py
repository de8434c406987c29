"""Labels as a DICOM Segmentation object that refers to the source slices."""

import hashlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import DSfloat

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.io.dicom.frames import Frame
from segfcm.io.dicom.grid import Grid
from segfcm.palette import palette
from segfcm.version import __version__

# Anonymisers drop these, but a SEG must have them, if only empty.
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_UTF8 = "ISO_IR 192"
_DATE = r"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_FORMS = {
    "StudyDate": _DATE,
    "PatientBirthDate": _DATE,
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
    "PatientSex": "[MFO]",
}


def check_source(like: Image) -> Grid:
    """Raise `InputError` unless a SEG can refer to `like`."""
    source = like.source
    if source is None or not isinstance(grid := source.native, Grid):
        cause = "is not DICOM"
    elif grid.frames[0].tile:
        cause = "is a mosaic"
    elif grid.frames[0].axes is None and len(grid.frames) > 1:
        cause = "states no slice positions"
    else:
        return grid
    raise InputError(
        f"{source.path if source else 'The array'} {cause}, so a DICOM SEG cannot refer to its "
        "slices; leave out --format dicom-seg"
    )


def _uid(*seeds: object) -> uid.UID:
    """A UID that depends on `seeds` alone, so that the same result gives the same bytes."""
    return uid.UID(f"2.25.{int.from_bytes(hashlib.sha256(repr(seeds).encode()).digest()[:16])}")


def _decimals(values: Any) -> list[DSfloat]:
    return [DSfloat(float(value), auto_format=True) for value in np.ravel(values)]


def _stand_in(frame: Frame, like: Image, seed: str) -> Dataset:
    """What highdicom needs of a source, as one plain slice whatever kind of file it came from."""
    given, image = frame.header.dataset, Dataset()
    for element in given.elements():
        if element.tag.group in (0x08, 0x10, 0x12, 0x20, 0x28, 0x32, 0x38):
            image.add(given[element.tag])
    for keyword in ("SeriesDate", "SeriesTime", "ContentDate", "ContentTime"):
        image.pop(keyword, None)
    for keyword in _REQUIRED:
        image.setdefault(keyword, None)
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian

    def put(keyword: str, value: Any) -> None:
        image.pop(keyword, None)  # The element is shared with the source's header.
        if value is not None:
            setattr(image, keyword, value)

    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        put(keyword, given.get(keyword) or _uid(keyword, seed))
    put("SOPInstanceUID", _uid(seed, given.get("SOPInstanceUID"), frame.index, frame.position))
    put("NumberOfFrames", None)
    put("SliceThickness", _decimals(frame.number("SliceThickness") or like.geometry.steps(3)[0]))
    put("SpecificCharacterSet", _UTF8)
    # Old files write these with separators, and anonymisers put words in them.
    for keyword, form in _FORMS.items():
        plain = re.sub(r"[:/-]|(?<=^\d{4})\.|(?<=^\d{4}\.\d\d)\.", "", frame.header.text(keyword))
        image.pop(keyword, None)
        setattr(image, keyword, plain if re.fullmatch(form, plain) else None)
    if frame.axes is None:
        put("FrameOfReferenceUID", None)
        put("SOPClassUID", uid.SecondaryCaptureImageStorage)
        return image
    put("SOPClassUID", uid.MRImageStorage)
    put("ImagePositionPatient", _decimals(frame.position))
    put("ImageOrientationPatient", _decimals(frame.axes))
    put("PixelSpacing", _decimals(like.geometry.steps(2)))
    return image


def _refer_to_sources(seg: Dataset, frames: dict[str, Frame]) -> None:
    """Point the references to stand-ins at the real instances and frames."""

    def redirect(item: Dataset, numbered: bool) -> None:
        if (frame := frames.get(item.ReferencedSOPInstanceUID)) is None:
            return  # highdicom uses some items in two places.
        source = frame.header.dataset
        item.ReferencedSOPClassUID = source.get("SOPClassUID") or item.ReferencedSOPClassUID
        item.ReferencedSOPInstanceUID = (
            source.get("SOPInstanceUID") or item.ReferencedSOPInstanceUID
        )
        if numbered and (frame.number("NumberOfFrames") or 1) > 1:
            item.ReferencedFrameNumber = frame.index + 1

    for groups in seg.PerFrameFunctionalGroupsSequence:
        for derivation in groups.get("DerivationImageSequence", []):
            for item in derivation.SourceImageSequence:
                redirect(item, numbered=True)
    for owner, keyword in (
        (seg, "SourceImageSequence"),
        (seg.ReferencedSeriesSequence[0], "ReferencedInstanceSequence"),
    ):
        for item in owner.get(keyword, []):
            redirect(item, numbered=False)
        if keyword in owner:
            unique = {item.ReferencedSOPInstanceUID: item for item in owner.get(keyword)}
            setattr(owner, keyword, list(unique.values()))


def _describe(names: Sequence[str]) -> list[Any]:
    import highdicom as hd

    tissue = hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    family = hd.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")
    return [
        hd.seg.SegmentDescription(
            segment_number=number,
            # A long string holds 64 characters, and a backslash would split it.
            segment_label="".join(filter(str.isprintable, name)).replace("\\", "/")[:64],
            segmented_property_category=tissue,
            segmented_property_type=tissue,
            algorithm_type="AUTOMATIC",
            algorithm_identification=hd.AlgorithmIdentificationSequence(
                "segfcm", family, __version__
            ),
            display_color=hd.color.CIELabColor.from_rgb(*palette(names)[number].tolist()),
        )
        for number, name in enumerate(names, 1)
    ]


def write(path: Path, labels: NDArray[Any], like: Image, names: Sequence[str]) -> Path:
    import highdicom as hd

    grid = check_source(like)
    frames, first = grid.frames, grid.frames[0].header
    planes = np.asarray(labels, np.uint8).reshape(-1, *frames[0].shape)
    if grid.levels is not None:
        planes = planes[np.rint(grid.levels).astype(int)]
    source = first.text("SeriesInstanceUID", "SOPInstanceUID")
    seed = (source, list(names), hashlib.sha256(planes.ravel().data).hexdigest())
    with warnings.catch_warnings(action="ignore"):  # about the source's values, which are kept
        sources = [_stand_in(frame, like, source) for frame in frames]
        seg = hd.seg.Segmentation(
            source_images=sources,
            pixel_array=planes,
            # Viewers place frames best when they are binary and none is left out.
            segmentation_type="BINARY",
            omit_empty_frames=False,
            segment_descriptions=_describe(names),
            series_instance_uid=_uid("series", seed),
            series_number=1000 + abs(int(first.number("SeriesNumber") or 0)) % 10**6,
            sop_instance_uid=_uid("instance", seed),
            instance_number=1,
            manufacturer="segfcm",
            manufacturer_model_name="segfcm",
            software_versions=__version__,
            device_serial_number="0",
            series_description="segfcm fuzzy c-means",
            content_label="SEGFCM",
        )
        _refer_to_sources(seg, {s.SOPInstanceUID: f for s, f in zip(sources, frames, strict=True)})
        seg.SpecificCharacterSet = _UTF8  # highdicom before 0.28 would write Latin-1 undeclared.
        if frames[0].axes is None:
            seg.setdefault("PatientOrientation", None)
        _remove_clock_and_chance(seg, _uid("dimensions", seed))
        seg.save_as(path, enforce_file_format=True)
    return path


def _remove_clock_and_chance(seg: Dataset, dimensions: uid.UID) -> None:
    for keyword in ("InstanceCreationDate", "InstanceCreationTime", "SeriesDate", "SeriesTime"):
        seg.pop(keyword, None)
    seg.pop("ContributingEquipmentSequence", None)
    seg.ContentDate, seg.ContentTime = seg.StudyDate or "19700101", seg.StudyTime or "000000"
    for item in (*seg.DimensionOrganizationSequence, *seg.DimensionIndexSequence):
        item.DimensionOrganizationUID = dimensions
