"""Each named method against its published equations."""

import naive
import numpy as np
import pytest
from phantoms import blobs
from scipy.spatial.distance import pdist

import segfcm
from segfcm.methods import METHODS

BARE = {"denoise": "none", "outliers": "none", "clusters": 3}


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"spatial"}))
@pytest.mark.parametrize(("shape", "channels", "m"), [((14, 15), 1, 2), ((5, 6, 7), 2, 1.6)])
def test_the_result_is_a_fixed_point_of_the_equations(method, shape, channels, m):
    rng = np.random.default_rng(0)
    truth = np.indices(shape)[-1] * 3 // shape[-1]
    image = np.stack([truth * 10.0 + rng.normal(0, 2, shape) for _ in range(channels)], axis=-1)
    mask = rng.random(shape) > 0.1
    result = segfcm.segment(image, channel_axis=-1, mask=mask, method=method, m=m, tol=1e-6, **BARE)
    model, mask = result.model, mask.reshape(-1, *shape[-2:])
    scaled = (
        (image - model.normalisation.offset) / model.normalisation.scale @ model.projection.matrix
    )
    x = np.moveaxis(scaled, -1, 0).reshape(channels, *mask.shape) * mask
    u, weight = result.memberships.reshape(3, *mask.shape), METHODS[method].strength
    if method == "rfcm":
        weight *= pdist(model.centers).min() ** 2
    expected, centers = naive.method_step(method, x, mask, model.centers, u, m, weight)
    if method == "frfcm":
        expected = naive.median(expected, mask)
        expected /= np.where(mask, expected.sum(axis=0), 1)
    np.testing.assert_allclose(u, expected, atol=2e-3)
    np.testing.assert_allclose(model.centers, centers, atol=1e-3)


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"fcm"}))
def test_each_method_beats_plain_fcm_on_noise(method):
    image, truth = blobs(noise=22)
    plain, other = (segfcm.segment(image, method=name, **BARE) for name in ("fcm", method))
    assert (other.labels != truth).mean() < 0.7 * (plain.labels != truth).mean()


def test_the_mrf_removes_speckle_and_stays_soft():
    image, truth = blobs(noise=22)
    plain, refined = (segfcm.segment(image, method="fcm", mrf=on, **BARE) for on in (False, True))
    assert (refined.labels != truth).mean() < 0.5 * (plain.labels != truth).mean()
    np.testing.assert_allclose(refined.memberships.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(refined.labels, refined.memberships.argmax(axis=0) + 1)
    assert (refined.memberships.max(axis=0) < 0.9).mean() > 0.02


def test_thick_slices_are_not_smoothed_together():
    image = np.stack(
        [blobs(noise=20, seed=z, levels=np.roll([40, 100, 160], z))[0] for z in range(5)]
    )
    truth = np.stack([np.roll([1, 2, 3], z)[blobs()[1] - 1] for z in range(5)])
    result = segfcm.segment(image, clusters=3, spacing=(6, 1, 1))
    assert (result.labels == truth).mean() > 0.95


def test_a_pixel_method_on_a_photograph_clusters_pixels():
    image = np.stack([blobs(seed=seed)[0] for seed in range(3)], axis=-1).clip(0, 255).astype("u1")
    result = segfcm.segment(image, channel_axis=-1, clusters=3, method="flicm")
    assert result.settings.preset == "photo"
    assert (result.labels == blobs()[1]).mean() > 0.9
