import numpy as np
import pytest
from scipy import ndimage
from skimage import segmentation
from skimage.morphology import reconstruction

from segfcm.ndimage import morphology
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.components import fill_holes
from segfcm.ndimage.filters import blur
from segfcm.ndimage.resampling import enlarge, shrink
from segfcm.ndimage.watershed import pass_heights, watershed

GRIDS = [((50, 41), (1.0, 0.7)), ((9, 30, 33), (3.0, 1.0, 1.3))]


def field(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)


@pytest.mark.parametrize(("shape", "spacing"), GRIDS)
@pytest.mark.parametrize("radius", [0.5, 1.0, 3.0, 12.0])
def test_dilation_is_a_threshold_on_distance(shape, spacing, radius):
    mask = field(shape) >= np.quantile(field(shape), 0.998)
    distance = ndimage.distance_transform_edt(~mask, spacing)
    grown = morphology.dilate(mask, radius, spacing)
    assert grown[distance <= radius].all()
    assert not grown[distance > 1.02 * radius].any()


def test_closing_bridges_a_gap_without_reaching_for_the_border():
    block = np.zeros((20, 20), bool)
    block[2:18, 2:18] = True
    split = block.copy()
    split[:, 10] = False
    closed = morphology.close(split, 5, (1, 1))
    assert closed[3:17, 10].all()
    assert not closed[~block].any()


def test_spreading_keeps_pace_in_millimetres_and_stops_at_walls():
    seed = np.zeros((21, 21), bool)
    seed[10, 10] = True
    within = np.ones_like(seed)
    within[:, 13] = False
    grown = morphology.spread(seed, within, 6, (3, 1))
    assert bounding_box(grown, 0, (3, 1)) == (slice(8, 13), slice(4, 13))


def test_holes_are_filled_as_scipy_fills_them():
    mask = field((12, 30, 33)) > -0.05
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))
    by_slice = [ndimage.binary_fill_holes(plane) for plane in mask]
    assert np.array_equal(fill_holes(mask, across=0), by_slice)


@pytest.mark.parametrize("shape", [(60, 50), (14, 20, 22)])
def test_flooding_agrees_with_scikit_image(shape):
    ranks = field(shape).ravel().argsort().argsort().reshape(shape)
    height = (1 + 250 * ranks // ranks.size).astype(np.uint8)
    markers = np.zeros(shape, int)
    markers[:3], markers[-3:] = 1, 2
    height[markers > 0] = 255
    expected = segmentation.watershed(255 - height, markers) == 1
    assert np.mean(watershed(height, markers == 1, markers == 2) == expected) > 0.99


def test_passes_are_a_reconstruction_by_dilation():
    height = (128 + 150 * field((40, 50))).astype(np.uint8)
    source = np.zeros(height.shape, bool)
    source[0] = True
    height[source] = 255
    cross = ndimage.generate_binary_structure(2, 1)
    expected = reconstruction(height * source, height, footprint=cross)
    assert np.array_equal(pass_heights(height, source), expected)


def test_majority_is_a_median_along_the_fine_axes():
    mask = field((6, 20, 21)) > 0
    expected = ndimage.median_filter(mask, (1, 3, 3), mode="nearest")
    assert np.array_equal(morphology.majority(mask, (4, 1, 1)), expected)


def test_floods_meet_halfway_on_level_ground_and_stop_at_zero():
    inside, outside = np.eye(10, dtype=bool)[[0, 9], None]
    height = np.ones((1, 10), np.uint8)
    assert watershed(height, inside, outside).sum() == 5
    height[0, 2] = 0
    assert watershed(height, inside, outside).sum() == 2


def test_enlarging_a_shrunk_ramp_restores_it():
    z, y, x = np.indices((8, 13, 12))
    ramp = z + 2 * y + 3 * x
    restored = enlarge(shrink(ramp, (1, 2, 3)), (1, 2, 3), ramp.shape)
    np.testing.assert_allclose(restored[:, 1:-2, 1:-1], ramp[:, 1:-2, 1:-1], atol=1e-4)


def test_blur_has_the_width_asked_for():
    point = np.zeros((31, 31))
    point[15, 15] = 1
    blurred, offsets = blur(point, 2, (1, 2)), np.arange(31) - 15
    assert [blurred.sum(axis) @ offsets**2 for axis in (1, 0)] == pytest.approx([4, 1], rel=0.02)
