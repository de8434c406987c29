"""Seeded properties of a fit, and the solver against the textbook's updates."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from segfcm import FuzzyCMeans
from segfcm.config.solver import SolverSettings
from segfcm.fcm import fitting, mahalanobis
from segfcm.fcm.samples import Samples
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import converge

SEEDS = range(3)
VARIANTS = [{}, {"m": 1.4}, {"metric": "cosine"}, {"metric": "mahalanobis"}, {"robust": True}]
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)


def samples_of(X, **fields):
    return Samples(np.ascontiguousarray(X.T, np.float32), **fields)


def textbook_memberships(costs, m):
    closeness = costs ** (-1 / (m - 1))
    return closeness / closeness.sum(axis=0)


@pytest.mark.parametrize("m", [1.3, 2, 3])
def test_iterations_follow_the_textbook(blobs, m):
    X, _ = blobs()
    weights = np.random.default_rng(0).uniform(0, 2, len(X))
    centers = start = X[:4] + 0.1
    for _ in range(5):
        pull = weights * textbook_memberships(cdist(centers, X, "sqeuclidean"), m) ** m
        centers = pull @ X / pull.sum(axis=1, keepdims=True)
    fitted = converge(samples_of(X, m=m).weighted(weights), start, tolerance=0, max_iter=5)
    assert_allclose(fitted.centers, centers, atol=2e-3)
    assert (fitted.stop, len(fitted.objectives)) == ("max_iter", 5)


@pytest.mark.parametrize(("m", "size"), [(2, 1), (1.5, 3), (2, 4), (2, 9)])
def test_gustafson_kessel_sweep_follows_the_textbook(blobs, monkeypatch, m, size):
    monkeypatch.setattr(mahalanobis, "_RIDGE", 0)
    X, _ = blobs(rows=1300, features=size)
    rng = np.random.default_rng(0)
    centers, weights, roots = (
        X[:4] + 0.1,
        rng.uniform(0, 2, len(X)),
        rng.normal(size=(4, size, size)),
    )
    norms = roots @ roots.transpose(0, 2, 1) + np.eye(size)
    costs = np.einsum("knf,kfg,kng->kn", X - centers[:, None], norms, X - centers[:, None])
    pull = weights * textbook_memberships(costs, m) ** m
    problem = mahalanobis.GustafsonKessel(samples_of(X, m=m).weighted(weights), norms)
    moved, _, objective = problem.iterate(centers)
    assert_allclose(moved, pull @ X / pull.sum(axis=1, keepdims=True), atol=2e-3)
    assert objective == pytest.approx((pull * costs).sum(), rel=1e-3)
    for norm, own in zip(problem.norms, pull, strict=True):
        covariance = np.atleast_2d(np.cov(X.T, aweights=own, ddof=0))
        expected = np.linalg.inv(covariance) * np.linalg.det(covariance) ** (1 / size)
        assert_allclose(norm, expected, atol=2e-3 * np.abs(expected).max())


def test_distances_match_scipy(blobs):
    X, _ = blobs(rows=70_000)
    assert_allclose(samples_of(X).distances(X[:3]), cdist(X[:3], X, "sqeuclidean"), atol=1e-3)


def test_leaps_reach_the_same_centres_sooner():
    X = np.random.default_rng(0).random((600, 1))
    plain, leaping = (
        converge(samples_of(X), X[:4], tolerance=1e-5, max_iter=500, extrapolate=leap)
        for leap in (False, True)
    )
    assert_allclose(leaping.centers, plain.centers, atol=1e-3)
    assert len(leaping.objectives) < 0.7 * len(plain.objectives)


@each_variant
@pytest.mark.parametrize("seed", SEEDS)
def test_memberships_sum_to_one_and_give_the_labels(blobs, seed, variant):
    X, _ = blobs(seed)
    model = FuzzyCMeans(4, **variant).fit(X)
    u = model.predict_proba(np.vstack([X, model.cluster_centers_]))
    assert u.min() >= 0
    assert_allclose(u.sum(axis=1), 1, atol=1e-5)
    assert_array_equal(u[:-4].argmax(axis=1), model.labels_)
    assert_allclose(u[-4:], np.eye(4), atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS[:4], ids=str)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_objective_does_not_rise(blobs, seed, variant):
    X, _ = blobs(seed, gap=2)
    objectives = FuzzyCMeans(4, init=X[:4], **variant).fit(X).objectives_
    assert len(objectives) > 5
    assert (objectives[1:] <= objectives[:-1] * (1 + 1e-5)).all()


@pytest.mark.parametrize("variant", VARIANTS[:4], ids=str)
@pytest.mark.parametrize("seed", SEEDS)
def test_weights_equal_repeats(blobs, seed, variant):
    X, _ = blobs(seed)
    times = np.random.default_rng(seed).integers(4, size=len(X))
    weighted = FuzzyCMeans(4, **variant).fit(X, sample_weight=times)
    repeated = FuzzyCMeans(4, **variant).fit(X.repeat(times, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=2e-3)
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-4)


@pytest.mark.parametrize("variant", [{}, {"metric": "mahalanobis"}, {"robust": True}], ids=str)
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9), (1e-3, -5e4)])
def test_scale_and_offset_do_not_matter(blobs, scale, offset, variant):
    X, _ = blobs()
    plain, moved = (FuzzyCMeans(4, **variant).fit(table) for table in (X, X * scale + offset))
    assert_array_equal(moved.labels_, plain.labels_)
    assert_allclose((moved.cluster_centers_ - offset) / scale, plain.cluster_centers_, atol=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_does_not_matter_even_with_many_optima(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((800, 2))
    first, second = (FuzzyCMeans(11, n_init=1).fit(table) for table in (X, rng.permutation(X)))
    assert_allclose(first.cluster_centers_, second.cluster_centers_, atol=1e-3)


@each_variant
def test_threads_change_nothing(blobs, variant):
    X, _ = blobs(rows=250_000)
    one, three = (FuzzyCMeans(4, threads=threads, **variant).fit(X) for threads in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert_array_equal(one.labels_, three.labels_)


@each_variant
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_inputs_stay_untouched(blobs, variant, dtype):
    X = np.asfortranarray(blobs()[0], dtype)
    inputs = (X, np.ones(len(X), dtype), X[:4].copy())
    copies = [each.copy() for each in inputs]
    FuzzyCMeans(4, init=inputs[2], **variant).fit(X, sample_weight=inputs[1]).predict(X)
    for given, copy in zip(inputs, copies, strict=True):
        assert_array_equal(given, copy)
        assert given.flags.writeable


def test_restarts_find_all_of_eight_clusters(blobs, accuracy):
    for seed in range(25):
        X, truth = blobs(seed, rows=5000, features=12, clusters=8, gap=3)
        assert accuracy(truth, FuzzyCMeans(8, random_state=seed).fit(X).labels_) > 0.999


def test_a_small_far_cluster_survives_the_sampling():
    X = np.random.default_rng(0).normal(size=(100_000, 1))
    X[:50_000] += 6
    X[500:510] += 500
    assert np.bincount(FuzzyCMeans(3).fit(X).labels_)[2] == 10


def test_a_far_row_does_not_end_the_fit_early(iris):
    alone = FuzzyCMeans(3).fit(iris[0]).cluster_centers_
    beside = FuzzyCMeans(4).fit(np.vstack([iris[0], [1e9] * 4])).cluster_centers_
    assert_allclose(beside[:3], alone, atol=5e-3)


def test_a_value_seen_once_is_a_distinct_value():
    X = np.zeros((300_000, 1))
    X[::2], X[12_345] = 1, 0.5
    assert_allclose(FuzzyCMeans(3).fit(X).cluster_centers_[:, 0], [0, 0.5, 1], atol=1e-6)
    with pytest.raises(TooFewValuesError, match="only 3 distinct values"):
        FuzzyCMeans(4).fit(X)


@pytest.mark.parametrize("options", [{}, {"metric": "mahalanobis"}, {"robust": True}], ids=str)
def test_masked_samples_move_no_centre(blobs, options):
    X, _ = blobs()
    both = np.vstack([X, X + 100])
    masked = samples_of(both, mask=np.arange(len(both)) < len(X))
    options = SolverSettings(**options)
    fitted = fitting.fit(masked, 4, options)
    assert_allclose(fitted.centers, fitting.fit(samples_of(X), 4, options).centers, atol=1e-3)
    assert not fitting.memberships(masked, fitted, options)[:, len(X) :].any()


@pytest.mark.parametrize("init", ["k-means++", "random", "density", "quantum"])
def test_fixed_centres_stay_and_the_others_are_seeded(init):
    X = np.repeat([0.0, 1, 2], 50)[:, None] + np.linspace(-0.05, 0.05, 150)[:, None]
    start, fixed = np.array([[np.nan], [1.1], [np.nan]]), np.array([False, True, False])
    fitted = fitting.fit(samples_of(X), 3, SolverSettings(init=init), start=start, fixed=fixed)
    assert fitted.centers[1, 0] == 1.1
    assert_allclose(np.sort(fitted.centers[:, 0]), [0, 1.1, 2], atol=0.05)


def test_coincident_starts_are_reseeded(blobs, accuracy):
    X, truth = blobs()
    fitted = fitting.fit(samples_of(X), 4, SolverSettings(), start=X[[0, 0, 0, 0]])
    assert not fitted.warnings
    assert accuracy(truth, cdist(X, fitted.centers).argmin(axis=1)) > 0.99


@pytest.mark.filterwarnings("error")
def test_a_high_m_is_not_taken_for_coincidence(blobs):
    assert FuzzyCMeans(4, m=10).fit(blobs(features=1)[0]).converged_


def test_a_cluster_that_stays_empty_is_reported(blobs):
    X, _ = blobs()
    start, fixed = np.vstack([X[:2], [900, 0, 0]]), np.array([False, False, True])
    fitted = fitting.fit(samples_of(X), 3, SolverSettings(), start=start, fixed=fixed)
    assert fitted.warnings == ("1 of 3 clusters stayed empty; ask for fewer clusters",)


def test_the_image_path_imports_neither_scipy_nor_scikit_learn():
    code = (
        "import sys, numba; before = set(sys.modules); import segfcm.fcm.fitting;"
        "print([m for m in set(sys.modules) - before if m.startswith(('scipy', 'sklearn'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
