import numpy as np
import pytest
from scipy import ndimage

import segfcm
from segfcm.refine import connected_regions


@pytest.mark.parametrize("shape", [(30, 40), (6, 9, 11)])
def test_regions_are_the_connected_parts_largest_first(shape):
    labels = np.random.default_rng(0).integers(0, 12, shape)
    regions, around = connected_regions(labels), np.ones((3,) * len(shape))
    assert regions.dtype == np.uint32
    assert regions.max() == sum(ndimage.label(labels == k, around)[1] for k in range(1, 12))
    assert len(np.unique(regions * 12 + labels)) == regions.max() + 1
    assert (np.diff(np.bincount(regions.ravel())[1:]) <= 0).all()


@pytest.mark.parametrize("shape", [(30, 40), (6, 9, 11)])
def test_no_speck_is_left(shape):
    regions = connected_regions(np.random.default_rng(0).integers(1, 30, shape), 10)
    assert regions.min() == 1
    assert np.bincount(regions.ravel())[1:].min() >= 10
    assert (connected_regions(regions).max()) == regions.max() > 1


def test_a_speck_joins_the_longest_border_and_an_island_stays():
    labels = np.array([[1, 1, 1, 1, 0, 4], [1, 1, 3, 2, 0, 0], [1, 2, 2, 2, 2, 0]])
    labels[0, 2:4] = 2, 1
    assert connected_regions(labels, 2)[1, 2] == connected_regions(labels, 2)[2, 2]
    assert connected_regions(labels, 2)[0, 5] == 3


def test_nothing_inside():
    assert not connected_regions(np.ones((3, 3), int), 5, mask=np.zeros((3, 3))).any()


def test_the_setting_gives_a_map_of_its_own():
    image = np.zeros((100, 100))
    image[10:30, 10:30] = image[60:90, 60:90] = image[50, 5] = 9
    plain = {"clusters": 2, "regions": True, "mask": "none", "outliers": "none"}
    result = segfcm.segment(image, **plain)
    assert (result.labels.max(), result.maps["regions"].max()) == (2, 3)
    assert segfcm.segment(image, min_region=1, **plain).maps["regions"].max() == 4
