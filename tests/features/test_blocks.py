import numpy as np
import pytest

import segfcm
from segfcm import InputError, SettingsError, segment
from segfcm.config import Settings
from segfcm.features import pca_features, whiten_features
from segfcm.features.blocks import projected_features
from segfcm.grid import as_stack

RGB = np.random.default_rng(0).random((48, 64, 3))
SIZES = {"rgb": 3, "hsv": 3, "lab": 3, "position": 2, "glcm": 40, "wavelet": 9, "filter-bank": 24}


def projected(image=RGB, colour=True, projection=None, mask=None, spacing=None, **settings):
    stack, grid = as_stack(image, mask, spacing, -1)
    found, projection = projected_features(stack, grid, colour, Settings(**settings), projection)
    assert not found[:, ~grid.mask].any()
    return found[:, grid.mask], projection


def test_each_block_has_the_variance_of_its_weight():
    mask = np.tri(48, 64, 20, bool)
    found, _ = projected(mask=mask, features=[*SIZES], feature_weights="lab=2,position=0.5")
    blocks = np.split(found.var(axis=1), np.cumsum([*SIZES.values()])[:-1])
    np.testing.assert_allclose([block.sum() for block in blocks], [1, 1, 4, 0.25, 1, 1, 1], 1e-3)


def test_position_follows_the_spacing():
    found, _ = projected(features=["position"], spacing=(4, 1))
    assert found[0].std() / found[1].std() == pytest.approx(3, 1e-3)


def test_whitening_does_not_let_position_swamp_the_rest():
    found, _ = projected(features="rgb,position", feature_weights="position=0.5", whiten=True)
    assert found[:3].var(axis=1).sum() == pytest.approx(1, 1e-3)
    assert found[3:].var(axis=1).sum() == pytest.approx(0.25, 1e-3)


def test_components_are_uncorrelated_and_descend():
    covariance = np.cov(projected(features="lab,wavelet", components=4)[0])
    np.testing.assert_allclose(covariance, np.diag(np.sort(np.diag(covariance))[::-1]), atol=1e-4)
    assert len(covariance) == 4


@pytest.mark.parametrize("whiten", [False, True])
def test_weights_decide_what_is_clustered(whiten):
    y, x = np.mgrid[:96, :96]
    grain = np.random.default_rng(0).normal(0, 1, y.shape)
    image = 20 * (y < 48) + grain * np.where(x < 48, 1, 4)
    given = {"preset": "texture", "features": "intensity,wavelet", "whiten": whiten, "mrf": False}
    for weights, truth in (("wavelet=0.05", y < 48), ("intensity=0.02", x < 48)):
        labels = segment(image, clusters=2, feature_weights=weights, **given).labels
        assert abs((labels - 1 == truth).mean() - 0.5) > 0.4


def test_channel_weights_reach_the_texture_of_each_channel():
    found, _ = projected(RGB[..., :2], False, features="wavelet", channel_weights=(1, 0.1))
    assert found[9:].std() / found[:9].std() == pytest.approx(0.1, 0.3)


def test_a_projection_is_applied_as_it_was_fitted():
    whole, projection = projected(features="lab,hsv", whiten=True)
    half, _ = projected(RGB[:24], projection=projection, features="lab,hsv", whiten=True)
    np.testing.assert_allclose(half, whole[:, : 24 * 64], atol=1e-5)
    with pytest.raises(InputError, match="fitted on 6 features"):
        projected(projection=projection, features="lab")


@pytest.mark.parametrize(
    "idle",
    [
        {"feature_weights": "glcm=2"},
        {"glcm_levels": 8},
        {"texture_scale": 2},
        {"texture_window": 2},
        {"channel_weights": (1, 2, 3)},
    ],
)
def test_a_setting_that_nothing_heeds_is_refused(idle):
    with pytest.raises(SettingsError, match=next(iter(idle))):
        segfcm.segment(RGB, channel_axis=-1, preset="scan", features="lab", **idle)


def test_whitening_finds_the_regions_that_pca_misses():
    rng = np.random.default_rng(0)
    side, shared = np.arange(80) < 40, rng.normal(0, 10, (80, 80))
    maps = np.array([shared, shared + 3 * side]) + rng.normal(0, 0.1, (2, 80, 80))

    def likeness(found):
        return abs(np.corrcoef(found.ravel(), np.tile(side, 80))[0, 1])

    assert likeness(whiten_features(maps, 1)) > 0.95
    assert likeness(pca_features(maps, 1)) < 0.2


def test_pca_equals_the_singular_value_decomposition():
    maps = np.moveaxis(RGB @ np.tri(3), -1, 0)
    rows = maps.reshape(3, -1)
    _, values, vectors = np.linalg.svd(rows - rows.mean(axis=1)[:, None], full_matrices=False)
    expected = np.abs(values[:2, None] * vectors[:2])
    np.testing.assert_allclose(np.abs(pca_features(maps, 2)).reshape(2, -1), expected, atol=1e-5)
