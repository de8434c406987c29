"""Inputs on which other tools go wrong, under the default settings."""

import nibabel as nib
import numpy as np
import pytest
from phantoms import SAMPLES, blobs
from PIL import Image
from scipy import ndimage

import segfcm
from segfcm import InputError, SettingsError


def nifti(path, array, affine=None):
    nib.save(nib.Nifti1Image(array.T, np.eye(4) if affine is None else affine), path)
    return path


@pytest.mark.parametrize("preset", ["scan", "brain-mr"])
def test_the_thread_count_changes_nothing(preset):
    image = blobs((70, 90, 100), noise=20)[0]
    settings = {"clusters": 3, "mrf": True, "mask": "none", "preset": preset}
    one, three = (segfcm.segment(image, threads=threads, **settings) for threads in (1, 3))
    np.testing.assert_array_equal(one.memberships, three.memberships)


@pytest.mark.parametrize(("gain", "offset"), [(1e-12, 0), (1e20, 0), (1, 1e9), (3, -2000)])
def test_scale_and_offset_change_nothing(gain, offset):
    image = blobs(noise=15)[0]
    plain, moved = (segfcm.segment(each, clusters=3) for each in (image, image * gain + offset))
    np.testing.assert_allclose(moved.memberships, plain.memberships, atol=1e-3)
    np.testing.assert_allclose((moved.centers - offset) / gain, plain.centers, rtol=1e-3)


@pytest.mark.parametrize("preset", ["scan", "brain-mr"])
def test_the_input_is_left_untouched(preset):
    image = blobs()[0].astype("f4") / 200
    image.flags.writeable = False
    assert segfcm.segment(image, clusters=3, preset=preset, mask="none").labels.all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_missing_voxel_is_outside_and_counted(value):
    image, truth = blobs()
    image[40, 40], truth[40, 40] = value, 0
    result = segfcm.segment(image, clusters=3)
    np.testing.assert_array_equal(result.labels, truth)
    assert not result.memberships[:, 40, 40].any()
    assert any(warning.startswith("1 voxel is NaN") for warning in result.warnings)


@pytest.mark.parametrize("shape", [(28, 28), (96, 96), (30, 40, 50)])
@pytest.mark.parametrize("gain", [100, -100, 1e30])
def test_one_far_voxel_changes_nothing_elsewhere(shape, gain):
    image, at = blobs(shape, noise=3)[0], (5,) * len(shape)
    before = segfcm.segment(image, clusters=3).labels
    image[at] *= gain
    after = segfcm.segment(image, clusters=3).labels
    after[at] = before[at]
    np.testing.assert_array_equal(after, before)


def test_small_bright_cells_are_no_outliers():
    image, cells = np.random.default_rng(0).normal(100, 2, (400, 400)), np.zeros((400, 400), bool)
    cells[50:56, 60:66] = cells[300:305, 200:206] = True
    image[cells] = 4000
    np.testing.assert_array_equal(segfcm.segment(image, clusters=2).labels == 2, cells)


@pytest.mark.parametrize("side", [3, 40, 900])
def test_a_clean_drawing_keeps_its_lines_and_dots(side):
    truth = np.ones((side, side), np.uint8)
    truth[:, 1], truth[2, 2] = 2, 3
    np.testing.assert_array_equal(segfcm.segment(truth * 50, clusters=3, mrf=True).labels, truth)


@pytest.mark.parametrize(
    ("image", "settings", "cause"),
    [
        (np.full((9, 9), 7), {}, "constant"),
        (np.zeros((9, 9, 9)), {"clusters": 2}, "constant"),
        (np.eye(9), {"clusters": 3}, "only 2 distinct"),
        (np.eye(30), {"clusters": 3, "method": "fcm-s"}, "only 2 distinct"),
        (np.eye(30), {"clusters": 3, "illumination": "homomorphic"}, "only 2 distinct"),
        (np.full((30, 30), 7), {"preset": "texture"}, "constant"),
        (np.eye(9), {"mask": np.zeros((9, 9), bool)}, "mask is empty"),
        (np.eye(9), {"mask": np.ones((8, 9), bool)}, r"shape \(8, 9\)"),
        (np.full((9, 9), np.nan), {}, "every voxel is NaN"),
        (np.ones((9, 9, 3)), {}, "channel_axis"),
    ],
)
def test_a_refusal_names_its_cause(image, settings, cause):
    with pytest.raises(InputError, match=cause):
        segfcm.segment(image, **settings)


@pytest.mark.parametrize("m", [1, 0.5, -2, 11, float("nan")])
def test_m_out_of_range_is_refused_with_the_range(m):
    with pytest.raises(SettingsError, match="above 1"):
        segfcm.segment(np.eye(9), m=m)


@pytest.mark.parametrize("as_file", [False, True])
def test_a_zero_background_is_label_0(tmp_path, as_file):
    image, truth = (np.pad(each, 10) for each in blobs((32, 32, 32)))
    given = nifti(tmp_path / "a.nii", image) if as_file else image
    np.testing.assert_array_equal(segfcm.segment(given, clusters=3).labels, truth)


def test_the_surround_of_a_binary_volume_is_a_cluster(tmp_path):
    ball = np.pad(np.ones((5, 5, 5), np.uint8), 4)
    np.testing.assert_array_equal(segfcm.segment(nifti(tmp_path / "a.nii", ball)).labels, ball + 1)


def test_transparent_pixels_are_label_0(tmp_path):
    image, truth = blobs()
    truth[:30] = 0
    Image.fromarray(np.dstack([image, 255 * (truth > 0)]).astype("u1")).save(tmp_path / "a.png")
    np.testing.assert_array_equal(segfcm.segment(tmp_path / "a.png", clusters=3).labels, truth)


def test_a_mask_on_another_grid_is_placed_by_world_position(tmp_path):
    path = nifti(tmp_path / "a.nii", blobs((20, 20, 20))[0])
    coarse = np.zeros((10, 10, 10), np.uint8)
    coarse[2:6, 3:9, 1:5] = 1
    affine = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [18.5, 0.5, 0.5])
    result = segfcm.segment(path, clusters=2, mask=nifti(tmp_path / "m.nii", coarse, affine))
    np.testing.assert_array_equal(result.labels > 0, np.kron(coarse[..., ::-1], np.ones((2, 2, 2))))
    affine[:3, 3] += 500
    with pytest.raises(InputError, match="overlap"):
        segfcm.segment(path, mask=nifti(tmp_path / "far.nii", coarse, affine))


@pytest.mark.parametrize("top", [1.0, 255])
def test_a_probability_mask_is_cut_at_half_and_says_so(top):
    ramp = np.tile(np.linspace(0, top, 96), (96, 1)).astype(type(top))
    result = segfcm.segment(blobs()[0], clusters=3, mask=ramp)
    np.testing.assert_array_equal(result.labels > 0, ramp > top / 2)
    assert f"above {top / 2:g}" in result.warnings[0]


def test_every_region_of_an_atlas_is_inside_the_mask():
    atlas = np.kron(np.arange(64).reshape(8, 8), np.ones((12, 12), int))
    np.testing.assert_array_equal(segfcm.segment(blobs()[0], mask=atlas).labels > 0, atlas > 0)


def test_a_stack_is_one_fit():
    image, truth = blobs((6, 60, 60))
    image[0], truth[0] = 160 + image[0] % 1, 3
    np.testing.assert_array_equal(segfcm.segment(image, clusters=3).labels, truth)


def test_the_sample_phantom_needs_no_settings():
    result = segfcm.segment(SAMPLES / "phantom.nii.gz")
    assert (
        len(result.centers)
        == 3
        == min(result.record.count_scores, key=result.record.count_scores.get)
    )
    assert (result.labels == segfcm.read(SAMPLES / "phantom_truth.nii.gz").array).mean() > 0.98


@pytest.mark.parametrize("levels", [2, 3, 5])
def test_blurred_borders_add_no_cluster(levels):
    ring = np.abs(np.indices((120, 120)) - 59.5).max(axis=0) * levels // 60
    image = ndimage.gaussian_filter(50 + 40 * ring, 1) + np.random.default_rng(0).normal(
        0, 1, ring.shape
    )
    assert len(segfcm.segment(image).centers) == levels


def test_a_given_spacing_means_the_same_for_an_image_and_its_path():
    path = SAMPLES / "phantom.nii.gz"
    by_path, by_image = (
        segfcm.segment(given, clusters=3, spacing=(1, 1, 1)) for given in (path, segfcm.read(path))
    )
    assert by_image.image.spacing == (1, 1, 1)
    assert (by_image.clusters, by_image.warnings) == (by_path.clusters, by_path.warnings)
    with pytest.raises(InputError, match="is 3-D"):
        segfcm.segment(segfcm.read(path), spacing=(1, 1))
