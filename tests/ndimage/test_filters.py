import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from segfcm.ndimage.filters import blur, correlate
from segfcm.ndimage.resampling import enlarge

# The large ones are cut into strips, some of which span two planes.
SHAPES = [(3, 40), (600, 460), (3, 7), (5, 12, 9), (3, 260, 270)]


@pytest.mark.parametrize("shape", SHAPES)
def test_blur_equals_scipy(shape):
    array, spacing = np.random.default_rng(0).random(shape), (3.0, 2.0, 0.8)[-len(shape) :]

    def zero_padded(values):
        return ndimage.gaussian_filter(values, 1.5 / np.array(spacing), mode="constant", truncate=3)

    assert_allclose(blur(array, 1.5, spacing, zero_border=True), zero_padded(array), atol=1e-5)
    mean = zero_padded(array) / zero_padded(np.ones(shape))
    assert_allclose(blur(array, 1.5, spacing), mean, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES[3:])
def test_any_stencil_equals_scipy(shape):
    rng = np.random.default_rng(0)
    volume, stencil = rng.random(shape, np.float32), rng.random((3, 3, 5), np.float32)
    found = correlate(volume, np.argwhere(stencil) - [1, 1, 2], stencil.ravel())
    assert_allclose(found, ndimage.correlate(volume, stencil, mode="constant"), rtol=1e-5)


@pytest.mark.parametrize(("shape", "blocks"), [((4, 5), (3, 2)), ((3, 4, 5), (2, 1, 4))])
def test_enlarging_equals_scipy(shape, blocks):
    array = np.random.default_rng(0).random(shape)
    expected = ndimage.zoom(array, blocks, order=1, mode="nearest", grid_mode=True)
    assert_allclose(enlarge(array, blocks, expected.shape), expected, atol=1e-6)
