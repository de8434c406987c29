"""Build brain.dcm and head_ct.dcm beside this script. README.md gives their origins and terms.

apt-get install mricron-data
python sample_data/make_slices.py /usr/share/mricron/templates/ch2.nii.gz
"""

import sys
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pydicom
from pydicom.data import get_testdata_file
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

HEIGHT = 22  # In mm above the anterior commissure: through the lateral ventricles.
MATRIX = 256  # The template is cut close to the scalp, so it is padded to a scanner's usual size.
CT_PADDING = -2000
CT_FIELDS = (
    "ImageOrientationPatient",
    "ImagePositionPatient",
    "PixelSpacing",
    "SliceThickness",
    "GantryDetectorTilt",
    "KVP",
    "RescaleIntercept",
    "RescaleSlope",
)


def write_slice(name: str, pixels: np.ndarray, **fields: Any) -> None:
    """Write one uncompressed image with no identity. A rerun gives the same bytes."""
    data = pydicom.Dataset()
    data.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
    for keyword in ("SOPInstance", "SeriesInstance", "StudyInstance", "FrameOfReference"):
        setattr(data, f"{keyword}UID", generate_uid(entropy_srcs=["segfcm", name, keyword]))
    required = "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID"
    required += " AccessionNumber ReferringPhysicianName Manufacturer PositionReferenceIndicator"
    data.update(dict.fromkeys(required.split(), ""))
    data.update({"ImageType": ["DERIVED", "SECONDARY", "AXIAL"], "PatientPosition": "HFS"})
    data.update({"SeriesNumber": 1, "AcquisitionNumber": 1, "InstanceNumber": 1, **fields})
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    data.save_as(Path(__file__).with_name(name), enforce_file_format=True)


def write_brain(colin27: str) -> None:
    """One axial slice of the template, whose 1 mm voxels run to the right, front and top."""
    head = nibabel.load(colin27)
    origin = head.affine[:3, 3]
    before = (MATRIX - np.array(head.shape[:2])) // 2
    after = MATRIX - before - head.shape[:2]
    plane = np.pad(head.dataobj[:, :, round(HEIGHT - origin[2])], np.column_stack([before, after]))
    # DICOM starts at the right front corner, and its axes point left and back.
    corner = origin[:2] - before + MATRIX - 1
    write_slice(
        "brain.dcm",
        plane[::-1, ::-1].T,
        SOPClassUID=MRImageStorage,
        Modality="MR",
        BodyPartExamined="BRAIN",
        SeriesDescription="Colin 27 T1 average",
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        ImagePositionPatient=[*(-corner).tolist(), HEIGHT],
        PixelSpacing=[1, 1],
        SliceThickness=1,
    )


def write_head_ct() -> None:
    """The head CT among pydicom's test files, decompressed."""
    source = get_testdata_file("J2K_pixelrep_mismatch.dcm", read=True, download=False)
    write_slice(
        "head_ct.dcm",
        source.pixel_array,
        SOPClassUID=CTImageStorage,
        Modality="CT",
        BodyPartExamined="HEAD",
        PixelPaddingValue=CT_PADDING,
        WindowCenter=40,
        WindowWidth=100,
        **{keyword: source[keyword].value for keyword in CT_FIELDS},
    )


if __name__ == "__main__":
    write_brain(sys.argv[1])
    write_head_ct()
