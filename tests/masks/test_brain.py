"""Brain masks of slices and thin stacks. Volumes are in tests/anatomy."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from scipy import ndimage

import segfcm
from segfcm.errors import InputError
from segfcm.metrics import dice, recall
from segfcm.parallel import limit_threads
from segfcm.preprocess import brain_mask_ct, brain_mask_mr

SAMPLES = Path(__file__).parents[2] / "sample_data"
AIR, WHITE, GREY, FLUID, BONE, MUSCLE, FAT = range(7)
LEVELS = {
    "t1": [0, 100, 70, 28, 8, 55, 190],
    "t2": [0, 100, 130, 280, 12, 60, 200],
    "flair": [0, 100, 125, 25, 10, 70, 170],
    "ct": [-1000, 28, 38, 6, 1100, 50, -90],
}


class Phantom(NamedTuple):
    image: np.ndarray
    brain: np.ndarray
    cavity: np.ndarray


@cache
def tissues(spacing):
    """Two hemispheres in shells of fluid, bone, muscle and fat; a volume stands on a neck."""
    axes = np.meshgrid(*(np.arange(-105, 105, step) for step in spacing), indexing="ij")
    *_, y, x = axes
    radius = np.sqrt(sum(axis**2 for axis in axes) - 0.25 * y**2)
    folds = 4 * np.sin(x / 4) * np.sin(y / 5)
    shells = np.digitize(radius, [65, 67.5, 74, 78, 82])
    labels = np.array([GREY, FLUID, BONE, MUSCLE, FAT, AIR])[shells]
    labels[radius + folds < 57] = WHITE
    labels[(shells == 0) & (abs(x) < 2.5) & ((len(spacing) == 2) | (axes[0] > 0))] = FLUID
    labels[np.hypot(radius, 1.7 * (abs(x) - 12)) < 18] = FLUID
    if len(spacing) == 3:
        labels[(shells > 3) & (axes[0] < 0) & (np.hypot(x, y) < 45)] = MUSCLE
    return labels


def phantom(contrast, spacing, noise=3, field=0):
    labels = tissues(spacing)
    image = ndimage.gaussian_filter(np.float32(LEVELS[contrast])[labels], 0.5 / np.array(spacing))
    image *= 1 + field * np.linspace(-1, 1, labels.shape[-1], dtype=np.float32)
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *labels.shape))
    image = image + real if contrast == "ct" else np.hypot(image + real, imaginary)
    return Phantom(image, np.isin(labels, (WHITE, GREY)), np.isin(labels, (WHITE, GREY, FLUID)))


def finder(contrast):
    return brain_mask_ct if contrast == "ct" else brain_mask_mr


def assert_found(mask, head):
    assert recall(mask, head.brain) > 0.985
    assert dice(mask, head.cavity) > 0.93
    assert mask[~ndimage.binary_dilation(head.cavity, iterations=2)].mean() < 1e-3


@pytest.mark.parametrize("contrast", LEVELS)
@pytest.mark.parametrize("spacing", [(0.5, 0.5), (1, 1)])
def test_every_contrast_on_every_grid(contrast, spacing):
    head = phantom(contrast, spacing)
    assert_found(finder(contrast)(head.image, spacing=spacing), head)


def test_strong_field_and_noise():
    spacing = (1, 1)
    head = phantom("t1", spacing, noise=8, field=0.45)
    assert_found(brain_mask_mr(head.image, spacing=spacing), head)


@pytest.mark.parametrize("contrast", ["t1", "ct"])
def test_axis_order_and_threads_do_not_matter(contrast):
    image, find = phantom(contrast, (5, 1.2, 1.2)).image[19:26], finder(contrast)
    mask = find(image, spacing=(5, 1.2, 1.2))
    turned = find(image.transpose(1, 2, 0), spacing=(1.2, 1.2, 5))
    assert dice(turned, mask.transpose(1, 2, 0)) > 0.99
    with limit_threads(1):
        assert np.array_equal(find(image, spacing=(5, 1.2, 1.2)), mask)


@pytest.mark.parametrize("contrast", ["t1", "ct"])
@pytest.mark.parametrize("depth", [1, 2, 5])
def test_a_thin_stack(contrast, depth):
    head = Phantom(*(part[21 : 21 + depth] for part in phantom(contrast, (5, 1.2, 1.2))))
    assert_found(finder(contrast)(head.image, spacing=(5, 1.2, 1.2)), head)


@pytest.mark.parametrize("contrast", LEVELS)
def test_a_stripped_scan_comes_through_whole(contrast):
    spacing = (1, 1)
    head = phantom(contrast, spacing)
    assert np.array_equal(finder(contrast)(head.image * head.cavity, spacing=spacing), head.cavity)


def test_a_stripped_and_standardised_scan_comes_through_whole():
    image, _, cavity = phantom("t1", (1, 1))
    assert np.array_equal(brain_mask_mr((image - image[cavity].mean()) * cavity), cavity)


@pytest.mark.parametrize("name", ["brain.dcm", "head_ct.dcm"])
def test_real_slices(name):
    image = segfcm.read(SAMPLES / name)
    find = brain_mask_ct if "ct" in name else brain_mask_mr
    mask = find(image.array, spacing=image.spacing, valid=image.valid)
    area = mask.sum() * np.prod(image.spacing) / 100  # cm²
    assert area == pytest.approx(85 if "ct" in name else 190, rel=0.15)
    assert dice(ndimage.binary_fill_holes(mask), mask) > 0.99
    for spacing in (None, (1e-3, 1e-3)):
        assert dice(find(image.array, spacing=spacing, valid=image.valid), mask) > 0.98


def test_a_stripped_real_slice_comes_through_whole():
    image = segfcm.read(SAMPLES / "brain.dcm")
    stripped = image.array * brain_mask_mr(image.array, spacing=image.spacing)
    assert brain_mask_mr(stripped, spacing=image.spacing)[stripped > 0].all()


def test_an_eight_bit_picture_of_a_slice():
    image = segfcm.read(SAMPLES / "brain.dcm")
    picture = (255 * image.array / np.quantile(image.array, 0.99)).clip(0, 255).astype(np.uint8)
    expected = ndimage.zoom(brain_mask_mr(image.array, spacing=image.spacing), 2, order=0)
    assert dice(brain_mask_mr(ndimage.zoom(picture, 2, order=1).T).T, expected) > 0.97


@pytest.mark.parametrize("contrast", ["t1", "ct"])
def test_nan_and_one_hot_voxel_change_nothing_else(contrast):
    image, find = phantom(contrast, (1, 1)).image, finder(contrast)
    before = find(image, spacing=(1, 1))
    image[80, 80], image[120, 130], image[:10] = np.nan, 20_000, np.nan
    mask = find(image, spacing=(1, 1))
    assert not mask[80, 80]
    assert dice(mask, before) > 0.998


def test_ct_keeps_bleed_and_calcification_and_drops_the_rim_of_bone():
    image = segfcm.read(SAMPLES / "head_ct.dcm")
    hu, options = image.array.copy(), {"spacing": image.spacing, "valid": image.valid}
    before = brain_mask_ct(hu, **options)
    depth = ndimage.distance_transform_edt(before, image.spacing)
    assert np.quantile(hu[before & (depth < 1)], 0.95) < 80
    subdural = before & (depth < 12) & (np.arange(hu.shape[1]) < hu.shape[1] // 3)
    hu[subdural], hu[340:380, 280:320], hu[350:362, 220:232] = 70, 80, 500
    mask = brain_mask_ct(hu, **options)
    assert mask[340:380, 280:320].all() and mask[350:362, 220:232].all()
    assert recall(mask, subdural) > 0.85


@pytest.mark.parametrize("radius", [35, 70])
def test_a_slice_of_the_neck_is_refused(radius):
    y, x = np.ogrid[-100:100, -100:100]
    streaks = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), 2) > 0.17
    away = np.hypot(y, x)
    spine = (away > 0.15 * radius) & (away < 0.3 * radius)
    neck = np.select([away > radius, spine, (away > radius - 5) | streaks], [0, 8, 190.0], 55)
    noise = np.random.default_rng(1).normal(0, 3, neck.shape)
    with pytest.raises(InputError, match="no plausible brain"):
        brain_mask_mr(np.abs(neck + noise), spacing=(1, 1))


def test_a_windowed_ct_is_refused():
    picture = segfcm.read(SAMPLES / "head_ct.dcm").array.clip(0, 80) * 3
    with pytest.raises(InputError, match="not Hounsfield"):
        brain_mask_ct(picture)


@pytest.mark.parametrize("find", [brain_mask_mr, brain_mask_ct])
@pytest.mark.parametrize(
    "image",
    [
        np.zeros((64, 64)),
        np.full((64, 64), np.nan),
        np.random.default_rng(0).uniform(0, 255, (128, 128)),
        np.random.default_rng(0).uniform(0, 255, (40, 40, 40)),
        np.arange(12).reshape(3, 4),
        np.arange(200)[None],
    ],
)
def test_no_brain_is_a_refusal_that_names_the_remedy(find, image):
    with pytest.raises(InputError, match=r"no plausible brain.*--mask"):
        find(image)
