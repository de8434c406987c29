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
    assert on_scan(image, path).any(axis=(1, 2)).all(), "no slice between two frames is blank"
    assert io.read(tmp_path / "s").shape == image.shape, "the SEG is not a second scan"


def test_other_formats_are_refused(make):
    with pytest.raises(InputError, match="not DICOM"):
        io.check_seg(io.read(make("a.nii")))


@pytest.fixture
def foreign(tmp_path, dicom):
    """Write `mask` as highdicom does by default. Returns the scan and the SEG's path."""

    def write(mask, kind="BINARY", drop=(), **options):
        blank = dict.fromkeys(("PatientSex", "AccessionNumber", "StudyID", "StudyTime"), "")
        plane = np.zeros(mask.shape[1:3], "u2")
        files = [
            dicom(tmp_path / "scan" / str(z), plane, z=z, SliceThickness=2, **blank)
            for z in range(0, 3 * len(mask), 3)
        ]
        tissue = hd.sr.CodedConcept("85756007", "SCT", "Tissue")
        count = mask.shape[3] if mask.ndim == 4 else int(mask.max())
        segments = [
            hd.seg.SegmentDescription(n + 1, "s", tissue, tissue, "MANUAL") for n in range(count)
        ]
        sources, identity = [*map(pydicom.dcmread, files)], (hd.UID(), 2, hd.UID(), 1, *"abcd")
        seg = hd.seg.Segmentation(sources, mask, kind, segments, *identity, **options)
        for keyword in drop:
            seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop(keyword, None)
        seg.save_as(tmp_path / "seg.dcm")
        return io.read(tmp_path / "scan"), tmp_path / "seg.dcm"

    return write


def on_scan(scan, path):
    return io.align(io.read_labels(path), scan, nearest=True)


@pytest.mark.parametrize("slices", [[4], [3, 12], [2, 4, 6], [3, 5, 8], [3, 4, 5, 12, 13]])
@pytest.mark.parametrize("drop", [(), ("SpacingBetweenSlices",)])
def test_omitted_frames_are_background(slices, drop, foreign):
    mask = np.zeros((15, 5, 7), "u1")  # A frame is no whole number of bytes.
    mask[slices, 1:3, 2] = 1, 2
    np.testing.assert_array_equal(on_scan(*foreign(mask, drop=drop)), mask)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_every_kind_of_seg_keeps_its_numbers(kind, foreign):
    mask = np.zeros((6, 5, 7), "u1")
    mask[[1, 2, 5], 1, 1] = 3, 1, 2
    options = {}
    if kind == "LABELMAP":
        options["palette_color_lut_transformation"] = hd.PaletteColorLUTTransformation.from_colors(
            ["black", "red", "green", "blue"], palette_color_lut_uid=hd.UID()
        )
    scan, path = foreign(mask, kind, **options)
    np.testing.assert_array_equal(on_scan(scan, path), mask)
    second = io.align(io.read(path, volume=1), scan, nearest=True)
    np.testing.assert_array_equal(second > 0, mask == 2)


def test_fractional_segments_are_channels_or_labels(foreign):
    shares = np.zeros((2, 4, 4, 2))
    shares[:, 0, :3] = (0.8, 0.2), (0.2, 0.6), (0.4, 0.2)
    scan, path = foreign(shares, "FRACTIONAL")
    np.testing.assert_allclose(io.align(io.read(path), scan, nearest=True), shares, atol=0.01)
    assert on_scan(scan, path)[0, 0].tolist() == [1, 2, 0, 0]


def test_the_segments_of_a_radiograph_share_one_picture(dicom, volume, tmp_path):
    image = io.read(dicom(tmp_path / "a", volume[0], Modality="DX", ImageOrientationPatient=None))
    labels, path = write(image, tmp_path)
    np.testing.assert_array_equal(io.read_labels(path).array, labels)
