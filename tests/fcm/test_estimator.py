import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import skfuzzy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from segfcm import FuzzyCMeans, InputError
from segfcm.fcm.samples import Samples
from segfcm.fcm.sparse import SparseSamples

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{}, {"metric": "mahalanobis"}, {"robust": True, "n_clusters": 4}], ids=str
)
def test_scikit_learn_accepts_it(options):
    exempt = {
        f"check_sample_weight_equivalence_on_{kind}_data": "as for KMeans, seeding is random"
        for kind in ("dense", "sparse")
    }
    check_estimator(FuzzyCMeans(**options), expected_failed_checks=exempt)


def test_centres_match_scikit_fuzzy_on_iris(iris):
    theirs = skfuzzy.cmeans(iris[0].T, 3, 2, 1e-9, 1000, seed=0)[0]
    ours = FuzzyCMeans(3).fit(iris[0]).cluster_centers_
    assert_allclose(ours, theirs[theirs[:, 0].argsort()], atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"init": init} for init in ("k-means++", "random", "density", "quantum")]
    + [{"metric": metric} for metric in ("cosine", "mahalanobis")],
    ids=str,
)
def test_iris_on_every_seed(iris, accuracy, options):
    for seed in range(10):
        labels = FuzzyCMeans(3, random_state=seed, **options).fit_predict(iris[0])
        assert accuracy(iris[1], labels) >= 0.89


@pytest.mark.parametrize(("low", "high"), [(-20, 30), (15, 30), (-1e7, 1e7)])
def test_far_outliers_move_no_robust_centre(iris, accuracy, low, high):
    for seed in range(5):
        X = np.vstack([iris[0], np.random.default_rng(seed).uniform(low, high, (38, 4))])
        model = FuzzyCMeans(3, robust=True, random_state=seed).fit(X)
        assert accuracy(iris[1], model.labels_[:150]) >= 0.88
        assert model.outlier_scores_[:150].max() < 1 < model.outlier_scores_[150:].min()
        assert_allclose(model.outlier_score(X), model.outlier_scores_)
    assert accuracy(iris[1], FuzzyCMeans(3).fit_predict(X)[:150]) < 0.7


def test_mahalanobis_separates_long_parallel_clusters(accuracy):
    truth = np.arange(600) % 2
    X = np.random.default_rng(0).normal(size=(600, 2)) * [10, 0.3] + truth[:, None] * [0, 3]
    X = X @ [[0.8, 0.6], [-0.6, 0.8]]
    assert accuracy(truth, FuzzyCMeans(2).fit_predict(X)) < 0.6
    for seed in range(5):
        model = FuzzyCMeans(2, metric="mahalanobis", random_state=seed).fit(X)
        assert accuracy(truth, model.labels_) > 0.99


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_transform_and_score_are_in_the_tables_units(iris, metric):
    X = iris[0] * 40
    model = FuzzyCMeans(3, metric=metric).fit(X)
    distances = cdist(X, model.cluster_centers_, metric)
    assert_allclose(model.transform(X), distances, rtol=1e-3)
    costs = distances if metric == "cosine" else distances**2
    assert model.score(X) == pytest.approx(-(1 / (1 / costs).sum(axis=1)).sum(), rel=1e-4)
    assert model.score(X, sample_weight=0.5) == pytest.approx(-model.objective_ / 2, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"robust": True}], ids=str)
def test_sparse_equals_dense(iris, options):
    X = np.where(iris[0] > 1, iris[0], 0)
    table = sparse.csr_matrix(X)
    dense, kept = (FuzzyCMeans(3, **options).fit(each) for each in (X, table))
    assert_allclose(kept.cluster_centers_, dense.cluster_centers_, atol=5e-3)
    assert_array_equal(dense.predict(table), kept.predict(X))
    assert_array_equal(table.toarray(), X)


def test_a_large_column_costs_no_precision(iris):
    years = sparse.csr_array(np.column_stack([iris[0], np.full(150, 2020)]))
    assert_array_equal(FuzzyCMeans(3).fit_predict(years), FuzzyCMeans(3).fit_predict(iris[0]))
    units = iris[0] * [1e-9, 1e-9, 1e12, 1e-9]
    assert_array_equal(*(FuzzyCMeans(3).fit_predict(X) for X in (units, iris[0][:, 2:3])))


def test_sparse_input_stays_sparse(documents):
    wide = sparse.vstack([documents[0]] * 20)
    FuzzyCMeans(4, metric="cosine").fit(documents[0]).predict(documents[0])
    tracemalloc.start()
    FuzzyCMeans(4, metric="cosine").fit(wide).predict(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 4 * np.prod(wide.shape)


@pytest.mark.filterwarnings("error")
def test_text_needs_no_tuning(documents, accuracy):
    model = FuzzyCMeans(4, metric="cosine").fit(documents[0])
    assert accuracy(documents[1], model.labels_) > 0.95
    assert model.m_ < 1.2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{"n_clusters": 4}, {"n_clusters": "auto"}, {"n_clusters": 4, "metric": "euclidean"}]
)
def test_many_documents_are_started_from_their_embedding(options, accuracy):
    rng = np.random.default_rng(0)
    topics, shape = rng.integers(4, size=12_000), (12_000, 30)
    own = 500 * topics[:, None] + rng.integers(200, size=shape)
    words = np.where(rng.random(shape) < 0.5, own, rng.integers(2000, size=shape))
    X = sparse.csr_array((np.ones(words.size), (np.indices(shape)[0].ravel(), words.ravel())))
    model = FuzzyCMeans(**{"metric": "cosine", **options}).fit(X.sqrt())
    assert model.n_clusters_ == 4 and accuracy(topics, model.labels_) > 0.99
    assert bool(model.count_scores_) == (options["n_clusters"] == "auto")


def test_a_rare_row_among_many_sparse_ones_gets_its_cluster():
    columns = np.append(np.arange(200_000) % 2, 99)
    X = sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)))
    assert sorted(np.bincount(FuzzyCMeans(3).fit_predict(X))) == [1, 100_000, 100_000]


def test_collapsed_centres_warn_with_an_m_that_works(documents, accuracy):
    with pytest.warns(ConvergenceWarning, match="centres coincide at m = 2") as caught:
        FuzzyCMeans(4, m=2, metric="cosine").fit(documents[0])
    m = float(re.search(r"lower m to ([\d.]+)", str(caught[0].message))[1])
    assert (
        accuracy(documents[1], FuzzyCMeans(4, m=m, metric="cosine").fit_predict(documents[0]))
        > 0.95
    )


def test_parameters_may_be_numpy_scalars(iris):
    given = {"m": np.float32(2), "n_init": np.int64(4), "robust": np.False_, "threads": np.int8(1)}
    model = FuzzyCMeans(np.int64(3), random_state=np.uint32(0), **given)
    assert_array_equal(model.fit_predict(iris[0]), FuzzyCMeans(3).fit_predict(iris[0]))


def test_too_few_iterations_warn(iris):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert not FuzzyCMeans(3, max_iter=1).fit(iris[0]).converged_


def test_data_frames_keep_their_names(iris):
    frame = pd.DataFrame(iris[0], columns=list("abcd"))
    model = FuzzyCMeans(3).set_output(transform="pandas").fit(frame)
    assert list(model.transform(frame)) == [f"fuzzycmeans{k}" for k in range(3)]
    with pytest.raises(InputError, match="feature names"):
        model.predict(frame[list("dcba")])
    assert not hasattr(model.fit(iris[0]), "feature_names_in_")


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_sorted_stream_ends_like_one_fit(blobs, kind):
    X, truth = blobs(rows=40_000)
    model = FuzzyCMeans(4).fit(X[:8])
    for batch in np.split(X[truth.argsort()], 10):
        model.partial_fit(kind(batch))
    centers, whole = model.cluster_centers_, FuzzyCMeans(4).fit(X).cluster_centers_
    assert_allclose(centers[centers[:, 0].argsort()], whole, atol=0.08)
    assert len(model.labels_) == len(batch)


def test_clusters_keep_their_numbers_along_a_stream():
    rng, model = np.random.default_rng(0), FuzzyCMeans(2)
    probe, seen = [[0, 0], [0, 9]], set()
    model.fit(rng.normal(size=(100, 2)) + np.tile(probe, (50, 1)))
    for _ in range(20):
        model.partial_fit(rng.normal(size=(100, 2)) + np.tile(probe, (50, 1)))
        seen.add(tuple(model.predict(probe)))
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "m cannot be 1: .*above 1"),
        ({"m": float("nan")}, "m cannot be nan"),
        ({"n_clusters": 2.5}, "n_clusters cannot be 2.5"),
        ({"init": "kmeans"}, "'k-means\\+\\+'"),
        ({"init": [[0, 1]]}, "3 finite centres of 4 features"),
        ({"n_init": 0}, "n_init cannot be 0"),
        ({"threads": 0}, "threads cannot be 0"),
        ({"device": "gpu"}, "'cuda'"),
        ({"metric": "l1"}, "'cosine'"),
        ({"n_clusters": 151}, "n_samples=150"),
        ({"n_clusters": 150}, "only 149 distinct values"),
    ],
)
def test_bad_parameters_are_named(iris, options, message):
    with pytest.raises(InputError, match=message):
        FuzzyCMeans(**{"n_clusters": 3} | options).fit(iris[0])


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e30, "1e.30")]
)
def test_a_bad_value_is_located(iris, kind, value, name):
    X = iris[0].copy()
    X[75, 2] = value
    with pytest.raises(InputError, match=f"{name} in row 75, column 2"):
        FuzzyCMeans().fit(kind(X))


@pytest.mark.parametrize("options", [{}, {"init": "density"}, {"robust": True}], ids=str)
def test_constant_rows_are_refused(options):
    with pytest.raises(InputError, match="constant"):
        FuzzyCMeans(**options).fit(np.full((20, 2), 0.1))


def test_a_pass_over_many_sparse_rows_equals_one_over_dense_rows():
    rng = np.random.default_rng(0)
    table, centers = sparse.random_array((20_000, 9), density=0.3, rng=0), rng.random((3, 9))
    weights = rng.random(20_000, np.float32)
    dense = Samples(np.ascontiguousarray(table.toarray().T, np.float32), 1.7, weights)
    in_parts = SparseSamples(table.tocsr().T, 1.7, weights)
    for found, expected in zip(in_parts.iterate(centers), dense.iterate(centers), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3)
