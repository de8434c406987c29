"""NIfTI, NRRD, MetaImage, TIFF and .npy."""

import bz2
import gzip

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
from scipy.spatial.transform import Rotation

from segfcm import InputError, io
from segfcm.image import Geometry, Image


def labels_of(path):
    image = io.read(path)
    return io.write_map(path.parent, "labels", np.ones(image.shape), image, kind="labels")


def test_nifti_keeps_both_forms_and_units_and_drops_the_rest(tmp_path, volume, oblique):
    given = nib.Nifti1Image(volume.T / 7, None, dtype=np.int16)
    given.set_qform(oblique, 1)
    given.set_sform(oblique @ np.triu(np.ones((4, 4))), 4)
    given.header.set_xyzt_units("micron", "sec")
    given.header.set_intent("z score")
    given.header["cal_max"] = 99
    nib.save(given, path := tmp_path / "a.nii")
    image, given, saved = io.read(path), nib.load(path), nib.load(labels_of(path))
    np.testing.assert_allclose(image.array, given.get_fdata().T, rtol=1e-6)
    np.testing.assert_allclose(image.affine[:3], given.affine[:3] / 1000)
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(saved, form)(True), getattr(given, form)(True))
    assert saved.header.get_xyzt_units() == ("micron", "sec") and (saved.get_fdata() == 1).all()
    assert saved.header["intent_code"] == saved.header["cal_max"] == 0


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_nifti_volumes_keep_nan(kind, order, tmp_path, volume):
    values = np.stack([volume, np.where(volume > 100, np.nan, volume)])
    header = kind.header_class(endianness=order)
    nib.save(kind(values.T, np.eye(4), header, dtype="f8"), path := tmp_path / "a.nii.gz")
    with pytest.raises(InputError, match="2 volumes"):
        io.read(path)
    array = io.read(path, volume=1).array
    np.testing.assert_array_equal(array, values[1])
    assert array.dtype == np.float32


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 1), (6, 1, 8), (1, 6, 8), (6, 8, 1, 1)])
def test_one_nifti_slice_is_2d_and_goes_back_as_it_came(shape, tmp_path, oblique):
    values = np.arange(48, dtype="u1").reshape(shape)
    nib.save(nib.Nifti1Image(values, oblique), path := tmp_path / "a.nii")
    image = io.read(path)
    far = [*np.subtract((*shape, 1)[:3], 1), 1]
    assert image.shape == (8, 6)
    np.testing.assert_allclose(image.affine @ [5, 7, 0, 1], oblique @ far, atol=1e-4)
    saved = nib.load(io.write_map(tmp_path, "labels", image.array, image, kind="labels"))
    np.testing.assert_array_equal(saved.dataobj, values.reshape(shape[:3]))


def test_nifti_vectors_and_colours_are_channels(tmp_path, volume):
    colours = np.stack([volume, volume // 2, volume // 3], -1).astype("u1")
    sitk.WriteImage(sitk.GetImageFromArray(colours, True), tmp_path / "vector.nii")
    packed = colours.view([(name, "u1") for name in "RGB"])[..., 0]
    nib.save(nib.Nifti1Image(packed.T, np.eye(4)), tmp_path / "rgb.nii")
    for name in ("vector.nii", "rgb.nii"):
        np.testing.assert_array_equal(io.read(tmp_path / name).array, colours)


def test_either_file_of_a_pair_opens_it(make, volume):
    np.testing.assert_array_equal(io.read(make("a.hdr").with_suffix(".img")).array, volume)


def test_a_flipped_bit_in_a_gzip_stream_is_noticed(make):
    path = make("a.nii")
    data = bytearray(gzip.compress(path.read_bytes(), 0))
    data[-100] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        io.read(path)


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_every_itk_type(extension, dtype, tmp_path, volume):
    values = (volume // 2).astype(dtype)
    sitk.WriteImage(sitk.GetImageFromArray(values), path := tmp_path / f"a.{extension}")
    np.testing.assert_array_equal(io.read(path).array, values)


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
@pytest.mark.parametrize(
    ("shape", "vector"),
    [((6, 8), False), ((1, 6, 8), False), ((6, 8, 3), True), ((4, 6, 8, 2), True)],
)
def test_itk_sees_the_same_grid(extension, shape, vector, tmp_path):
    values = np.random.default_rng(0).integers(0, 255, shape, dtype="u1")
    given = sitk.GetImageFromArray(values, vector)
    n = given.GetDimension()
    given.SetSpacing([0.3, 0.7, 2][:n])
    given.SetOrigin([5, -6, 7][:n])
    given.SetDirection(np.roll(np.eye(n), 1, 0).ravel().tolist())
    sitk.WriteImage(given, path := tmp_path / f"a.{extension}")
    np.testing.assert_array_equal(io.read(path).array, values.squeeze())
    saved = sitk.ReadImage(labels_of(path))
    for part in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(saved, part)() == pytest.approx(getattr(given, part)())


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
def test_itk_time_series(extension, tmp_path, volume):
    frames = [sitk.GetImageFromArray(volume + at) for at in range(3)]
    sitk.WriteImage(sitk.JoinSeries(frames), path := tmp_path / f"a.{extension}")
    with pytest.raises(InputError, match="3 volumes"):
        io.read(path)
    np.testing.assert_array_equal(io.read(path, volume=2).array, volume + 2)


@pytest.mark.parametrize(
    ("lines", "pack"),
    [
        ("encoding: raw\nbyte skip: 3", lambda a: b"abc" + a.tobytes()),
        ("encoding: raw\nbyte skip: -1", lambda a: b"abcde" + a.tobytes()),
        ("encoding: gz\nline skip: 1", lambda a: b"skip\n" + gzip.compress(a.tobytes())),
        ("encoding: bzip2", lambda a: bz2.compress(a.tobytes())),
        ("encoding: ASCII", lambda a: " ".join(map(str, a.ravel())).encode()),
    ],
)
def test_nrrd_dialects(lines, pack, tmp_path, volume):
    header = (
        "NRRD0005\n# a comment: here\ntype: unsigned short int\ndimension: 3\nsizes: 16 12 5\n"
        'space: RAS\nspace directions: (2, 0, 0) (0,3,0) (0,0,4)\nspace units: "um" "um" "um"\n'
        f"space origin: (10,20,30)\nendian: big\n{lines}\n\n"
    )
    path = tmp_path / "a.nrrd"
    path.write_bytes(header.replace("\n", "\r\n").encode() + pack(volume.astype(">u2")))
    image = io.read(path)
    np.testing.assert_array_equal(image.array, volume)
    np.testing.assert_allclose(image.affine @ [1, 1, 1, 1], [0.012, 0.023, 0.034, 1])
    assert sitk.ReadImage(labels_of(path)).GetOrigin() == pytest.approx((-10, -20, 30))


@pytest.mark.parametrize(
    "field", ["s%02d.raw 0 4 1", "LIST\n" + "".join(f"s0{z}.raw\n" for z in range(5))]
)
def test_metaimage_with_a_file_a_slice(field, tmp_path, volume):
    path = tmp_path / "a.mhd"
    path.write_text(
        f"NDims = 3\nDimSize = 16 12 5\nElementType = MET_USHORT\nElementDataFile = {field}"
    )
    with pytest.raises(InputError, match=r"needs its data file 's00\.raw'"):
        io.read(path)
    for z, plane in enumerate(volume):
        plane.tofile(tmp_path / f"s{z:02}.raw")
    image = io.read(path)
    assert (image.array == volume).all() and image.spacing is None


def test_three_tiff_slices_are_no_colours(tmp_path, volume):
    tifffile.imwrite(
        path := tmp_path / "a.tif", volume[:3], photometric="minisblack", metadata=None
    )
    image = io.read(path)
    assert (image.shape, image.channels, image.spacing) == ((3, 12, 16), 1, None)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "micron", "spacing": 3}},
        {
            "ome": True,
            "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3},
        },
    ],
)
def test_hyperstack(options, tmp_path):
    values = np.random.default_rng(0).random((2, 5, 3, 6, 8), dtype="f4")
    options["metadata"]["axes"] = "TZCYX"
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric="minisblack", **options)
    with pytest.raises(InputError, match="2 volumes"):
        io.read(path)
    image = io.read(path, volume=1)
    np.testing.assert_array_equal(image.array, np.moveaxis(values[1], 1, -1))
    assert image.spacing == pytest.approx((0.003, 0.00025, 0.0005)) and not image.colour


def test_tiff_saved_page_by_page(tmp_path, volume):
    path = tmp_path / "a.tif"
    for plane in volume:
        tifffile.imwrite(path, plane, append=True)
    tifffile.imwrite(path, volume[0, ::2, ::2], append=True, subfiletype=1)
    np.testing.assert_array_equal(io.read(path).array, volume)


def test_tiff_pages_of_two_sizes(tmp_path, volume):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, volume[0])
    tifffile.imwrite(path, volume[1, :7], append=True)
    with pytest.raises(InputError, match=r"differ in size.*--series"):
        io.read(path)
    np.testing.assert_array_equal(io.read(path, series=2).array, volume[1, :7])


def test_print_resolution_is_no_spacing(tmp_path, volume):
    tifffile.imwrite(path := tmp_path / "a.tif", volume[0], resolution=(118, 118), resolutionunit=3)
    assert io.read(path).spacing is None


def test_npy(tmp_path, volume):
    np.save(path := tmp_path / "a.npy", np.asfortranarray(volume.astype(">f4")))
    np.testing.assert_array_equal(io.read(path).array, volume)
    np.save(path, volume[..., :3])
    assert io.read(path).colour
    np.save(path, np.array([[None]]))
    with pytest.raises(InputError, match="object"):
        io.read(path)


TURNS = [*Rotation.create_group("O").as_matrix(), *Rotation.random(8, 0).as_matrix()]


@pytest.mark.parametrize("mirror", [1, -1])
def test_qforms_agree_with_nibabel(mirror, tmp_path, volume):
    for turn in TURNS:
        affine = nib.affines.from_matvec(turn * [0.8, 0.5, 2 * mirror], [11, -23, 37])
        given = nib.Nifti1Image(volume.T, None)
        given.set_qform(affine, 1)
        nib.save(given, path := tmp_path / "a.nii")
        image = io.read(path)
        np.testing.assert_allclose(image.affine, nib.load(path).affine, atol=1e-6)
        bare = Image(volume, geometry=Geometry(affine, calibrated=True, oriented=True))
        saved = nib.load(io.write_map(tmp_path, "b", volume, bare, kind="scalar"))
        np.testing.assert_allclose(saved.get_qform(), affine, atol=1e-4)
        assert not saved.header.diagnose_binaryblock(saved.header.binaryblock)


@pytest.mark.parametrize("kind", [nib.AnalyzeImage, nib.Spm2AnalyzeImage, nib.Nifti1Pair])
def test_headers_without_orientation_agree_with_nibabel(kind, tmp_path, volume):
    given = kind(volume.T.astype("i2"), None)
    given.header.set_zooms((1, 2, 3))
    if kind is nib.Spm2AnalyzeImage:
        given.header["origin"][:3] = 3, 4, 2
    nib.save(given, path := tmp_path / "a.hdr")
    path.with_suffix(".mat").unlink(missing_ok=True)
    image = io.read(path)
    assert not image.geometry.oriented and image.spacing == (3, 2, 1)
    for file in (path, labels_of(path)):
        np.testing.assert_allclose(nib.load(file).affine, image.affine)


def test_a_grid_too_wide_for_nifti1(tmp_path):
    image = io.from_array(np.ones((2, 2, 40_000), "u1"))
    path = io.write_map(tmp_path, "labels", image.array, image, kind="labels")
    np.testing.assert_array_equal(nib.load(path).dataobj, image.array.T)


def nrrd(path, values, *fields):
    sizes = " ".join(map(str, values.shape[::-1]))
    lines = ["NRRD0004", "type: short", f"dimension: {values.ndim}", f"sizes: {sizes}"]
    lines += ["endian: little", "encoding: raw", *fields, "\n"]
    path.write_bytes("\n".join(lines).encode() + values.astype("<i2").tobytes())
    return path


STEPS = "space directions: (100,0,0) (0,100,0) (0,0,2)"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["spacings: 100 100 2", 'units: "nm" "nm" "microns"'], (2e-3, 1e-4, 1e-4)),
        (["space dimension: 3", STEPS, 'space units: "nm" "nm" "µm"'], (2e-3, 1e-4, 1e-4)),
        (["space dimension: 3", STEPS, 'space units: "pixel" "pixel" "pixel"'], None),
        (["axis mins: 0 0 0", "axis maxs: 8 6 4", "centerings: cell cell node"], (1, 0.5, 0.5)),
    ],
)
def test_nrrd_units(fields, expected, tmp_path, volume):
    path = nrrd(tmp_path / "a.nrrd", volume, *fields)
    for file in (path, labels_of(path)):
        assert io.read(file).spacing == (expected and pytest.approx(expected))


def test_a_nrrd_time_series_from_itk_has_a_position(tmp_path, volume):
    given = sitk.GetImageFromArray(volume)
    sitk.WriteImage(sitk.JoinSeries([given, given]), tmp_path / "a.nrrd")
    sitk.WriteImage(sitk.DICOMOrient(given, "RPI"), tmp_path / "b.nii")
    scan = io.read(tmp_path / "a.nrrd", volume=0)
    np.testing.assert_array_equal(io.align(io.read(tmp_path / "b.nii"), scan, nearest=True), volume)
    with pytest.raises(InputError, match=r"2 volumes.*on its own$"):
        io.read_labels(tmp_path / "a.nrrd")


def test_a_nrrd_header_for_the_end_of_a_gzipped_file(tmp_path, make, volume):
    make("é.nii.gz")
    fields = "type: ushort\ndimension: 3\nsizes: 16 12 5\nendian: little\nencoding: gzip"
    text = f"NRRD0005\n{fields}\nbyteskip: -1\ndata file: é.nii.gz\n"
    (tmp_path / "a.nhdr").write_text(text, "utf-8")
    np.testing.assert_array_equal(io.read(tmp_path / "a.nhdr").array, volume)


@pytest.mark.parametrize(("second", "expected"), [(1, [1, 2, 2, 0]), (7, [1, 7, 7, 0])])
def test_slicer_layers_are_one_label_map(second, expected, tmp_path):
    layers = np.zeros((2, 2, 4, 2))
    layers[..., :2, 0], layers[..., 1:3, 1] = 1, second
    fields = ["kinds: list domain domain domain", "Segment0_Layer:=0", "Segment0_LabelValue:=1"]
    fields += ["Segment1_Layer:=1", f"Segment1_LabelValue:={second}", "Segment1_Name:=a: b"]
    image = io.read_labels(nrrd(tmp_path / "a.seg.nrrd", layers, *fields))
    assert image.array[0, 0].tolist() == expected and "overlap in 4 voxels" in image.notes[0]


def test_damage_to_compressed_metaimage_is_noticed(make):
    path = make("packed.mha")
    path.write_bytes(path.read_bytes().replace(b"16 12 5", b"16 12 6"))
    with pytest.raises(InputError, match="truncated"):
        io.read(path)


def test_analyze_lies_where_spm_put_it(tmp_path, volume, oblique):
    nib.save(nib.Spm2AnalyzeImage(volume.T.astype("i2"), oblique), path := tmp_path / "a.hdr")
    np.testing.assert_allclose(nib.load(labels_of(path)).affine, oblique, atol=1e-5)
    np.savetxt(path.with_suffix(".mat"), oblique)  # as FSL writes one
    image = io.read(path)
    assert not image.geometry.oriented and ".mat" in image.notes[0]


@pytest.mark.parametrize("name", ["a.mgz", "a.mnc", "a.PAR"])
def test_a_volume_is_chosen_in_nibabels_formats(name, tmp_path, volume, oblique, minc, parrec):
    path, both = tmp_path / name, np.stack([volume, volume + 1])
    if name == "a.mgz":
        nib.save(nib.MGHImage(both.T.astype("i2"), oblique), path)
    else:
        minc(path, both, oblique) if name == "a.mnc" else parrec(path, both)
    with pytest.raises(InputError, match="2 volumes"):
        io.read(path)
    data = io.read(path, volume=1).source.files[-1]
    np.testing.assert_array_equal(io.read(data, volume=1).array, volume + 1)


@pytest.mark.parametrize(
    ("calibration", "expected"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, lambda x: x - 32768),
        ({"cf": 1, "c0": 1.0, "c1": 0.0, "c2": 2.0}, lambda x: 1 + 2 * x**2),
    ],
)
def test_imagej_calibration(calibration, expected, tmp_path, volume):
    metadata = calibration | {"axes": "ZYX"}
    tifffile.imwrite(path := tmp_path / "a.tif", volume, imagej=True, metadata=metadata)
    np.testing.assert_array_equal(io.read(path).array, expected(volume.astype(int)))


@pytest.mark.parametrize(
    ("unit", "across"), [("INCH", 50_800), ("CENTIMETER", 20_000), ("MILLIMETER", 2000), (5, 2)]
)
def test_tiff_resolution_in_any_unit(unit, across, tmp_path, volume):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, volume[0], resolution=(across, across / 2), resolutionunit=unit)
    assert io.read(path).spacing == pytest.approx((0.001, 0.0005))
    tifffile.imwrite(path, volume, resolution=(across, across / 2), resolutionunit=unit)
    assert "--spacing" in io.read(path).notes[0] and not io.read(path, spacing=(1, 1, 1)).notes


def test_numbered_slices(make, volume):
    folder = make("slices")
    (folder / "preview.png").write_bytes((folder / "scan2_8.png").read_bytes())
    np.testing.assert_array_equal(io.read(folder).array, volume)
    (folder / "scan2_10.png").unlink()
    with pytest.raises(InputError, match=r"between scan2_9\.png and scan2_11\.png.*--fill-gaps"):
        io.read(folder)
    filled = io.read(folder, fill_gaps=True).array
    np.testing.assert_allclose(filled[2], volume[[1, 3]].mean(0))
    PIL.Image.new("L", (3, 3)).save(folder / "scan2_10.png")
    with pytest.raises(InputError, match="one shape"):
        io.read(folder)
    (folder / "scan2_10.png").rename(folder / "scan3_10.png")
    with pytest.raises(InputError, match="no single number"):
        io.read(folder)
