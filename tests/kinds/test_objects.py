import numpy as np
import pytest
from scipy import ndimage

from segfcm.ndimage.distance import distance_inside
from segfcm.objects import find_objects


def discs(shape, *circles):
    places = np.indices(shape).T
    return np.any([r > np.linalg.norm(places - at, axis=-1).T for *at, r in circles], axis=0)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((40, 50), (1, 2)), ((9, 20, 30), (3, 1, 0.5)), ((1, 20, 30), (1, 1, 1))]
)
def test_distances_equal_scipys(shape, spacing):
    mask = np.random.default_rng(0).random(shape) > 0.02
    expected = ndimage.distance_transform_edt(mask, spacing)
    np.testing.assert_allclose(distance_inside(mask, spacing), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 5])
def test_touching_discs_are_cut_at_the_neck_at_any_size(scale):
    pair = discs((30 * scale, 50 * scale), *scale * np.array([(15, 16, 10), (15, 33, 10)]))
    objects = find_objects(pair)
    assert np.array_equal(objects > 0, pair)
    assert set(objects[:, : 24 * scale].flat) == {0, 1}
    assert set(objects[:, 26 * scale :].flat) == {0, 2}


def test_a_long_ellipse_stays_whole():
    y, x = np.indices((120, 120)) - 60
    assert find_objects(np.hypot((x + y) / 70, (x - y) / 14) < 1).max() == 1


def test_balls_are_split_across_thick_slices():
    pair = discs((60, 30, 30), (20, 15, 15, 12), (40, 15, 15, 12))[::3]
    assert find_objects(pair, spacing=(3, 1, 1)).max() == 2


def test_holes_are_filled_and_specks_dropped():
    whole = discs((60, 120), (30, 25, 15), (30, 70, 15))
    marred = (whole & ~discs(whole.shape, (30, 25, 6))) | discs(whole.shape, (10, 105, 3))
    assert np.array_equal(find_objects(marred) > 0, whole)
    assert find_objects(marred, min_size=1).max() == 3


def test_the_space_amid_a_ring_of_objects_is_no_hole():
    angles = np.arange(10) * np.pi / 5
    ring = [(60 + 35 * np.sin(angle), 60 + 35 * np.cos(angle), 12) for angle in angles]
    objects = find_objects(discs((120, 300), *ring, *[(60, x, 12) for x in range(140, 290, 30)]))
    assert objects[60, 60] == 0
    assert objects.max() == 15


def test_doubtful_objects_are_dropped():
    membership = 0.6 * discs((40, 80), (20, 20, 10)) + 0.9 * discs((40, 80), (20, 60, 10))
    objects = find_objects(membership > 0.5, membership=membership, min_membership=0.7)
    assert (objects[20, 20], objects[20, 60]) == (0, 1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (6, 7), (1, 6, 7), (6, 1, 7), (3, 4, 5)])
def test_an_empty_mask_has_no_object_and_a_full_one_has_one(shape):
    assert not find_objects(np.zeros(shape, bool)).any()
    assert (find_objects(np.ones(shape, bool)) == 1).all()
