import itertools

import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from segfcm import InputError
from segfcm.features import GLCM_PROPERTIES, glcm_features
from segfcm.features.glcm import cooccurrence
from segfcm.features.pooling import PoolingBlocks, directions
from segfcm.grid import Grid

ANGLES = np.pi * np.array([0, 0.75, 0.5, 0.25])
FLAT = [0, 1, 1, 0, 1]


def properties(matrices):
    return np.array([graycoprops(matrices, name)[0] for name in GLCM_PROPERTIES]).T


def by_counting(grey, mask, box, step, levels):
    """The properties of one window and direction, pair by pair; None if there is no pair."""
    grey, mask, matrix = grey[box], mask[box], np.zeros((levels, levels))
    for place in np.argwhere(mask):
        other = place + step
        if (other >= 0).all() and (other < grey.shape).all() and mask[*other]:
            matrix[grey[*place], grey[*other]] += 1
    return properties((matrix + matrix.T)[:, :, None, None])[0] if matrix.any() else None


def around(first, last):
    return tuple(slice(max(a, 0), b + 1) for a, b in zip(first, last, strict=True))


@pytest.mark.parametrize(("levels", "radius"), [(2, 1), (8, 3), (32, 20)])
def test_every_window_equals_scikit_image(levels, radius):
    grey = np.random.default_rng(0).integers(0, levels, (9, 12), np.uint8)
    grey[:5, :5] = 1
    ours = glcm_features(grey, radius, levels=levels, limits=(0, levels), directional=True)
    for place in np.argwhere(np.ones_like(grey)):
        window = grey[around(place - radius, place + radius)]
        expected = properties(graycomatrix(window, [1], ANGLES, levels, symmetric=True))
        np.testing.assert_allclose(ours[:, *place], expected.ravel(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("spacing", "reach", "count"), [((1, 1, 1), 2, 13), ((5, 1, 1), 0, 4)])
@pytest.mark.parametrize("distance", [1, 2])
def test_a_masked_volume_equals_counting(spacing, reach, count, distance):
    rng = np.random.default_rng(1)
    grey, mask = rng.integers(0, 6, (4, 5, 7)), rng.random((4, 5, 7)) < 0.6
    given = {"levels": 6, "limits": (0, 6), "distance": distance, "mask": mask, "spacing": spacing}
    mean, each = (glcm_features(grey, 2, directional=d, **given) for d in (False, True))
    steps = directions(Grid(mask, spacing), distance)
    assert len(steps) == count
    assert not each[:, ~mask].any()
    for place in np.argwhere(mask)[::5]:
        box = around(place - [reach, 2, 2], place + np.array([reach, 2, 2]))
        found = [by_counting(grey, mask, box, step, 6) for step in steps]
        expected = [FLAT if one is None else one for one in found]
        np.testing.assert_allclose(each[:, *place], np.ravel(expected), atol=1e-5)
        seen = [one for one in found if one is not None] or [FLAT]
        np.testing.assert_allclose(mean[:, *place], np.mean(seen, axis=0), atol=1e-5)


def test_a_cell_is_measured_with_a_margin_around_it():
    grey = np.random.default_rng(2).integers(0, 8, (1, 16, 20))
    grid = Grid(np.ones(grey.shape, bool))
    features = list(
        cooccurrence(np.float32(grey + 0.5) / 8, PoolingBlocks(grid, np.array([1, 4, 4])), 8)
    )
    for (k, step), y, x in itertools.product(enumerate(directions(grid, 1)), range(4), range(5)):
        box = around((0, 4 * y - 1, 4 * x - 1), (0, 4 * y + 4, 4 * x + 4))
        entropy = by_counting(grey, grid.mask, box, step, 8)[3]
        assert features[5 * k + 3][0, y, x] == pytest.approx(entropy, abs=1e-5)


def test_channels_are_measured_apart_and_on_their_own_range():
    image = np.random.default_rng(3).integers(0, 200, (10, 11))
    both = glcm_features(np.dstack([image, 4 * image.T.reshape(10, 11) - 64]), channel_axis=-1)
    np.testing.assert_allclose(both[:5], glcm_features(image))
    np.testing.assert_allclose(both[5:], glcm_features(image.T.reshape(10, 11)))


@pytest.mark.parametrize("wrong", [{"levels": 1}, {"distance": 4}, {"limits": (1, 1)}])
def test_impossible_arguments_are_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        glcm_features(np.eye(8), **wrong)
