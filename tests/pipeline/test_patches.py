import numpy as np
import pytest

from segfcm.pipeline import patches


@pytest.mark.parametrize("shape", [(9, 10, 11), (1, 10, 11), (3, 2, 11)])
@pytest.mark.parametrize("dtype", [bool, np.uint16, np.float32])
def test_patches_are_those_of_a_volume_padded_with_zeros(shape, dtype):
    volume = np.random.default_rng(0).integers(0, 9, shape).astype(dtype)
    size, middles = patches.patch_size(shape, 5), np.argwhere(np.ones(shape))
    padded = np.pad(volume, 6)
    corners = middles + 6 - patches.patch_middle(size)
    expected = [padded[*map(slice, corner, corner + size)] for corner in corners]
    found = patches.cut(volume, list(middles.T), size)
    np.testing.assert_array_equal(found, np.array(expected), strict=True)
    assert patches.cut(volume, list(middles[:0].T), size).shape == (0, *size)
