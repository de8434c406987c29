import numpy as np
import pytest
import pywt
from scipy import ndimage

from segfcm import InputError, features
from segfcm.features.filter_bank import derivative_energies
from segfcm.features.pooling import ENERGY_FLOOR, PoolingBlocks
from segfcm.features.wavelet import wavelet_energies
from segfcm.grid import Grid
from segfcm.ndimage.filters import LocalMean
from segfcm.parallel import limit_threads

ENERGIES = [features.filter_bank_features, features.wavelet_features]


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def each_voxel(volume):
    return PoolingBlocks(Grid(np.ones(volume.shape, bool)), np.ones(3, np.intp))


def test_local_mean_equals_scipy_inside_a_mask():
    mask = noise(9, 20, 31) > 0.3
    volume = noise(31, 20, 9).T * mask
    total, weight = (
        ndimage.gaussian_filter(each * 1.0, (1, 2, 2), mode="constant", truncate=3)
        for each in (volume, mask)
    )
    ours = LocalMean(mask, 2, (2, 1, 1))(np.ascontiguousarray(volume))
    np.testing.assert_allclose(ours, total / weight * mask, atol=1e-5)


def test_cells_average_and_interpolate_only_what_is_inside():
    mask = noise(5, 9, 14) > 0.4
    mask[:, :4, :4] = False
    pooling, volume = PoolingBlocks(Grid(mask), np.array([2, 4, 4])), noise(14, 9, 5).T
    means = pooling.mean(volume)
    for cell in np.ndindex(pooling.shape):
        box = tuple(slice(i * n, (i + 1) * n) for i, n in zip(cell, pooling.size, strict=True))
        assert pooling.grid.mask[cell] == mask[box].any()
        assert means[cell] == pytest.approx(volume[box][mask[box]].sum() / max(mask[box].sum(), 1))
    places = (np.indices(mask.shape) + 0.5) / pooling.size[:, None, None, None] - 0.5
    total, weight = (
        ndimage.map_coordinates(each * 1.0, places, order=1, mode="nearest")[mask]
        for each in (means, pooling.grid.mask)
    )
    enlarged = pooling.enlarge(means[None])[0]
    np.testing.assert_allclose(enlarged[mask], total / weight, atol=1e-5)
    assert not enlarged[~mask].any()


def test_the_filter_bank_holds_differences_of_gaussians():
    image = noise(40, 40)
    ours = np.exp(list(derivative_energies(image[None], each_voxel(image[None])))) - ENERGY_FLOOR
    smooth = ndimage.gaussian_filter(image, 2, truncate=3)
    for index, source, taps, axis in (
        (0, image, [-1, 0, 1], 1),
        (5, image, [1, -2, 1], 0),
        (17, smooth, [1, 0, -2, 0, 1], 1),
    ):
        expected = ndimage.correlate1d(source, taps, axis) ** 2
        np.testing.assert_allclose(ours[index, 0, 8:-8, 8:-8], expected[8:-8, 8:-8], atol=1e-5)


@pytest.mark.parametrize("shape", [(32, 32), (24, 24, 24)])
def test_wavelet_bands_equal_pywavelets(shape):
    image = noise(*shape)
    volume = image.reshape(-1, *shape[-2:])
    ours = np.exp(list(wavelet_energies(volume, each_voxel(volume)))).reshape(3, -1, *shape)
    inner = (slice(8, -8),) * len(shape)
    for level, bands in enumerate(pywt.swtn(image, "haar", 3, norm=True, trim_approx=True)[:0:-1]):
        for band, key in zip(ours[level], sorted(bands), strict=True):
            centred = np.roll(bands[key], 2**level - 1, range(len(shape)))
            np.testing.assert_allclose(band[inner], centred[inner] ** 2 + ENERGY_FLOOR, atol=1e-6)


@pytest.mark.parametrize("measure", ENERGIES)
def test_neither_the_mask_nor_the_border_looks_like_an_edge(measure):
    y, x = np.mgrid[:256, :256]
    disc = np.hypot(y - 128, x - 140) < 122
    found = measure(np.where(disc, 100 + noise(256, 256), 1e6), mask=disc)
    rim = disc & ~ndimage.binary_erosion(disc, iterations=4)
    assert not found[:, ~disc].any()
    assert np.abs(found[:, rim].mean(axis=1) - found[:, disc].mean(axis=1)).max() < 0.4


@pytest.mark.parametrize("measure", ENERGIES)
def test_energies_are_in_the_image_s_units(measure):
    image = noise(40, 50)
    np.testing.assert_allclose(measure(10 * image), measure(image) + np.log(100), atol=1e-3)


@pytest.mark.parametrize("measure", ENERGIES)
def test_scale_is_a_length(measure):
    image = noise(64, 64)
    zoomed = measure(np.kron(image, np.ones((3, 3))), scale=1.5, spacing=(0.5, 0.5))
    np.testing.assert_allclose(zoomed[:, 1::3, 1::3], measure(image), atol=1e-3)


@pytest.mark.parametrize("measure", [*ENERGIES, features.glcm_features])
def test_thick_slices_are_measured_one_by_one(measure):
    volume = noise(3, 40, 40)
    volume[:, 0, :2] = 0, 1
    found = measure(volume, spacing=(50, 1, 1))
    np.testing.assert_allclose(found[:, 1], measure(volume[1]), atol=1e-3)


@pytest.mark.parametrize("measure", [*ENERGIES, features.glcm_features])
@pytest.mark.parametrize("shape", [(1, 2), (9, 1), (3, 3), (2, 2, 2), (5, 1, 7)])
def test_tiny_images_give_finite_features(measure, shape):
    found = measure(noise(*shape))
    assert found.shape[1:] == shape
    assert np.isfinite(found).all()


@pytest.mark.parametrize("measure", [*ENERGIES, features.glcm_features])
def test_threads_change_nothing(measure):
    image = noise(700, 800)
    with limit_threads(1):
        alone = measure(image)
    with limit_threads(3):
        np.testing.assert_array_equal(measure(image), alone)


@pytest.mark.parametrize("measure", [*ENERGIES, features.glcm_features])
def test_an_empty_mask_is_refused(measure):
    with pytest.raises(InputError, match="mask is empty"):
        measure(noise(8, 8), mask=np.zeros((8, 8)))


def test_every_export_is_there():
    for name in set(features.__all__) - {"GLCM_PROPERTIES"}:
        assert callable(getattr(features, name))
