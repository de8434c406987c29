import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from skimage import data

from segfcm import InputError, SettingsError, segment

TEXTURES = [
    (t - t.mean()) / t.std() * 25 + 128 for t in (data.brick(), data.grass(), data.gravel())
]
Y, X = np.mgrid[:256, :320]
LAYOUT = np.where(np.hypot(Y - 120, X - 150) < 85, 0, 1 + (X + Y / 3 > 200))


def mosaic(layout=LAYOUT, corner=0):
    window = tuple(slice(corner, corner + length) for length in layout.shape)
    return np.choose(layout, [texture[window] for texture in TEXTURES])


def textures(image, **settings):
    return segment(image, **{"preset": "texture", "clusters": 3} | settings)


def accuracy(labels, truth):
    joint = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(joint, (labels, truth), 1)
    return joint[1:][linear_sum_assignment(-joint[1:])].sum() / np.count_nonzero(labels)


@pytest.mark.parametrize("features", [None, "glcm", "wavelet"])
def test_textures_of_equal_brightness_and_contrast_are_told_apart(features):
    result = textures(mosaic(), features=features)
    assert accuracy(result.labels, LAYOUT) > 0.94
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(result.memberships.argmax(axis=0) + 1, result.labels)
    assert 0.02 < (result.memberships.max(axis=0) < 0.9).mean() < 0.2


def test_redrawing_the_borders_helps_and_can_be_switched_off():
    plain = textures(mosaic(), mrf=False).labels
    assert accuracy(textures(mosaic()).labels, LAYOUT) > accuracy(plain, LAYOUT)
    np.testing.assert_array_equal(textures(mosaic(), mrf_strength=0).labels, plain)


@pytest.mark.parametrize("count", [2, 3])
def test_auto_finds_the_count(count):
    result = textures(mosaic(LAYOUT.clip(0, count - 1)), clusters="auto", max_clusters=5)
    assert len(result.centers) == count
    assert list(result.record.count_scores) == [2, 3, 4, 5]


def test_a_saved_model_names_the_same_textures_in_another_image(tmp_path):
    first = textures(mosaic())
    label_of = np.array([np.median(first.labels[k == LAYOUT]) for k in range(3)])
    model = first.save_model(tmp_path / "model.json")
    for layout in (((LAYOUT + 1) % 3).T, LAYOUT.clip(1)):
        labels = textures(mosaic(layout, corner=180), model=model).labels
        assert (labels == label_of[layout]).mean() > 0.92


def test_what_lies_outside_the_mask_changes_nothing():
    mask = (np.hypot(Y - 128, X - 160) < 150) & (np.random.default_rng(0).random(Y.shape) > 0.02)
    results = [textures(np.where(mask, mosaic(), fill), mask=mask) for fill in (0, 1e4)]
    np.testing.assert_array_equal(results[0].memberships, results[1].memberships)
    np.testing.assert_allclose(results[0].memberships.sum(axis=0), mask, atol=1e-5)
    assert accuracy(results[0].labels, LAYOUT) > 0.94


def test_colour_separates_regions_of_one_texture():
    tints = np.array([[1.2, 0.9, 1], [0.8, 1.1, 1]])[LAYOUT.clip(0, 1)]
    image = (TEXTURES[1][:256, :320, None] * tints).clip(0, 255).astype(np.uint8)
    labels = textures(image, clusters=2, channel_axis=-1).labels
    assert accuracy(labels, LAYOUT.clip(0, 1)) > 0.97


@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1)])
def test_a_volume_is_segmented(spacing):
    z, y, x = np.mgrid[: 48 : spacing[0], :64, :64]
    truth = (np.sqrt((z - 24) ** 2 + (y - 32) ** 2 + (x - 32) ** 2) < 24).astype(int)
    rng = np.random.default_rng(0)
    grains = [ndimage.gaussian_filter(rng.normal(size=z.shape), s) for s in (0.6, (0, 0.4, 1.5))]
    volume = np.choose(truth, [grain / grain.std() for grain in grains])
    assert accuracy(textures(volume, clusters=2, spacing=spacing).labels, truth) > 0.93


def test_texture_scale_undoes_a_magnification():
    big = np.kron(mosaic(), np.ones((3, 3)))
    labels = textures(big, texture_scale=3).labels
    assert accuracy(labels[1::3, 1::3], LAYOUT) > 0.94


def test_seeds_keep_their_number():
    seeds = np.zeros_like(LAYOUT)
    seeds[100:140, 130:170], seeds[20:230, 20], seeds[20:230, 300] = 1, 2, 3
    seeds[200, 290] = 2
    result = textures(mosaic() + 5 * (2 - LAYOUT), seeds=seeds, clusters="auto")
    np.testing.assert_array_equal(result.labels[seeds > 0], seeds[seeds > 0])
    assert accuracy(result.labels, LAYOUT) > 0.93


def test_a_prior_of_zero_bars_a_cluster():
    left = X < 160
    priors = [left * 1.0, 1.0 - left]
    labels = textures(mosaic(), priors=priors, clusters=2, texture_refinement=True).labels
    assert accuracy(labels, left.astype(int)) == 1


@pytest.mark.parametrize("given", [{"centers": "1,2,3"}, {"ranges": "1=0:9"}, {"anchors": "1=9"}])
def test_intensities_are_refused_by_name(given):
    with pytest.raises(SettingsError, match=next(iter(given))):
        textures(mosaic(), texture_refinement=True, **given)


@pytest.mark.parametrize("shape", [(1, 50), (3, 3), (2, 5, 6), (40, 33)])
def test_tiny_images_are_segmented(shape):
    result = textures(np.random.default_rng(0).random(shape), clusters=2)
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)


def test_a_blank_image_is_refused():
    with pytest.raises(InputError, match="constant"):
        textures(np.full((64, 64), 7.0))
