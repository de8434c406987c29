import numpy as np
import pytest
from skimage.color import rgb2hsv, rgb2lab

import segfcm
from segfcm.features.colour import hsv_features, lab_features, rgb_features

LEVELS = np.array([0, 1, 9, 10, 11, 60, 128, 200, 254, 255], np.uint8)
CUBE = np.stack(np.meshgrid(LEVELS, LEVELS, LEVELS), axis=-1)


def test_lab_matches_scikit_image():
    np.testing.assert_allclose(lab_features(CUBE), rgb2lab(CUBE), atol=0.02)


def test_hsv_is_hue_on_a_circle_scaled_by_saturation():
    hue, saturation, value = np.moveaxis(rgb2hsv(CUBE), -1, 0)
    angle = 2 * np.pi * hue
    expected = [saturation * np.cos(angle), saturation * np.sin(angle), 0.4 * value]
    np.testing.assert_allclose(hsv_features(CUBE), np.stack(expected, axis=-1), atol=1e-4)


@pytest.mark.parametrize("image", [CUBE.astype(np.uint16) * 257, CUBE / 255, CUBE.astype(float)])
def test_depth_changes_nothing(image):
    np.testing.assert_allclose(rgb_features(image), CUBE / 255, atol=1e-6)


def test_mask_and_channel_axis():
    picture, mask = np.moveaxis(CUBE[5], -1, 0), np.eye(10, dtype=bool)
    expected = np.moveaxis(lab_features(CUBE[5]), -1, 0) * mask
    np.testing.assert_allclose(lab_features(picture, mask=mask, channel_axis=0), expected)


def test_other_channel_counts_are_refused():
    with pytest.raises(segfcm.InputError, match="2 channels"):
        lab_features(CUBE[..., :2])


def test_hsv_clusters_ignore_shading():
    truth = np.indices((64, 64))[1] >= 32
    shade = np.random.default_rng(0).uniform(0.15, 1, (64, 64, 1))
    image = (np.where(truth[..., None], [200, 120, 120], [120, 200, 120]) * shade).astype(np.uint8)
    plain = {"preset": "scan", "method": "fcm", "denoise": "none", "features": "hsv"}
    labels = segfcm.segment(image, channel_axis=-1, clusters=2, **plain).labels
    assert ((labels == 1) == truth).all()
