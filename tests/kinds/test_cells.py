import csv

import numpy as np
import pytest
from kinds_phantoms import balls, fluorescence
from phantoms import dice
from scipy import ndimage
from skimage.data import coins

import segfcm
from segfcm.errors import SettingsError

SHAPE = (240, 300)
TRUTH = balls(SHAPE, [11] * 30)
IMAGE = fluorescence(TRUTH)


def cells(image, **settings):
    return segfcm.segment(image, preset="cells", **settings)


def assert_found(result, truth, least=0.9):
    assert result.measures["object_count"] == truth.max()
    assert dice(result.labels == 2, truth > 0) > least


@pytest.mark.parametrize(
    "radii",
    [[11] * 30, [20], [105], [5, 5], [12] * 400, [36, 30, 15, 15] + [9] * 30],
    ids=["usual", "one", "huge", "sparse", "crowded", "mixed"],
)
@pytest.mark.parametrize("sign", [1, -1], ids=["bright", "dark"])
def test_objects_are_found_under_uneven_light(radii, sign):
    truth = balls(SHAPE, radii)
    result = cells(500 + sign * fluorescence(truth))
    assert result.tissues == ("background", "cells")
    assert_found(result, truth)
    np.testing.assert_allclose(result.memberships.sum(axis=0), 1, atol=1e-5)


def test_heavy_noise_is_smoothed_away():
    assert_found(cells(fluorescence(TRUTH, noise=35)), TRUTH, 0.85)


def test_an_empty_field_has_no_cells(tmp_path):
    result = cells(fluorescence(np.zeros(SHAPE, int)), report=True)
    assert result.measures == {"object_count": 0}
    assert [(c.tissue, c.count, c.center) for c in result.clusters][1] == ("cells", 0, ())
    assert len((result.save(tmp_path / "out") / "objects.csv").read_text().splitlines()) == 1


def test_a_stack_is_measured_in_its_own_units():
    spacing = (0.002, 0.001, 0.001)
    truth = balls((24, 100, 100), [0.009] * 20, spacing, gap=0.002)
    result = segfcm.segment(fluorescence(truth), spacing=spacing)
    assert result.settings.preset == "cells"
    assert_found(result, truth)
    ball = 4 / 3 * np.pi * 0.009**3 / 1000
    assert np.median(result.tables["objects"]["size_ml"]) == pytest.approx(ball, rel=0.15)


def test_the_black_corners_of_a_rotated_picture_are_left_out():
    result = cells(ndimage.rotate(IMAGE, 25, order=1))
    assert result.labels[0, 0] == 0
    assert_found(result, ndimage.rotate(TRUTH, 25, order=0))


def test_missing_pixels_stay_out_of_objects():
    image, (y, x) = IMAGE.copy(), np.argwhere(TRUTH == 1).mean(axis=0).astype(int)
    image[y, x] = image[:, :3] = np.nan
    result = cells(image)
    assert result.measures["object_count"] == TRUTH.max()
    assert np.isfinite(result.tables["objects"]["mean_intensity"]).all()


def test_a_hot_pixel_hides_nothing():
    image = IMAGE.copy()
    image[0, 7] = 1e9
    assert_found(cells(image), TRUTH)


def test_polarity_can_be_given():
    y, x = np.indices(SHAPE)
    squares = (y // 20 + x // 20) % 2
    for polarity, wanted in (("bright", 1), ("dark", 0)):
        assert dice(cells(squares, polarity=polarity).labels == 2, squares == wanted) > 0.9


def test_the_coins_are_counted_and_saved(tmp_path):
    result = segfcm.segment(coins())
    folder = result.save(tmp_path / "out")
    with (folder / "objects.csv").open(encoding="utf-8-sig") as file:
        sizes = [int(row["size_voxels"]) for row in csv.DictReader(file)]
    (saved,) = (path for path in folder.glob("objects.*") if path.suffix != ".csv")
    assert len(sizes) == 24
    assert np.bincount(segfcm.io.read_labels(saved).array.ravel())[1:].tolist() == sizes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clusters": 3}, "leave out --clusters"),
        ({"features": "glcm"}, "leave out --features"),
        ({"restarts": 9}, "restarts has no effect"),
        ({"dab_threshold": 0.2}, "dab_threshold has no effect"),
        ({"objects": "lung"}, "a label from 1 to 2, or a tissue: background, cells"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        cells(IMAGE, **settings)
