"""Each kernel against its obvious version, on the device that SEGFCM_TEST_DEVICE names."""

import os

import naive
import numpy as np
import pytest

from segfcm.grid import Grid, box_offsets
from segfcm.kernels import formulas, on_device
from segfcm.kernels.cpu import tiles
from segfcm.kernels.cpu.median import median_filter

kernels = on_device(os.environ.get("SEGFCM_TEST_DEVICE", "cpu"))
up, down = kernels.upload, kernels.download


@pytest.fixture(params=[(1, 9, 11), (4, 5, 7)], ids=["slice", "volume"])
def scene(request, monkeypatch):
    # Small tiles put seams inside these small images.
    monkeypatch.setattr(tiles, "_VOLUME_TILE", (2, 3, 4))
    monkeypatch.setattr(tiles, "_PLANE_TILE", (1, 4, 6))
    rng = np.random.default_rng(0)
    mask = rng.random(request.param) > 0.15
    return (rng.random((2, *mask.shape)) * mask).astype("f4"), mask, rng


def soft(mask, rng):
    return (np.moveaxis(rng.dirichlet([1, 1, 1], mask.shape), -1, 0) * mask).astype("f4", "C")


def test_power_is_accurate_over_the_whole_range():
    for x in np.geomspace(1e-5, 1, 200, dtype="f4"):
        for exponent in np.float32([0.3, 1.3, 3.3]):
            assert formulas.power(x, exponent) == pytest.approx(float(x) ** exponent, rel=2e-5)


@pytest.mark.parametrize("m", [2, 1.3])
@pytest.mark.parametrize("penalty_rows", [0, 1, 3])
def test_fcm_pass(m, penalty_rows):
    rng, n = np.random.default_rng(1), 1100
    data, v = rng.normal(size=(5, n)).astype("f4"), rng.normal(size=(3, 5)).astype("f4")
    data[:, 5] = v[1]
    extras, cost = {}, naive.distances(data.astype(float), v)
    u, weights = naive.memberships(cost, m), 1
    if penalty_rows:
        extras = {
            "penalty": rng.random((penalty_rows, n), "f4"),
            "prior": rng.random((3, n), "f4"),
            "weights": rng.random(n, "f4"),
            "mask": (rng.random(n) > 0.2) & (np.arange(n) // 512 != 1),
        }
        cost, weights = cost + extras["penalty"], extras["weights"]
        u = naive.memberships(cost, m) * extras["prior"]
        u = u / u.sum(axis=0) * extras["mask"]
    out, labels = kernels.zeros((3, n)), up(np.zeros(n, np.int32))
    given = {name: up(value) for name, value in extras.items()}
    sums = kernels.fcm_pass(up(data), v, m, memberships=out, labels=labels, **given)
    np.testing.assert_allclose(down(out), u, atol=1e-5)
    np.testing.assert_array_equal(down(labels), u.argmax(axis=0))
    np.testing.assert_array_equal(kernels.strongest(out), (u.argmax(axis=0) + 1) * u.any(axis=0))
    np.testing.assert_allclose(
        sums[:, :5] / sums[:, 5:6], naive.centers(data, u, m, weights), atol=1e-5
    )
    assert sums[:, 6].sum() == pytest.approx((u**m * weights * cost).sum(), rel=1e-5)


def test_take(scene):
    rows, index = scene[0].reshape(2, -1), np.array([7, 0, 50])
    np.testing.assert_array_equal(kernels.take(up(rows), index), rows[:, index])


@pytest.mark.parametrize("mean", [False, True])
def test_neighbour_sum(scene, mean):
    x, mask, _ = scene
    distance = np.linalg.norm(box_offsets(np.ones(3, int)), axis=1).reshape(3, 3, 3)
    out = kernels.zeros(x.shape)
    stencil = ((distance > 0) / (1 + distance)).astype("f4")
    kernels.neighbour_sum(up(x), up(mask), stencil, out, mean=mean)
    expected = naive.over_neighbours(x, mask, lambda r: 1 / (1 + r), mean)
    np.testing.assert_allclose(down(out), expected, atol=1e-5)


@pytest.mark.parametrize("m", [2, 1.5])
def test_neighbour_terms(scene, m):
    x, mask, rng = scene
    data, u, v = x.reshape(2, -1), soft(mask, rng).reshape(3, -1), rng.random((3, 2))
    out = kernels.zeros(u.shape)
    kernels.dissent_maps(up(data), v, up(u), up(mask.ravel()), m, out)
    expected = (1 - u) ** m * naive.distances(data, v) * mask.ravel()
    np.testing.assert_allclose(down(out), expected, atol=1e-5)
    maps, out = u.reshape(3, *mask.shape), out.reshape(3, *mask.shape)
    kernels.rival_sums(up(maps), np.full(3, 0.5, "f4"), m, out)
    expected = naive.over_neighbours((maps**m).sum(axis=0) - maps**m, mask, lambda r: (r == 1) / 2)
    np.testing.assert_allclose(down(out) * mask, expected, atol=1e-5)


def test_mrf_iterations(scene):
    _, mask, rng = scene
    evidence, coupling = soft(mask, rng), np.float32([0.2, 0.5, 0.7])
    evidence[0, 0, :2] = 0
    beliefs = down(kernels.mrf_iterations(up(evidence), 2, coupling=coupling, floor=0.02))
    np.testing.assert_allclose(beliefs, naive.mean_field(evidence, coupling, 0.02, 2), atol=1e-5)
    assert not beliefs[0, 0, :2].any()


@pytest.mark.parametrize("grain", [1, 2])
def test_non_local_means(scene, grain):
    (volume, guide), mask, _ = scene
    patch = Grid(mask).fine_axes * grain
    offsets = np.array([[0, 0, 1], [0, 1, -1], [1, -1, 0], [1, 1, 2]]) * patch
    offsets, out = offsets[offsets.any(axis=1)], kernels.zeros(mask.shape)
    kernels.non_local_means(up(volume), up(mask), offsets, patch, 0.1, 5.0, out)
    expected = naive.non_local_means(volume, mask, offsets, patch, 0.1, 5.0)
    np.testing.assert_allclose(down(out), expected, atol=1e-5)
    kernels.guided_mean(up(volume), up(guide), up(mask), offsets, 4.0, out)
    expected = naive.guided_mean(volume, guide, mask, offsets, 4.0)
    np.testing.assert_allclose(down(out), expected, atol=1e-5)


def test_median(scene):
    x, mask, _ = scene
    np.testing.assert_array_equal(median_filter(x, Grid(mask)), naive.median(x, mask))


def test_a_large_array_survives_the_round_trip():
    array = np.arange(17_000_001, dtype=np.int32)
    assert np.array_equal(down(up(array)), array)
