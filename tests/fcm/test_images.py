"""The count, and the estimator's options, as images reach them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import segfcm

SAMPLES = Path(__file__).parents[2] / "sample_data"
LEVELS = np.array([20.0, 50, 110, 140, 200, 240])
SHARES = np.array([0.40, 0.05, 0.25, 0.10, 0.04, 0.16])


def phantom(count):
    field = ndimage.gaussian_filter(np.random.default_rng(count).normal(size=(128, 128)), 9)
    edges = np.quantile(field, SHARES[:count].cumsum()[:-1] / SHARES[:count].sum())
    return edges.searchsorted(field)


@pytest.mark.parametrize("count", range(2, 7))
@pytest.mark.parametrize(("blur", "noise"), [(0, 0), (0, 8), (0.6, 3)])
def test_auto_counts_the_levels_of_a_phantom(count, blur, noise):
    image = ndimage.gaussian_filter(LEVELS[phantom(count)], blur)
    image += np.random.default_rng(0).normal(0, noise, image.shape)
    result = segfcm.segment(image, preset="scan", mask="none")
    assert len(result.centers) == count


@pytest.mark.parametrize("name", ["phantom.nii.gz", "brain.dcm"])
def test_auto_finds_three_tissues_in_the_samples(name):
    assert len(segfcm.segment(SAMPLES / name, preset="scan").centers) == 3


@pytest.mark.parametrize("features", [2, 5, 30])
@pytest.mark.parametrize("count", [2, 4, 7])
def test_auto_counts_blobs(blobs, count, features):
    model = segfcm.FuzzyCMeans("auto").fit(blobs(features=features, clusters=count)[0])
    assert model.n_clusters_ == count == min(model.count_scores_, key=model.count_scores_.get)


OPTIONS = [{"init": init} for init in ("random", "density", "quantum")]
OPTIONS += [{"metric": "cosine"}, {"metric": "mahalanobis"}, {"robust": True}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("extra", ["spatial", "penalty", "prior", "auto"])
def test_options_reach_images(accuracy, options, extra):
    truth = np.repeat([[0] * 20 + [1] * 24 + [2] * 20], 64, axis=0)
    colours = np.array([[200.0, 30], [150, 150], [30, 200]])
    image = colours[truth] + np.random.default_rng(0).normal(0, 6, (64, 64, 2))
    mask = np.ones(truth.shape, bool)
    mask[:10] = False
    more = {
        "spatial": {},
        "penalty": {"method": "fcm-s"},
        "prior": {"priors": [0.2 + 0.4 * (truth == k) for k in (2, 1, 0)]},
        "auto": {"clusters": "auto"},
    }[extra]
    keywords = {"clusters": 3, "preset": "scan", "channel_axis": -1} | options | more
    result = segfcm.segment(image, mask=mask, **keywords)
    assert accuracy(truth[mask], result.labels[mask]) > 0.97
    np.testing.assert_allclose(result.memberships.sum(axis=0), mask, atol=1e-5)


def test_cosine_is_refused_for_one_channel():
    with pytest.raises(segfcm.InputError, match="compares directions"):
        segfcm.segment(LEVELS[phantom(3)], clusters=3, metric="cosine")


def test_robust_spends_no_cluster_on_scattered_bright_voxels(accuracy):
    truth, rng = phantom(3), np.random.default_rng(0)
    image = np.array([40, 80, 120])[truth] + rng.normal(0, 4, truth.shape)
    bright = rng.random(truth.shape) < 0.05
    image[bright] = rng.uniform(300, 3000, bright.sum())
    plain = {"clusters": 3, "method": "fcm", "denoise": "none", "outliers": "none", "mask": "none"}
    for robust in (False, True):
        labels = segfcm.segment(image, robust=robust, **plain).labels
        assert (accuracy(truth[~bright], labels[~bright]) > 0.99) == robust


def test_coincident_centres_reach_the_result():
    noise = np.random.default_rng(0).normal(size=(48, 48, 20))
    plain = {"method": "fcm", "denoise": "none", "mask": "none", "preset": "scan"}
    result = segfcm.segment(noise, clusters=3, channel_axis=-1, **plain)
    assert any("lower m to" in warning for warning in result.warnings)
