import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest

from segfcm import InputError, io

NAMES = ["CSF", "Substância \\ cinzenta", "white matter"]


def errors(path):
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    return {line for line in report.stderr.splitlines() if line.startswith("Error")}


@pytest.fixture(params=["brain.dcm", "head_ct.dcm", "series", "enhanced.dcm", "anonymised"])
def source(request, samples, make, dicom, volume, tmp_path):
    if request.param == "anonymised":
        absent = ("PatientName", "PatientID", "PatientBirthDate", "FrameOfReferenceUID")
        return dicom(tmp_path / "a", volume[0], **dict.fromkeys(absent))
    return samples / request.param if (samples / request.param).exists() else make(request.param)


def write(image, folder):
    labels = np.random.default_rng(0).integers(0, 4, image.shape).astype(np.uint8)
    return labels, io.write_seg(folder, labels, image, NAMES)


def test_labels_lie_on_the_source_slices(source, tmp_path):
    image = io.read(source)
    labels, path = write(image, tmp_path)
    seg, options = hd.seg.segread(path), {"combine_segments": True}
    uids = [pydicom.dcmread(file).SOPInstanceUID for file in image.source.files]
    if source.name == "enhanced.dcm":  # Its frames run from the top down.
        found = seg.get_pixels_by_source_frame(uids[0], [5, 4, 3, 2, 1], **options)
    else:
        found = seg.get_pixels_by_source_instance(uids, **options)
    np.testing.assert_array_equal(found.reshape(labels.shape), labels)
    assert seg.SegmentSequence[1].SegmentLabel == "Substância / cinzenta"
    saved = io.read(path)
    np.testing.assert_array_equal(io.align(saved, image, nearest=True), labels)
    first = path.read_bytes()
    assert write(image, tmp_path)[1].read_bytes() == first


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
def test_the_validator_finds_no_new_error(source, tmp_path):
    image = io.read(source)
    assert errors(write(image, tmp_path)[1]) <= errors(image.source.files[0])


def test_an_interpolated_series_goes_back_onto_its_slices(dicom, volume, tmp_path):
    for z, thickness in zip([0, 2, 4, 8, 12], [2, 2, 2, 4, 4], strict=True):
        dicom(tmp_path / "s" / str(z), volume[0], z=z, SliceThickness=thickness)
    image = io.read(tmp_path / "s")
    labels, path = write(image, tmp_path / "s")
    uids = [pydicom.dcmread(file).SOPInstanceUID for file in image.source.files]
    found = hd.seg.segread(path).get_pixels_by_source_instance(uids, combine_segments=True)
    np.testing.assert_array_equal(found, labels[[0, 1, 2, 4, 6]])
    assert io.read(tmp_path / "s").shape == image.shape, "the SEG is not a second scan"


def test_other_formats_are_refused(make):
    with pytest.raises(InputError, match="not DICOM"):
        io.check_seg(io.read(make("a.nii")))
