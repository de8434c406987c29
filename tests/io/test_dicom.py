import pickle
import shutil
import struct

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import uid

from segfcm import InputError, io

PLANE = np.arange(48, dtype=np.int16).reshape(6, 8)
GE = {"Manufacturer": "GE MEDICAL SYSTEMS", "Modality": "MR", "SeriesDescription": "Ax T1"}
CTA = {"BodyPartExamined": "HEAD", "ProtocolName": "CTA Head", "SeriesDescription": "5 mm"}


@pytest.fixture
def stack(tmp_path, dicom):
    """A series whose slice at height z holds the value 10 z."""

    def write(heights, thicknesses=None, folder="s", **elements):
        for at, z in enumerate(heights):
            thickness = thicknesses[at] if thicknesses else None
            plane = np.full((6, 8), round(10 * z), np.int16)
            dicom(tmp_path / folder / f"{at}", plane, z=z, SliceThickness=thickness, **elements)
        return tmp_path / folder

    return write


def test_rescale_may_differ_by_slice(tmp_path, dicom):
    for z, (slope, intercept) in enumerate([(1, -1024), (2, 0), (1, 5)]):
        dicom(
            tmp_path / str(z),
            PLANE.astype("u2"),
            z=z,
            RescaleSlope=slope,
            RescaleIntercept=intercept,
        )
    image = io.read(tmp_path)
    np.testing.assert_array_equal(image.array, [PLANE - 1024, PLANE * 2, PLANE + 5])
    assert (image.array.dtype, image.acquisition.unit) == (np.int16, "HU")
    assert image.spacing == pytest.approx((1, 0.5, 0.8))


@pytest.mark.parametrize(("slope", "dtype"), [(1000, "u2"), (-1000, "i4"), (0.5, "f4")])
def test_type_is_as_narrow_as_the_values_allow(slope, dtype, tmp_path, dicom):
    array = io.read(dicom(tmp_path / "a", PLANE, RescaleSlope=slope)).array
    np.testing.assert_array_equal(array, PLANE * float(slope))
    assert array.dtype == dtype


def test_slices_of_different_pixel_types_keep_their_values(tmp_path, dicom):
    dicom(tmp_path / "a", -PLANE, z=0)
    dicom(tmp_path / "b", PLANE.astype("u2") + 60000, z=1)
    np.testing.assert_array_equal(io.read(tmp_path).array[:, 0, 1], [-1, 60001])


def test_enhanced_frames_have_their_own_rescale_position_and_time(tmp_path, enhanced):
    places = [(0, 0, z) for z in (2, 2, 0, 0)]
    path = enhanced(
        tmp_path / "a", np.stack([PLANE] * 4), places, slopes=[1, 2, 3, 4], times=[2, 1, 1, 2]
    )
    with pytest.raises(InputError, match=r"2 volumes.*--volume 0 to 1"):
        io.read(path)
    np.testing.assert_array_equal(io.read(path, volume=0).array, [3 * PLANE, 2 * PLANE])
    np.testing.assert_array_equal(io.read(path, volume=1).array, [4 * PLANE, PLANE])
    with pytest.raises(InputError, match="no volume 2"):
        io.read(path, volume=2)


def test_tilt_is_a_shear_that_itk_still_opens(stack, tmp_path):
    import SimpleITK as sitk

    image = io.read(stack([0, 5, 10], ImageOrientationPatient=[1, 0, 0, 0, 0.96, -0.28]))
    path = io.write_map(tmp_path, "labels", image.array, image, kind="labels")
    np.testing.assert_allclose(nib.load(path).affine @ [0, 2, 2, 1], [10, -20.96, 9.72, 1], 1e-5)
    assert image.geometry.voxel_size(3) == pytest.approx(0.8 * 0.5 * 4.8)
    assert sitk.ReadImage(path).GetSize() == (8, 6, 3)


@pytest.mark.parametrize(
    ("heights", "thicknesses"),
    [
        ([0, 4, 8, 9, 16, 23], [4, 4, 4, 7, 7, 7]),
        ([0, 2.5, 5, 12.5, 20], [2.5, 2.5, 2.5, 7.5, 7.5]),
        ([0, 5, 10, 15, 20, 30, 40, 50], None),
    ],
)
def test_changing_thickness_is_interpolated(heights, thicknesses, stack):
    image = io.read(stack(heights, thicknesses))
    grid = np.arange(len(image.array)) * heights[1]
    np.testing.assert_allclose(image.array[:, 0, 0], 10 * np.minimum(grid, heights[-1]), atol=0.1)
    assert image.spacing[0] == heights[1] and "interpolated" in image.notes[0]


@pytest.mark.parametrize(
    ("heights", "thicknesses", "where"),
    [
        ([0, 5, 10, 20], None, "3 and 4"),
        ([0, 200, 201, 202], [1] * 4, "1 and 2"),
        ([0, 1, 2, 4, 5, 6], [2] * 6, "3 and 4"),
        ([0, 4, 8, 17.5, 24.5], [4, 4, 4, 7, 7], "3 and 4"),
        ([0, 5, 15, 20, 25, 30, 40, 50, 60, 70, 80], None, "2 and 3"),
        ([*range(40), *range(41, 80)], None, "40 and 41"),
    ],
)
def test_a_hole_is_refused_and_located(heights, thicknesses, where, stack):
    with pytest.raises(InputError, match=f"gap of .* between slices {where}"):
        io.read(stack(heights, thicknesses))


def test_a_hole_is_interpolated_on_request(stack):
    folder = stack([0, 1, 2, 5, 6])
    with pytest.raises(InputError, match="--fill-gaps"):
        io.read(folder)
    image = io.read(folder, fill_gaps=True)
    np.testing.assert_allclose(image.array[:, 0, 0], range(0, 70, 10), atol=0.1)
    assert image.spacing[0] == 1 and "missing" in image.notes[0]


def siemens_b_value(dataset, value):
    dataset.private_block(0x19, "SIEMENS MR HEADER", create=True).add_new(0x0C, "IS", value)


@pytest.mark.parametrize(
    "kinds",
    [
        [{"DiffusionBValue": 0.0}, {"DiffusionBValue": 1000.0}],
        [{"DiffusionGradientOrientation": axis} for axis in ([1.0, 0.0, 0.0], [0.0, 1.0, 0.0])],
        [{"EchoTime": 15}, {"EchoTime": 90}],
        [{"ImageType": ["ORIGINAL", "PRIMARY", part]} for part in "MP"],
        [{"InversionTime": 700}, {"InversionTime": 2500}],
        [0, 1000],
    ],
)
def test_volumes_hold_one_kind_whatever_the_instance_numbers(kinds, tmp_path, dicom):
    for at, number in enumerate((1, 2, 4, 3, 5, 6)):
        path = dicom(tmp_path / str(at), PLANE + at % 2, z=at // 2, Modality="MR")
        dataset, kind = pydicom.dcmread(path), kinds[at % 2]
        dataset.InstanceNumber = number
        dataset.update(kind) if isinstance(kind, dict) else siemens_b_value(dataset, kind)
        dataset.save_as(path)
    for volume in (0, 1):
        assert io.read(tmp_path, volume=volume).array[:, 0, 0].tolist() == [volume] * 3


def test_what_remains_of_two_echoes_is_not_stacked(tmp_path, dicom):
    for z, echo in enumerate((15, 15, 90)):
        dicom(tmp_path / str(z), PLANE, z=z, Modality="MR", EchoTime=echo)
    with pytest.raises(InputError, match="mix echo times"):
        io.read(tmp_path)


def mapping(first, last, **elements):
    item, unit = pydicom.Dataset(), pydicom.Dataset()
    unit.CodeValue = "ms"
    item.add_new("RealWorldValueFirstValueMapped", "SS", first)
    item.add_new("RealWorldValueLastValueMapped", "SS", last)
    item.update({f"RealWorldValue{name}": value for name, value in elements.items()})
    item.MeasurementUnitsCodeSequence = [unit]
    return item


def test_real_world_value_mapping(tmp_path, dicom):
    def read(*items, **elements):
        elements |= {"Modality": "MR", "RealWorldValueMappingSequence": list(items)}
        return io.read(dicom(tmp_path / "a", PLANE, **elements))

    line = mapping(0, 43, Slope=0.5, Intercept=1.0)
    image = read(line)
    assert (image.array == PLANE / 2 + 1).all() and image.acquisition.unit == "ms"
    pieces = read(line, mapping(44, 46, LUTData=[7.0, 8.0, 9.0])).array
    np.testing.assert_array_equal(pieces[-1, -5:], [22.5, 7, 8, 9, np.nan])
    rescaled = read(line, RescaleSlope=3)
    assert (rescaled.array == 3 * PLANE).all() and "not applied" in rescaled.notes[0]


def test_a_bids_sidecar_describes_the_scan():
    image = io.from_array(PLANE)
    sidecar = {"Modality": "MR", "BodyPart": "BRAIN", "ScanningSequence": "GR\\IR"}
    sidecar |= {"RepetitionTime": 2.3, "EchoTime": 0.003, "InversionTime": 0.9}
    found = io.with_sidecar(image, sidecar).acquisition
    assert (found.modality, found.contrast, found.structural_head) == ("MR", "T1", True)
    assert io.with_sidecar(image, {}, "PDw").acquisition.contrast == "PD"


def test_rounded_positions_are_no_reason_to_interpolate(stack):
    image = io.read(stack([round(0.625 * z, 1) for z in range(9)]))
    assert image.array.dtype == np.int16 and not image.notes


def test_several_series_are_listed_and_one_can_be_chosen(stack, tmp_path):
    stack([0, 1, 2], folder="a", SeriesDescription="Quixote head 20190704")
    stack([5, 6], folder="b", SeriesInstanceUID="2.25.7", SeriesNumber=9, SeriesDescription="Bone")
    with pytest.raises(
        InputError, match=r"2 series: 3 \(CT, \* head \*, 3 x 6 x 8\); 9 .*--series"
    ):
        io.read(tmp_path)
    for name in (9, "9", "bone", "2.25.7"):
        assert io.read(tmp_path, series=name).shape == (2, 6, 8)
    with pytest.raises(InputError, match="no series '4'"):
        io.read(tmp_path, series=4)
    for series in pickle.loads(pickle.dumps(io.list_series(tmp_path))):
        image = io.read_series(series)
        assert (image.shape, image.source.series) == (series.shape, series.id)


def test_a_localizer_inside_a_series_is_not_stacked(stack, dicom):
    folder = stack([0, 1, 2])
    dicom(folder / "scout", PLANE, ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    with pytest.raises(InputError, match="orientation"):
        io.read(folder)
    assert io.read(folder, series="3-1").shape == (3, 6, 8)


def test_radiographs_of_one_series_are_separate_pictures(stack):
    folder = stack([0, 1], Modality="CR", ImageOrientationPatient=None)
    assert [series.shape for series in io.list_series(folder)] == [(6, 8), (6, 8)]


def test_reports_text_and_second_copies_are_passed_over(stack):
    folder = stack([0, 1, 2])
    report = pydicom.dcmread(folder / "0")
    del report[0x00280000:]
    report.SOPClassUID = uid.BasicTextSRStorage
    report.save_as(folder / "report.dcm")
    (folder / "README.txt").write_text("hello")
    shutil.copy(folder / "1", folder / "1 (copy)")
    image = io.read(folder)
    assert image.shape == (3, 6, 8) and not image.notes and io.sniff(folder / "report.dcm") is None
    with pytest.raises(InputError, match="no image pixels"):
        io.read(folder / "report.dcm")


@pytest.mark.parametrize("length", [140, 300, 520, -110, -10])
def test_a_cut_last_slice_is_not_dropped_in_silence(length, stack):
    folder = stack([0, 1, 2])
    (folder / "2").write_bytes((folder / "2").read_bytes()[:length])
    with pytest.raises(InputError, match="truncated"):
        io.read(folder)


def test_an_incomplete_time_series_is_refused(stack):
    with pytest.raises(InputError, match="slice 3 has 1 images"):
        io.read(stack([0, 1, 2, 0, 1]), volume=0)


def test_no_preamble_and_no_file_meta(tmp_path, dicom):
    dataset = pydicom.Dataset(pydicom.dcmread(dicom(tmp_path / "a", PLANE)))
    dataset.file_meta, dataset.preamble = pydicom.FileMetaDataset(), None
    pydicom.dcmwrite(tmp_path / "b", dataset, implicit_vr=True, little_endian=True)
    assert b"DICM" not in (tmp_path / "b").read_bytes()
    np.testing.assert_array_equal(io.read(tmp_path / "b").array, PLANE)


def test_decimal_commas(tmp_path, dicom):
    path = dicom(tmp_path / "a", PLANE, RescaleSlope=1.5)
    path.write_bytes(path.read_bytes().replace(b"0.5\\0.8", b"0,5\\0,8").replace(b"1.5 ", b"1,5 "))
    image = io.read(path)
    assert image.spacing == (0.5, 0.8) and image.array[0, 1] == 1.5


@pytest.mark.parametrize("case", ["declared", "undeclared", "lossy", "shared with the lung"])
def test_padding_is_marked(case, tmp_path, dicom):
    y, x = np.mgrid[-20:20, -20:20]
    inside, filler = np.hypot(y, x) < 18, -1024 if case == "shared with the lung" else -3024
    values = np.where(inside, np.where(np.hypot(y, x) < 5, -1024, 40), filler)
    if case == "lossy":
        values += np.random.default_rng(0).integers(-90, 90, values.shape)
    path = dicom(tmp_path / "a", values.astype("i2"), RescaleIntercept=0)
    if case != "undeclared":
        dataset = pydicom.dcmread(path)
        dataset.add_new("PixelPaddingValue", "US", filler % 2**16)
        dataset.save_as(path)
    image = io.read(path)
    np.testing.assert_array_equal(image.valid, inside)
    np.testing.assert_array_equal(image.array, values)


def test_monochrome1_keeps_its_values(tmp_path, dicom):
    image = io.read(dicom(tmp_path / "a", PLANE, PhotometricInterpretation="MONOCHROME1"))
    assert image.acquisition.inverted and (image.array == PLANE).all()
    assert "MONOCHROME1" in image.notes[0]


@pytest.mark.parametrize(
    ("syntax", "model"),
    [
        (uid.ExplicitVRLittleEndian, "RGB"),
        (uid.RLELossless, "RGB"),
        (uid.JPEGLSLossless, "RGB"),
        (uid.JPEG2000Lossless, "YBR_RCT"),
        (uid.JPEGBaseline8Bit, "YBR_FULL"),
    ],
)
def test_colour_frames(syntax, model, tmp_path, dicom):
    clip = np.random.default_rng(0).integers(30, 220, (2, 8, 16, 3), dtype=np.uint8)
    path = dicom(tmp_path / "a", clip, syntax, PhotometricInterpretation=model, FrameTime=40)
    image = io.read(path)
    np.testing.assert_allclose(image.array, clip, atol=4 if model == "YBR_FULL" else 0)
    assert image.colour and image.spacing is None and "time points" in image.notes[0]
    np.testing.assert_array_equal(io.read(path, volume=1).array, image.array[1])


def test_palette(tmp_path, dicom):
    table = np.random.default_rng(0).integers(0, 2**16, (3, 256), dtype="<u2")
    elements = {"PhotometricInterpretation": "PALETTE COLOR"}
    for name, entries in zip(("Red", "Green", "Blue"), table, strict=True):
        elements[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        elements[f"{name}PaletteColorLookupTableData"] = entries.tobytes()
    image = io.read(dicom(tmp_path / "a", PLANE.astype("u1"), **elements))
    np.testing.assert_array_equal(image.array, table.T[PLANE])


def csa_header(**tags):
    """Siemens' private list of tags, each with its values as text."""
    data = struct.pack("<4s4s2I", b"SV10", b"\4\3\2\1", len(tags), 77)
    for name, values in tags.items():
        kind = b"US" if len(values) == 1 else b"FD"
        data += struct.pack("<64si4s3i", name.encode(), len(values), kind, 0, len(values), 77)
        for value in values:
            data += struct.pack("<4i8s", 8, 8, 77, 8, str(value).encode())
    return data


def test_a_mosaic_is_a_volume(tmp_path, dicom):
    sheet = np.kron([[1, 2], [3, 0]], np.ones((6, 8))).astype("u2")
    path = dicom(
        tmp_path / "a",
        sheet,
        ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"],
        SpacingBetweenSlices=3,
    )
    with pytest.raises(InputError, match="mosaic"):
        io.read(path)
    dataset = pydicom.dcmread(path)
    private = csa_header(NumberOfImagesInMosaic=[3], SliceNormalVector=[0, 0, -1])
    dataset.private_block(0x29, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", private)
    dataset.save_as(path)
    image = io.read(path)
    np.testing.assert_array_equal(image.array[:, 0, 0], [3, 2, 1])
    np.testing.assert_allclose(image.affine @ [0, 0, 2, 1], [10 - 3.2, -20 - 1.5, 0, 1])


def test_a_header_that_claims_too_much_is_refused(tmp_path, dicom):
    with pytest.raises(InputError, match="truncated"):
        io.read(dicom(tmp_path / "a", PLANE, Rows=30000, Columns=30000))
    with pytest.raises(InputError, match="limit"):
        io.read(dicom(tmp_path / "a", PLANE, Rows=65000, Columns=65000))


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"BodyPartExamined": "HEAD", "SeriesDescription": "Low dose"}, True),
        ({"StudyDescription": "CT Schaedel nativ"}, True),
        ({"Modality": "MR", "SeriesDescription": "sub-01_t1_mprage_FA9"}, True),
        (GE | {"BodyPartExamined": "BRAIN", "ProtocolName": "Brain + MRA"}, True),
        (GE | {"ProtocolName": "BRAIN DTI"}, True),
        (GE | {"ProtocolName": "BRAIN AND C-SPINE"}, False),
        (GE | {"ProtocolName": "BRAIN", "SeriesDescription": "Sag T2 CSPINE"}, False),
        ({"BodyPartExamined": "CHEST", "SeriesDescription": "Head 5.0 H30s"}, True),
        ({"BodyPartExamined": "CSPINE", "Modality": "MR", "SeriesDescription": "mprage"}, False),
        (CTA, True),
        (CTA | {"ContrastBolusAgent": "iodine"}, False),
        ({}, False),
        ({"BodyPartExamined": "CHEST", "StudyDescription": "Head to toe"}, False),
        ({"StudyDescription": "Femoral head"}, False),
        ({"BodyPartExamined": "HEAD", "SeriesDescription": "Sinuses"}, False),
        ({"BodyPartExamined": "HEAD", "Modality": "CR"}, False),
        ({"BodyPartExamined": "HEAD", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, False),
        ({"BodyPartExamined": "HEAD", "SeriesDescription": "AAHead_Scout"}, False),
        ({"BodyPartExamined": "BRAIN", "SeriesDescription": "<MIP Range>"}, False),
        ({"BodyPartExamined": "BRAIN", "Modality": "MR", "AngioFlag": "Y"}, False),
        ({"BodyPartExamined": "BRAIN", "Modality": "MR", "ScanningSequence": ["SE", "EP"]}, False),
        ({"BodyPartExamined": "BRAIN", "Modality": "MR", "SeriesDescription": "Ax_DWI"}, False),
    ],
)
def test_structural_head(elements, expected, tmp_path, dicom):
    path = dicom(tmp_path / "brain.dcm", PLANE, **elements)
    assert io.read(path).acquisition.structural_head is expected


@pytest.mark.parametrize(
    ("timing", "sequence", "name", "expected"),
    [
        ((500, 12, None), "SE", "", "T1"),
        ((2300, 3, 900), ["GR", "IR"], "", "T1"),
        ((8, 3, None), "GR", "3D SPGR", "T1"),
        ((4000, 100, None), "SE", "", "T2"),
        ((9000, 100, 2500), ["SE", "IR"], "t2", "FLAIR"),
        ((5000, 390, None), "SE", "t2_space_dark-fluid", "FLAIR"),
        ((3000, 15, None), "SE", "pd+t2", "PD"),
        ((600, 20, None), "GR", "T2*", None),
        ((5, 2.5, None), "GR", "CISS", None),
        ((None, None, None), None, "anat-T2w", "T2"),
        ((None, None, None), None, "T2 FLAIR", "FLAIR"),
        ((None, None, None), None, "Ax T1 FLAIR", "T1"),
        ((2000, 9, 860), ["SE", "IR"], "t1_tirm_dark-fluid", "T1"),
        ((8, 3, 450), ["GR", "IR"], "BRAVO", "T1"),
        ((5000, 3, None), ["GR", "IR"], "mp2rage_UNI_Images", "T1"),
        ((5000, 3, 700), ["GR", "IR"], "", None),
        ((3000, 4, 409), ["GR", "IR"], "", None),
        ((4500, 4, 500), ["GR", "IR"], "MPRAGE", None),
        ((10, 4, 500), ["GR", "IR"], "WMnMPRAGE", None),
        ((7500, 320, 3000), ["SE", "IR"], "3D_DIR", None),
        ((4000, 60, 200), ["SE", "IR"], "", None),
        ((None, None, None), None, "", None),
    ],
)
def test_contrast(timing, sequence, name, expected, tmp_path, dicom):
    elements = dict(zip(("RepetitionTime", "EchoTime", "InversionTime"), timing, strict=True))
    elements |= {"Modality": "MR", "ScanningSequence": sequence, "SeriesDescription": name}
    assert io.read(dicom(tmp_path / "T1.dcm", PLANE, **elements)).acquisition.contrast == expected


def test_sample_slices_are_structural_head_scans(samples):
    brain, head = (io.read(samples / name) for name in ("brain.dcm", "head_ct.dcm"))
    assert brain.acquisition.structural_head and brain.acquisition.contrast == "T1"
    assert head.acquisition.structural_head and head.acquisition.unit == "HU"
    assert head.array[head.valid].min() >= -1050 and head.array.dtype == np.int16


@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("padding", [0, 200_000])
def test_a_long_header_or_one_that_belies_its_syntax(implicit, padding, tmp_path, dicom):
    names = {"SpecificCharacterSet": "ISO_IR 192", "SeriesDescription": "Schädel 头部"}
    dataset = pydicom.dcmread(dicom(tmp_path / "a", PLANE, **names))
    dataset.private_block(0x29, "LONG", create=True).add_new(0x10, "OB", bytes(padding))
    dataset.save_as(tmp_path / "a", implicit_vr=implicit, little_endian=True, force_encoding=True)
    np.testing.assert_array_equal(io.read(tmp_path / "a").array, PLANE)
    assert io.list_series(tmp_path)[0].description == names["SeriesDescription"]
