"""The images of other libraries give what their files give, and maps go back to them."""

import nibabel as nib
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk

from segfcm import InputError, SettingsError, io, segment

LOADERS = {
    "nibabel": nib.load,
    "SimpleITK": sitk.ReadImage,
    "Pillow": PIL.Image.open,
    "pydicom": lambda p: [*map(pydicom.dcmread, p.iterdir())] if p.is_dir() else pydicom.dcmread(p),
}


def assert_same(got, expected):
    np.testing.assert_array_equal(got.array, expected.array)
    np.testing.assert_array_equal(got.valid, expected.valid)
    np.testing.assert_allclose(got.affine, expected.affine, atol=1e-4)
    for name in ("colour", "medical", "acquisition"):
        assert getattr(got, name) == getattr(expected, name)
    assert (got.spacing is None) == (expected.spacing is None)


@pytest.mark.parametrize(
    ("library", "name"),
    [
        *(("nibabel", name) for name in ("a.nii.gz", "a.hdr", "a.mgz", "v1.mnc", "a.PAR")),
        *(("SimpleITK", name) for name in ("a.nii", "a.nrrd", "a.mha", "a.png")),
        *(("pydicom", name) for name in ("series", "enhanced.dcm", "JPEGLSLossless.dcm")),
        *(("Pillow", name) for name in ("a.png", "a.gif", "a.webp")),
    ],
)
def test_an_object_gives_the_image_of_its_file(library, name, make):
    path = make(name)
    image = io.from_object(LOADERS[library](path))
    assert_same(image, io.read(path))
    assert io.identity(image.source) is None


@pytest.mark.parametrize("library", ["pydicom", "SimpleITK"])
def test_a_ct_keeps_its_units_and_padding(library, samples):
    image, expected = (
        io.from_object(LOADERS[library](samples / "head_ct.dcm")),
        io.read(samples / "head_ct.dcm"),
    )
    np.testing.assert_array_equal(image.valid, expected.valid)
    np.testing.assert_array_equal(image.array, expected.array)
    assert image.acquisition == expected.acquisition


def test_the_print_resolution_of_a_simpleitk_picture_is_no_spacing(tmp_path):
    PIL.Image.new("L", (8, 8)).save(tmp_path / "a.jpg", dpi=(300, 300))
    assert io.from_object(sitk.ReadImage(tmp_path / "a.jpg")).spacing is None


def test_a_data_set_without_its_pixels_is_refused(samples):
    with pytest.raises(InputError, match="stop_before_pixels"):
        io.from_object(pydicom.dcmread(samples / "brain.dcm", stop_before_pixels=True))


def test_a_pillow_palette_is_colour_except_in_labels():
    picture = PIL.Image.fromarray(np.uint8([[0, 1, 2]]))
    picture.putpalette([9, 0, 0, 0, 9, 0, 0, 0, 9])
    np.testing.assert_array_equal(io.from_object(picture).array[0], 9 * np.eye(3))
    assert io.labels_from_object(picture).array.tolist() == [[0, 1, 2]]


def test_a_nibabel_affine_that_was_changed_counts(volume, oblique):
    given = nib.Nifti1Image(volume.T, np.eye(4))
    given.affine[:] = oblique
    np.testing.assert_allclose(io.from_object(given).affine, oblique, atol=1e-5)


def test_xarray_dimensions_and_coordinates(volume):
    xarray = pytest.importorskip("xarray")
    values = np.stack([volume, volume + 1])[:, :, None] + np.arange(3)[:, None, None]
    steps = {"z": 2, "y": 0.5, "x": -0.8}
    given = xarray.DataArray(values, dims=("time", "z", "channel", "y", "x"))
    for name, step in steps.items():
        given[name] = (name, step * np.arange(given.sizes[name]), {"units": "micrometer"})
    with pytest.raises(InputError, match="2 volumes"):
        io.from_object(given)
    image = io.from_object(given, volume=1)
    np.testing.assert_array_equal(image.array, np.moveaxis(values[1], 1, -1))
    assert image.spacing == pytest.approx((0.002, 0.0005, 0.0008)) and not image.colour
    assert io.from_object(given.assign_coords(channel=["R", "G", "B"])[0, 0]).colour


@pytest.mark.parametrize("name", ["a.nii", "a.mha", "a.png"])
def test_maps_go_back_to_simpleitk(name, make):
    given = sitk.ReadImage(make(name))
    image = io.from_object(given)
    labels = io.to_simpleitk(image.array > 99, image)
    assert not sitk.GetArrayFromImage(labels - (given > 99)).any()  # ITK refuses unequal grids.
    soft = io.to_simpleitk(np.stack([image.array] * 2), image, kind="memberships")
    assert (soft.GetSize(), soft.GetNumberOfComponentsPerPixel()) == (given.GetSize(), 2)


@pytest.mark.parametrize("shape", [(16, 12, 5), (16, 1, 60)])
def test_maps_go_back_to_nibabel(shape, volume, oblique):
    given = nib.Nifti1Image(volume.T.reshape(shape), oblique)
    image = io.from_object(given)
    labels = io.to_nibabel(image.array, image)
    np.testing.assert_array_equal(labels.dataobj, given.dataobj)
    np.testing.assert_allclose(labels.affine, oblique, atol=1e-5)
    soft = io.to_nibabel(np.stack([0 * image.array, image.array]), image, kind="memberships")
    np.testing.assert_array_equal(soft.dataobj[..., 1], given.dataobj)


def test_segment_takes_objects_and_gives_them_back(make, tmp_path):
    given = sitk.ReadImage(path := make("a.nii"))
    result, expected = (
        segment(image, mask=mask, clusters=2)
        for image, mask in ((given, given > 20), (path, sitk.GetArrayFromImage(given) > 20))
    )
    np.testing.assert_array_equal(result.to_nibabel().dataobj, expected.labels.T)
    assert result.to_simpleitk("memberships").GetOrigin() == pytest.approx(given.GetOrigin())
    result.save(tmp_path / "out")
    with pytest.raises(InputError, match="another input"):
        segment(given + 1, clusters=2).save(tmp_path / "out")


def test_a_series_chosen_by_uid_is_recorded_by_its_id(make):
    folder = make("series")
    (folder / "IM4").unlink()
    result = segment(folder, series="2.25.900002", fill_gaps=True, clusters=2)
    assert (result.settings.series, len(result.labels)) == ("3", 5)


def test_a_choice_with_nothing_to_choose_from_is_refused(make, volume):
    for given, name in ((make("a.nii"), "series"), (volume, "series"), (volume, "volume")):
        with pytest.raises(SettingsError, match=f"{name} has no effect"):
            segment(given, clusters=2, **{name: 2})
