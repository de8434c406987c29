import numpy as np
import pytest

from segfcm import InputError, segment
from segfcm.preprocess import correct_homomorphic

Y, X = np.mgrid[:200, :250]
TILES = (Y // 12 + X // 12) % 2
LIGHT = np.exp(X / 200 - Y / 400)
DISC = np.hypot(Y - 100, X - 125) < 90


def unevenness(values):
    return np.abs(values / values.mean() - 1).max()


@pytest.mark.parametrize("inks", [[100, 150], [[90, 60, 40], [135, 95, 60]]])
def test_it_rescues_an_unevenly_lit_image(inks):
    image = (np.array(inks)[TILES].T * (0.3 + X / 250).T).T
    plain = {"preset": "scan", "method": "fcm", "mask": "none", "denoise": "none", "clusters": 2}
    axis = -1 if image.ndim == 3 else None
    before, after = (
        (segment(image, channel_axis=axis, illumination=each, **plain).labels - 1 == TILES).mean()
        for each in ("none", "homomorphic")
    )
    assert before < 0.75
    assert after > 0.99


def test_the_border_gets_no_halo():
    assert unevenness(correct_homomorphic(100 * LIGHT)) < 0.02


@pytest.mark.parametrize("given", [{"mask": DISC}, {}])
def test_a_mask_or_a_black_surround_gets_no_halo(given):
    corrected = correct_homomorphic(np.where(DISC, 100 * LIGHT, 1e4 if given else 0), **given)
    assert unevenness(corrected[DISC]) < 0.02
    assert not corrected[~DISC].any()


def test_colour_keeps_its_hue_and_other_channels_get_a_field_each():
    image = np.dstack([LIGHT, 1 / LIGHT, np.ones_like(LIGHT)])
    factors = correct_homomorphic(image, channel_axis=-1) / image
    np.testing.assert_allclose(factors, factors[..., [1, 2, 0]], rtol=1e-5)
    apart = correct_homomorphic(image, colour=False, channel_axis=-1)
    assert max(unevenness(apart[..., c]) for c in range(3)) < 0.02


def test_a_volume_with_thick_slices_is_evened_out():
    z, y, x = np.mgrid[:60:6, :64, :80]
    light = np.exp((z + y - x) / 100)
    assert unevenness(correct_homomorphic(light, spacing=(6, 1, 1))) < 0.02


def test_sigma_is_a_length():
    waves = 2 + np.sin(X / 8)
    assert unevenness(correct_homomorphic(waves, 0.5, spacing=(0.5, 0.5))) < 0.05
    assert unevenness(correct_homomorphic(waves, 20, spacing=(0.5, 0.5))) > 0.45
    with pytest.raises(InputError, match="sigma"):
        correct_homomorphic(waves, 0)


@pytest.mark.parametrize("level", [-3, 0, 7])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (40, 50), (3, 1, 5)])
def test_an_even_image_is_left_alone(shape, level):
    np.testing.assert_allclose(correct_homomorphic(np.full(shape, level)), level, rtol=1e-4)
