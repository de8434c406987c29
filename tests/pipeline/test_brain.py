"""The brain presets, further channels and prior knowledge."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from phantoms import SAMPLES, blobs, dice

import segfcm
from segfcm import InputError, SettingsError, metrics, preprocess


def gain(shape):
    places = np.indices(shape) / np.reshape(shape, (-1,) + (1,) * len(shape)) - 0.5
    return 1 + 0.4 * places[-1] - 0.5 * places[-2] ** 2


@pytest.fixture(scope="module")
def bleed():
    """The sample CT with a 2 cm haematoma of 65 HU drawn into it."""
    image = segfcm.read(SAMPLES / "head_ct.dcm")
    y, x = np.indices(image.shape)
    lesion = np.hypot(y - 365, x - 210) < 23
    array = np.where(lesion, image.array - image.array[lesion].mean() + 65, image.array)
    return replace(image, array=array), lesion


def test_the_t1_header_selects_three_named_tissues():
    result = segfcm.segment(SAMPLES / "brain.dcm")
    assert result.settings.preset == "brain-mr"
    assert result.tissues == ("CSF", "grey matter", "white matter")
    assert [150 < sum(each.size for each in result.clusters) / 100 < 210, result.contrast] == [
        True,
        "T1",
    ]


def test_the_ct_header_selects_tissues_that_calcification_does_not_move():
    result = segfcm.segment(SAMPLES / "head_ct.dcm")
    assert result.tissues == ("CSF", "white matter", "grey matter")
    assert 20 < result.centers[1, 0] < result.centers[2, 0] < 45


def test_tissues_are_named_only_where_the_contrast_is_established():
    settings = {"preset": "brain-mr", "mask": "none"}
    assert segfcm.segment(blobs()[0], **settings).tissues is None
    assert segfcm.segment(blobs()[0], contrast="T2", **settings).tissues[0] == "white matter"
    assert segfcm.segment(blobs()[0], contrast="T2", clusters=4, **settings).tissues is None


def test_sizes_are_in_millilitres():
    image, truth = blobs((20, 30, 40))
    result = segfcm.segment(image, clusters=3, spacing=(2, 1, 0.5))
    assert [(each.size, each.size_unit) for each in result.clusters] == [
        (pytest.approx((truth == k).sum() / 1000), "mL") for k in (1, 2, 3)
    ]


@pytest.mark.parametrize("shape", [(150, 150), (50, 60, 70)])
@pytest.mark.parametrize("levels", [(40, 100, 135), (200, 90, 65)], ids=["T1", "T2"])
def test_the_bias_field_is_recovered(shape, levels):
    image, field = blobs(shape, levels, noise=3)[0], gain(shape)
    corrected, found = preprocess.correct_bias_field(image * field)
    assert np.std(found / field) < 0.015
    np.testing.assert_allclose(corrected * found, image * field, rtol=1e-5)


def test_what_one_tissue_shows_alone_is_no_bias_field():
    image, truth = blobs((50, 60, 70), (40, 100, 135), noise=3)
    image *= np.where(truth == 3, 1 + (gain(truth.shape) - 1) / 4, 1)
    assert preprocess.correct_bias_field(image)[1].std() < 0.008


def test_the_field_and_the_corrected_image_come_on_request():
    image = blobs()[0] * gain((96, 96))
    settings = {"preset": "brain-mr", "mask": "none", "maps": ["bias-field", "corrected"]}
    maps = segfcm.segment(image, **settings).maps
    np.testing.assert_allclose(maps["corrected"] * maps["bias_field"], image, rtol=1e-4)
    assert np.std(maps["bias_field"] / gain((96, 96))) < 0.03


def test_a_second_contrast_on_another_grid_separates_what_the_first_cannot(tmp_path):
    first, truth = blobs((30, 40, 50), (40, 100, 100))
    second = blobs((30, 40, 50), (900, 900, 300), noise=40, seed=1)[0]
    flipped = nib.affines.from_matvec(np.diag([-1.0, 1, 1]), [49, 0, 0])
    nib.save(nib.Nifti1Image(first.T, np.eye(4)), tmp_path / "a.nii")
    nib.save(nib.Nifti1Image(second.T[::-1], flipped), tmp_path / "b.nii")
    result = segfcm.segment(tmp_path / "a.nii", channel=tmp_path / "b.nii", clusters=3, mask="none")
    assert metrics.score(result.labels, truth).mean_dice > 0.99
    assert result.centers[0] == pytest.approx([40, 900], rel=0.02)


@pytest.mark.parametrize("way", ["cluster", "range", "seeds"])
def test_a_bleed_can_be_separated(bleed, way):
    image, lesion = bleed
    seeds = np.zeros(image.shape, np.uint8)
    seeds[364:367, 209:212] = 4
    extra = {"cluster": {}, "range": {"ranges": {4: (52, 90)}}, "seeds": {"seeds": seeds}}[way]
    result = segfcm.segment(image, clusters=4, **extra)
    assert result.tissues == ("CSF", "white matter", "grey matter", "hyperdense")
    assert dice((result.labels == 4)[330:400, 175:245], lesion[330:400, 175:245]) > 0.9
    assert (result.labels == 4).sum() < 3 * lesion.sum()


def test_centres_start_or_stay_where_they_are_given():
    image = blobs()[0]
    assert segfcm.segment(image, centers=[30, 90, 170]).centers.ravel() == pytest.approx(
        [40, 100, 160], abs=1
    )
    held = segfcm.segment(image, centers=[30, 90, 170], fix_centers=True)
    assert held.centers.ravel() == pytest.approx([30, 90, 170])
    assert segfcm.segment(image, clusters=3, anchors={1: 30}).model.input_centers[
        0, 0
    ] == pytest.approx(30)


def test_a_range_holds_through_the_mrf():
    image = blobs()[0]
    settings = {"denoise": "none", "mrf": True, "mrf_strength": 4}
    result = segfcm.segment(image, clusters=3, ranges={3: (160, 250)}, **settings)
    assert image[result.labels == 3].min() > 159.99


def test_priors_decide_where_intensity_cannot():
    image, truth = blobs(levels=(40, 100, 104))
    priors = np.stack([np.where(truth == k, 0.98, 0.01) for k in (1, 2, 3)])
    assert (segfcm.segment(image, priors=priors).labels == truth).mean() > 0.98


def test_seeds_keep_their_voxels_and_their_number():
    image, truth = blobs()
    seeds = np.zeros_like(truth)
    seeds[tuple(np.argwhere(truth == 3)[::200].T)] = 1
    result = segfcm.segment(image, clusters=3, seeds=seeds)
    np.testing.assert_array_equal(result.labels, np.take([0, 2, 3, 1], truth))
    assert (result.memberships[0, seeds == 1] == 1).all()


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"clusters": 2, "centers": [1, 2, 3]}, SettingsError, "3 clusters, not 2"),
        ({"clusters": 3, "ranges": "4=1:2"}, SettingsError, "4 clusters, not 3"),
        ({"fix_centers": True}, SettingsError, "needs centers"),
        ({"clusters": 3, "ranges": "3=900:999"}, InputError, "leaves it no voxel"),
        ({"seeds": np.zeros((96, 96), int)}, InputError, "no seed"),
        ({"maps": "bias-field"}, SettingsError, "no bias field"),
        ({"channel_weights": [1, 2]}, SettingsError, "no effect on one channel"),
    ],
)
def test_knowledge_that_does_not_fit_is_refused(settings, error, cause):
    with pytest.raises(error, match=cause):
        segfcm.segment(blobs()[0], **settings)


@pytest.mark.parametrize("levels", [(40, 100, 135), (190, 100, 70)], ids=["T1", "T2"])
def test_scarce_csf_keeps_its_cluster(levels):
    y, x = np.indices((200, 200))
    white = np.clip(np.sin(x / 4) + np.sin(y / 5) + 0.5, 0, 1)
    image = levels[1] + white * (levels[2] - levels[1])
    csf = np.hypot(y - 90, x - 90) < 6
    image = np.where(csf, levels[0], image) + np.random.default_rng(0).normal(0, 5, image.shape)
    result = segfcm.segment(image, preset="brain-mr", mask="none")
    assert dice(result.labels == (1 if levels[0] < 100 else 3), csf) > 0.95
