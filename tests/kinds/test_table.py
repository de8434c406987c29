import csv

import numpy as np
import pytest
from skimage.draw import ellipse, ellipsoid
from skimage.measure import regionprops_table

from segfcm.errors import InputError
from segfcm.image import Geometry
from segfcm.objects import measure_objects, table_csv


def test_the_table_agrees_with_scikit_image():
    objects = np.zeros((120, 150), np.uint16)
    objects[ellipse(40, 50, 15, 30, rotation=0.5)] = 7
    objects[ellipse(110, 110, 20, 12, shape=objects.shape)] = 3
    image = np.random.default_rng(0).random((*objects.shape, 2))
    ours = measure_objects(objects, image, geometry=Geometry.from_spacing((0.5, 0.2)))
    wanted = ["label", "area", "centroid", "intensity_mean", "axis_major_length", "eccentricity"]
    theirs = regionprops_table(objects, image, wanted, spacing=(0.5, 0.2))
    assert ours["label"].tolist() == [3, 7]
    assert ours["on_border"].tolist() == [True, False]
    np.testing.assert_allclose(ours["size_mm2"], theirs["area"])
    np.testing.assert_allclose(ours["centroid_y"] * 0.5, theirs["centroid-0"])
    np.testing.assert_allclose(ours["mean_intensity_2"], theirs["intensity_mean-1"])
    np.testing.assert_allclose(ours["major_axis_mm"], theirs["axis_major_length"], rtol=0.005)
    np.testing.assert_allclose(ours["eccentricity"], theirs["eccentricity"], atol=0.005)


def test_a_volume_is_measured_in_the_patient():
    ball = ellipsoid(10, 15, 20, spacing=(2, 1, 1))
    affine = np.array([[-1.0, 0, 0, 100], [0, 1, 0, 0], [0, 0, 2, -50], [0, 0, 0, 1]])
    table = measure_objects(ball, geometry=Geometry(affine, calibrated=True, oriented=True))
    z, y, x = np.argwhere(ball).mean(axis=0)
    assert table["size_ml"] == pytest.approx(4 / 3 * np.pi * 3, rel=0.03)
    assert table["major_axis_mm"] == pytest.approx(40, rel=0.03)
    assert table["minor_axis_mm"] == pytest.approx(20, rel=0.03)
    position = [table[f"position_{axis}_mm"][0] for axis in "ras"]
    assert position == pytest.approx([100 - x, y, 2 * z - 50])


def test_no_objects_give_a_header_alone():
    nothing = np.zeros((4, 5), int)
    header, *rows = csv.reader(table_csv(measure_objects(nothing, nothing, nothing)).splitlines())
    assert header[:2] == ["label", "size_voxels"]
    assert not rows


def test_another_shape_is_refused():
    with pytest.raises(InputError, match="intensity has shape"):
        measure_objects(np.ones((4, 5), int), np.ones((5, 4)))
