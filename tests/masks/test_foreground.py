from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import segfcm
from segfcm.errors import InputError
from segfcm.preprocess.foreground import foreground_mask

SAMPLES = Path(__file__).parents[2] / "sample_data"
Y, X = np.mgrid[:128, :128] - 63.5
BODY = np.hypot(Y / 45, X / 58) < 1
LUNGS = np.hypot(Y / 28, (abs(X) - 26) / 19) < 1


def noise(sigma, shape=BODY.shape, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def magnitude(image, sigma):
    return np.hypot(image + noise(sigma), noise(sigma, seed=1))


def assert_outline(mask, body):
    """`mask` is `body`, but for the two pixels at its edge."""
    assert mask[ndimage.binary_erosion(body, iterations=2, border_value=1)].all()
    assert not mask[~ndimage.binary_dilation(body, iterations=4)].any()


@pytest.mark.parametrize("name", ["brain.dcm", "head_ct.dcm"])
def test_real_slices_lose_their_air_and_keep_the_head(name):
    image = segfcm.read(SAMPLES / name)
    mask = foreground_mask(image.array, spacing=image.spacing, valid=image.valid)
    rows, columns = image.shape
    assert not mask[:20].any()
    assert mask[rows // 3 : -rows // 3, columns // 3 : -columns // 3].all()


@pytest.mark.parametrize("sigma", [0, 2, 9])
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_mr_air_goes_and_dark_interior_stays(sigma, scale):
    assert_outline(foreground_mask(scale * magnitude(100.0 * (BODY & ~LUNGS), sigma)), BODY)


def test_padding_and_nan_go_with_the_air_inside_them():
    valid = np.hypot(Y, X) < 63
    ct = np.where(valid, np.where(BODY, 40, -1000) + noise(10), -3000)
    ct[64, 64] = np.nan
    mask = foreground_mask(ct, valid=valid)
    assert not mask[64, 64]
    assert_outline(mask | np.isnan(ct), BODY)


def test_lungs_stay_when_the_volume_cuts_them():
    # Large enough to be surveyed on a sample and filled in slabs.
    ct = np.where(BODY & ~LUNGS, 40, -1000).astype(np.int16) + noise(10, (140, 128, 128))
    mask = foreground_mask(ct.astype(np.int16), spacing=(2, 3, 3))
    for index in (0, 70, -1):
        assert_outline(mask[index], BODY)


def test_lungs_stay_when_the_trachea_opens_them():
    airway = ((abs(X) < 3) & (Y < 0)) | ((abs(Y) < 2) & (abs(X) < 20))
    ct = np.where(BODY & ~LUNGS & ~airway, 40, -1000) + noise(10)
    mask = foreground_mask(ct)
    assert mask[LUNGS].all()
    assert not mask[:10].any()


def test_a_cleared_image_keeps_its_dimmest_voxels():
    image = np.where(BODY, np.where(ndimage.binary_erosion(BODY, iterations=3), 200, 1), 0)
    assert np.array_equal(foreground_mask(image.astype(np.uint8)), BODY)


def test_noisy_air_goes_inside_a_frame_of_zeros():
    image = np.pad(magnitude(100.0 * BODY, 3), 20)
    assert_outline(foreground_mask(image), np.pad(BODY, 20))


@pytest.mark.parametrize("place", [(3, 3), (64, 64), (0, 0)])
def test_one_hot_voxel_changes_nothing(place):
    image = magnitude(100.0 * BODY, 3)
    before = foreground_mask(image)
    image[place] = 10_000
    assert np.array_equal(foreground_mask(image), before)


WHOLE = {
    "checkerboard": 255 * ((Y // 16 + X // 16) % 2),
    "dark tissue around": np.where(BODY, 200, 40) + noise(5),
    "fat around muscle": np.where(BODY, 50, -100) + noise(10),
    "lung in a crop": np.where(X > 20, -850, 40) + noise(20),
    "histology": data.immunohistochemistry()[..., 0],
    "photograph": data.camera(),
    "speckle": magnitude(0, 30) * np.where(Y > 30, 0.3, 1),
    "noise": noise(1),
    "constant": np.zeros((20, 20)),
    "tiny": np.arange(4).reshape(2, 2),
    "one row": np.arange(1, 30)[None],
    "one voxel": np.ones((1, 1, 1)),
}


@pytest.mark.parametrize("name", WHOLE)
def test_an_image_without_empty_surround_comes_back_whole(name):
    assert foreground_mask(WHOLE[name]).all()


def test_a_volume_of_depth_one_is_its_slice():
    image = magnitude(100.0 * (BODY & ~LUNGS), 3)
    mask = foreground_mask(image[:, None], spacing=(1, 5, 1))
    assert np.array_equal(mask[:, 0], foreground_mask(image))


@pytest.mark.parametrize("options", [{"spacing": (1,)}, {"spacing": (0, 1)}, {"valid": BODY[1:]}])
def test_arguments_that_do_not_fit_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        foreground_mask(BODY, **options)
