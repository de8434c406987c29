"""Placing the atlas, and the mask that follows."""

from dataclasses import replace

import numpy as np
import pytest
from heads import FLUID, GREY, LEVELS, SHAPE, STEP, WHITE, head, image_of
from phantoms import dice
from scipy import ndimage

from segfcm import InputError
from segfcm.anatomy import intracranial_mask, mixture, place_atlas, recognise_head
from segfcm.anatomy.atlas import ATLAS_FILE, GRIDS, atlas_volume
from segfcm.anatomy.warp import Warp, index_map, probabilities
from segfcm.image import Image
from segfcm.parallel import limit_threads
from segfcm.preprocess import brain_mask_ct, brain_mask_mr


def mask_of(image):
    return intracranial_mask(image, place_atlas(image))


@pytest.fixture(scope="module")
def t1_mask():
    return mask_of(head().image)


def test_the_atlas_is_small_and_its_probabilities_add_up():
    assert ATLAS_FILE.stat().st_size < 5e6
    for name in GRIDS.keys() - {"regions"}:
        assert np.abs(atlas_volume(name).layers.sum(axis=-1, dtype=int) - 255).max() <= 5


def test_the_kernels_interpolate_as_scipy_does():
    rng, volume = np.random.default_rng(0), atlas_volume("head_blurred")
    shifts = rng.normal(0, 3, (4, 5, 6, 3)).astype(np.float32)
    warp = Warp(index_map(15, -70), np.moveaxis(shifts, -1, 0).copy(), index_map(0.4))
    mask = rng.random((10, 11, 12)) < 0.5
    index = np.argwhere(mask).T

    def read(layers, places):
        planes = np.moveaxis(np.float32(layers), -1, 0)
        return np.array(
            [ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in planes]
        )

    places = 15 * index - 70 + read(shifts, 0.4 * index)
    np.testing.assert_allclose(warp.places(mask), places, atol=0.02)
    expected = read(volume.layers, (places - volume.origin[:, None]) / volume.step).T / 255
    np.testing.assert_allclose(warp.priors(volume, mask), expected, atol=2e-3)


def test_the_score_is_the_likelihood_with_its_slope_and_posterior():
    rng, volume = np.random.default_rng(0), atlas_volume("head_blurred")
    places = (rng.integers(12, 40, (3, 200)) + rng.uniform(0.1, 0.8, (3, 200))).astype(np.float32)
    bins = rng.integers(0, mixture.BINS, 200).astype(np.uint8)
    histograms = rng.uniform(0.1, 1, (mixture.BINS, 8)).astype(np.float32)
    poses = np.array([places[::-1], places]), bins, np.array([histograms[::-1], histograms])
    (_, scores), (_, counts) = mixture.score(volume, *poses)
    joint = probabilities(volume, places) * histograms[bins]
    likelihood = joint.sum(axis=1)
    np.testing.assert_allclose(scores[3], likelihood, rtol=1e-4)
    np.testing.assert_allclose(
        counts[7], (joint / likelihood[:, None])[bins == 7].sum(0), atol=1e-4
    )
    chances, sums = mixture.posteriors(probabilities(volume, places), bins, histograms)
    np.testing.assert_allclose(chances, joint.T / likelihood, atol=1e-5)
    np.testing.assert_allclose(sums, counts, atol=1e-4)
    for axis, step in enumerate(np.float32(0.1 * np.eye(3))):
        moved = (probabilities(volume, places + step[:, None]) * histograms[bins]).sum(axis=1)
        np.testing.assert_allclose(scores[axis], (moved / likelihood - 1) / 0.1, atol=1e-3)


@pytest.mark.parametrize("contrast", LEVELS)
def test_any_contrast_is_recognised_and_registered(contrast):
    truth = head(contrast, field=0.25)
    found = recognise_head(truth.image)
    assert found.modality == ("CT" if contrast == "CT" else "MR")
    error = found.placement.warp.places(truth.cavity) - truth.places[:, truth.cavity]
    assert np.linalg.norm(error, axis=0).mean() < 2
    assert dice(intracranial_mask(truth.image, found.placement), truth.cavity) > 0.965


def test_storage_and_threads_change_nothing(t1_mask):
    array = np.pad(head().image.array, 9, constant_values=head().image.array.min())
    turned = np.eye(4)[:, [2, 0, 1, 3]] * [STEP + 1e-4, -STEP, STEP, 1]
    with limit_threads(1):
        mask = mask_of(image_of(array[..., ::-1].transpose(1, 2, 0), turned))
    assert dice(mask.transpose(2, 0, 1)[9:-9, 9:-9, -10:8:-1], t1_mask) > 0.998


@pytest.mark.parametrize("spacing", [(STEP,) * 3, None])
def test_a_bare_array_may_lie_any_way(t1_mask, spacing):
    mask = brain_mask_mr(head().image.array[::-1].transpose(2, 0, 1), spacing=spacing)
    assert dice(mask.transpose(1, 2, 0)[::-1], t1_mask) > 0.98


def test_thick_slices_in_a_cut_field_of_view():
    truth, kept = head(), np.s_[28:64:3]
    mask = brain_mask_mr(truth.image.array[kept], spacing=(3 * STEP, STEP, STEP))
    assert dice(mask, truth.cavity[kept]) > 0.96


def test_the_noise_of_a_ratio_image_is_no_tissue():
    truth = head()
    noise = np.random.default_rng(0).uniform(0, 130, SHAPE)
    array = np.where(truth.image.array < 13, noise, truth.image.array)
    assert dice(mask_of(image_of(array)), truth.cavity) > 0.95


def test_an_old_infarct_at_the_skull_is_inside():
    truth = head()
    away = np.linalg.norm(truth.places - np.reshape([20, -20, 62], (3, 1, 1, 1)), axis=0)
    infarct = truth.cavity & (away < 35)
    array = np.where(infarct, np.random.default_rng(0).normal(22, 2, SHAPE), truth.image.array)
    assert mask_of(image_of(array))[infarct].mean() > 0.9


@pytest.mark.parametrize(("contrast", "mean"), [("T1", 0), ("T1", 70), ("CT", 0)])
def test_a_stripped_scan_comes_through_whole(contrast, mean):
    truth, find = head(contrast), brain_mask_ct if contrast == "CT" else brain_mask_mr
    stripped = (truth.image.array - mean) * truth.cavity
    assert np.array_equal(find(stripped, spacing=(STEP,) * 3), truth.cavity)


def test_nan_and_padding_are_left_out(t1_mask):
    array, valid = head().image.array.copy(), np.ones(SHAPE, bool)
    array[40, 40, 40], array[:, :2], valid[:, :2] = np.nan, 5000, False
    mask = brain_mask_mr(array, spacing=(STEP,) * 3, valid=valid)
    assert not mask[40, 40, 40]
    assert dice(mask, t1_mask) > 0.99


def blobs_in_a_head():
    waves = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 2.5)
    return np.abs(100 + 1000 * waves) * (head().image.array > 12)


def limb():
    _, y, x = np.indices(SHAPE)
    ring = np.digitize(np.hypot(y - 45, x - 37), [5, 8, 24, 28])
    return np.take([150, 10, 60, 160, 0], ring) + np.random.default_rng(0).random(SHAPE)


def fruit():
    z, y, x = np.indices(SHAPE)
    away = np.sqrt(((z - 40) / 27) ** 2 + ((y - 46) / 37) ** 2 + ((x - 37) / 30) ** 2)
    flesh = 80 + 300 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 3)
    return np.select([away < 0.2, away < 0.85, away < 0.92, away < 1], [20, flesh, 10, 140])


@pytest.mark.parametrize("make", [blobs_in_a_head, limb, fruit, lambda: np.zeros(SHAPE)])
def test_other_things_are_no_heads(make):
    assert recognise_head(image_of(make())).modality is None


def test_a_slice_or_a_thin_stack_is_not_tried():
    for image in (Image(head().image.array[40]), image_of(head().image.array[35:50])):
        assert "deep" in recognise_head(image).reason


def test_wrong_units_are_refused_by_name():
    with pytest.raises(InputError, match=r"voxel size.*0\.2 mm"):
        place_atlas(image_of(head().image.array, np.diag([STEP / 1000] * 3 + [1])))
    ct = head("CT").image
    with pytest.raises(InputError, match="not Hounsfield"):
        mask_of(replace(ct, array=ct.array + 1024))


def test_tissue_priors_add_up_and_follow_the_head():
    truth = head()
    priors = place_atlas(truth.image).tissue_priors(truth.cavity)
    np.testing.assert_allclose(priors.sum(axis=0), truth.cavity, atol=0.02)
    for tissue in (FLUID, GREY, WHITE):
        assert priors[tissue][truth.classes == tissue].mean() > 0.6
