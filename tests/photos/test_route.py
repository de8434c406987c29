import numpy as np
import pytest
from skimage.draw import disk

import segfcm


def segment(image, **settings):
    axis = -1 if image.ndim == 3 else None
    return segfcm.segment(image, channel_axis=axis, **{"preset": "photo"} | settings)


@pytest.mark.parametrize("method", ["spatial", "fcm"])
def test_auto_finds_the_things_and_reports_its_scores(scene, method):
    image, truth = scene()
    result = segment(image, method=method)
    scores = result.record.count_scores
    assert list(scores) == [2, 3, 4, 5, 6, 7, 8]
    assert min(scores, key=scores.get) == 3
    assert (result.labels == truth).mean() > 0.995
    assert (result.labels == result.memberships.argmax(axis=0) + 1).all()
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)


def test_a_large_image_keeps_its_edges_on_any_thread_count(scene):
    image, truth = scene(1001, 1303)
    mask = np.indices(truth.shape).sum(axis=0) > 300
    one, two = (segment(image, clusters=3, mask=mask, threads=threads) for threads in (1, 2))
    assert (one.labels != truth * mask).sum() < 100
    assert np.array_equal(one.memberships, two.memberships)
    np.testing.assert_allclose(one.memberships.sum(axis=0), mask, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image / 255,
        lambda image: image.mean(axis=2),
        lambda image: image[..., 1:],
        lambda image: np.dstack([image, image[..., :2]])[..., ::-1],
    ],
    ids=["16 bits", "float", "grey", "2 channels", "5 channels"],
)
def test_other_kinds_of_image(scene, change):
    image, truth = scene()
    assert (segment(change(image), clusters=3).labels == truth).mean() > 0.99


@pytest.mark.parametrize(
    "settings",
    [
        {"features": "hsv"},
        {"features": "rgb,position,glcm", "feature_weights": "position=0.2,glcm=0.2"},
        {"features": "lab,wavelet", "whiten": True, "components": 3},
        {"method": "fcm"},
        {"metric": "mahalanobis"},
        {"metric": "cosine"},
        {"robust": True, "init": "density"},
        {"superpixels": 100, "mrf": False},
    ],
    ids=str,
)
def test_settings_combine(scene, settings):
    image, truth = scene()
    result = segment(image, clusters=3, **settings)
    assert (result.labels == truth).mean() > 0.97
    assert not np.allclose(result.memberships, segment(image, clusters=3).memberships, atol=1e-6)


def test_weights_decide(scene):
    image, truth = scene()
    labels = segment(image, clusters=3, method="fcm", feature_weights="position=20").labels
    assert (labels == truth).mean() < 0.8


def test_smoothing_and_the_mrf_each_remove_errors(scene):
    image, truth = scene(60, 70, noise=50)

    def errors(**settings):
        return (segment(image, clusters=3, **settings).labels != truth).mean()

    plain = errors(method="fcm", mrf=False)
    assert errors(mrf=False) < plain / 2
    assert errors(method="fcm", mrf_strength=4) < plain / 2
    assert errors(method="fcm", mrf_strength=0) == errors(spatial_strength=0, mrf=False) == plain


def test_small_things_on_an_even_ground_survive():
    rng, truth = np.random.default_rng(0), np.full((300, 400), 3)
    for n, (y, x) in enumerate(np.ndindex(5, 7)):
        truth[disk((40 + 55 * y, 35 + 55 * x), rng.uniform(5, 13))] = 1 + n % 2
    colours = np.array([[50, 60, 150], [220, 90, 80], [220, 215, 200]])
    image = (colours[truth - 1] + rng.normal(0, 8, (300, 400, 3))).clip(0, 255)
    labels = segment(image, clusters=3).labels
    assert all((labels[truth == k] == k).mean() > 0.9 for k in (1, 2, 3))


@pytest.mark.parametrize("clusters", ["auto", 3])
def test_a_drawing_keeps_its_thin_lines(clusters):
    truth = np.full((200, 300), 3)
    truth[:, 150:], truth[40], truth[np.arange(200), np.arange(200)] = 2, 1, 1
    image = np.array([[0, 0, 0], [250, 120, 0], [255, 255, 255]], np.uint8)[truth - 1]
    assert (segment(image, clusters=clusters).labels == truth).all()


@pytest.mark.parametrize("shape", [(1, 2), (3, 3), (1, 9000), (9000, 2), (3, 200_000)])
def test_tiny_images_and_strips(shape):
    truth = 1 + (np.indices(shape)[np.argmax(shape)] >= max(shape) // 2)
    image = 90 * truth[..., None] + np.random.default_rng(0).integers(0, 9, (*shape, 3))
    assert (segment(image, clusters=2).labels == truth).mean() > 0.999


@pytest.mark.parametrize("clusters", [2, 7, 40])
def test_every_cluster_holds_pixels(scene, clusters):
    assert len(np.unique(segment(scene()[0], clusters=clusters).labels)) == clusters


def test_what_lies_outside_the_mask_changes_nothing(scene):
    image, truth = scene()
    mask = (truth > 1) | (np.indices(truth.shape)[0] < 20)
    result = segment(image, clusters=3, mask=mask)
    assert (result.labels == truth * mask).mean() > 0.995
    hidden = segment(np.where(mask[..., None], image, np.nan), clusters=3)
    np.testing.assert_allclose(hidden.memberships, result.memberships, atol=1e-4)


def test_seeds_claim_their_regions(scene):
    image, truth = scene()
    seeds = np.zeros(truth.shape, int)
    seeds[5, 5:30], seeds[50:60, 48], seeds[100, 145:155] = 1, 2, 2
    labels = segment(image, seeds=seeds).labels
    assert (labels == truth.clip(1, 2)).mean() > 0.99
    assert (labels[seeds > 0] == seeds[seeds > 0]).all()


def test_a_seed_past_the_count_takes_the_last_label(scene):
    image, truth = scene()
    seeds = np.zeros(truth.shape, np.uint8)
    seeds[50:60, 48] = 255
    result = segment(image, seeds=seeds)
    assert (result.labels == np.take([0, 1, 3, 2], truth)).mean() > 0.99
    assert "drawn as 255 have label 3" in result.warnings[0]


def test_a_saved_model_means_the_same_on_another_photograph(scene, tmp_path):
    image, _ = scene()
    first = segment(image)
    path = first.save_model(tmp_path / "model.json")
    np.testing.assert_allclose(segment(image, model=path).memberships, first.memberships, atol=1e-5)
    other, truth = scene(150, 130, mirrored=True)
    other, truth = other[:, 45:], truth[:, 45:]  # No green bar.
    assert (segment(other, model=path).labels == truth).mean() > 0.99


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"method": "flicm"}, "flicm"),
        ({"centers": [[0, 0, 0], [9, 9, 9]]}, "centers"),
        ({"ranges": "1=0:9"}, "ranges"),
        ({"flat_centers": True}, "flat_centers"),
        ({"method": "fcm", "spatial_strength": 2}, "spatial_strength"),
    ],
)
def test_settings_that_need_pixels_are_refused_by_name(scene, settings, named):
    with pytest.raises(segfcm.SettingsError, match=named):
        segment(scene()[0], superpixels=500, **settings)


def test_refused_images():
    with pytest.raises(segfcm.InputError, match="constant"):
        segment(np.full((80, 90, 3), 7, np.uint8))
    with pytest.raises(segfcm.InputError, match="2 distinct"):
        segment(np.eye(90, dtype=np.uint8)[..., None].repeat(3, axis=2), clusters=3)
    with pytest.raises(segfcm.InputError, match="volume"):
        segfcm.segment(np.random.default_rng(0).random((6, 7, 8)), preset="photo", superpixels=50)
