"""The public preprocessing and refinement functions."""

import numpy as np
import pytest
from phantoms import blobs
from scipy import ndimage

from segfcm import InputError, preprocess, refine

DENOISERS = [preprocess.denoise_gaussian, preprocess.denoise_median, preprocess.denoise_nlm]


@pytest.mark.parametrize("shape", [(200, 200), (40, 40, 40)])
@pytest.mark.parametrize("noise", [0, 2, 12])
def test_noise_is_measured_through_edges(shape, noise):
    image = blobs(shape, noise=noise)[0]
    assert preprocess.estimate_noise(image) == pytest.approx(noise, rel=0.25)


def test_noise_is_measured_in_an_interpolated_image():
    fine = ndimage.zoom(np.random.default_rng(0).normal(0, 5, (150, 150)), 2)
    assert preprocess.estimate_noise(fine, spacing=(0.5, 0.5)) == pytest.approx(
        fine.std(), rel=0.25
    )


@pytest.mark.parametrize("denoise", DENOISERS)
@pytest.mark.parametrize("shape", [(96, 96), (30, 40, 50)])
def test_denoisers_lower_the_error_and_ignore_what_is_outside(denoise, shape):
    clean, noisy = blobs(shape, noise=0)[0], blobs(shape, noise=20)[0]
    mask = np.indices(shape)[-1] > 12
    smooth = denoise(noisy, mask=mask)
    assert np.std((smooth - clean)[mask]) < 14
    assert not smooth[~mask].any()
    np.testing.assert_array_equal(denoise(np.where(mask, noisy, 1e6), mask=mask), smooth)


@pytest.mark.parametrize("denoise", DENOISERS)
def test_channels_may_lie_along_any_axis(denoise):
    image = np.stack([blobs(seed=seed)[0] for seed in range(2)])
    last = denoise(np.moveaxis(image, 0, -1), channel_axis=-1)
    np.testing.assert_array_equal(np.moveaxis(last, -1, 0), denoise(image, channel_axis=0))


@pytest.mark.parametrize("shape", [(50, 60), (20, 30, 40)])
def test_filters_match_scipy(shape):
    image, core = blobs(shape)[0].astype("f4"), (slice(7, -7),) * len(shape)
    np.testing.assert_array_equal(
        preprocess.denoise_median(image)[core], ndimage.median_filter(image, 3)[core]
    )
    spacing = (2, 1, 0.5)[-len(shape) :]
    expected = ndimage.gaussian_filter(image, 1 / np.array(spacing), truncate=3)
    blurred = preprocess.denoise_gaussian(image, 1, spacing=spacing)
    np.testing.assert_allclose(blurred[core], expected[core], rtol=1e-5)


def test_contrast_stretch_ignores_a_hot_pixel():
    image = np.linspace(10, 20, 2500).reshape(50, 50)
    image[0, 0] = 1e6
    assert preprocess.stretch_contrast(image)[1:] == pytest.approx((image[1:] - 10) / 10, abs=2e-3)


def test_the_mrf_of_no_strength_changes_nothing():
    memberships = np.moveaxis(np.random.default_rng(0).dirichlet([1, 1], (8, 9)), -1, 0)
    np.testing.assert_allclose(refine.refine_mrf(memberships, 0), memberships, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"mask": np.ones((3, 3))}, "mask has shape"), ({"spacing": (1,)}, "2 positive spacings")],
)
def test_mismatched_arguments_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        preprocess.denoise_nlm(np.eye(5), **arguments)
