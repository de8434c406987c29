import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from segfcm import InputError
from segfcm.fcm import FuzzyEquivalence, similarity

NAIVE = {
    "cosine": lambda X: 1 - cdist(X, X, "cosine"),
    "correlation": lambda X: (1 + np.corrcoef(X)) / 2,
    "max-min": lambda X: cdist(X, X, lambda a, b: np.minimum(a, b).sum() / np.maximum(a, b).sum()),
}
each_kind = pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])


def squared_until_stable(relation):
    while True:
        squared = np.minimum(relation[:, :, None], relation[None]).max(axis=1)
        if (squared <= relation).all():
            return relation
        relation = np.maximum(relation, squared)


@each_kind
@pytest.mark.parametrize("measure", NAIVE)
def test_similarity_closure_and_cuts_match_their_definitions(kind, measure):
    X = np.random.default_rng(0).uniform(-1, 1, (40, 12)).clip(0)
    assert_allclose(similarity(kind(X), measure), NAIVE[measure](X), atol=1e-12)
    closure = squared_until_stable(similarity(X, measure))
    equivalence = FuzzyEquivalence.of_table(kind(X), measure)
    assert_allclose(equivalence.closure(), closure, atol=1e-12)
    for level in (0, 0.45, 0.7, 0.8, 1):
        labels = equivalence.cut(level)
        assert_array_equal(labels[:, None] == labels, closure >= level)
    assert [equivalence.cut(equivalence.level_for(k)).max() + 1 for k in (1, 7, 40)] == [1, 7, 40]


@each_kind
def test_a_graph_in_several_parts(kind):
    graph = sparse.random_array((30, 30), density=0.03, rng=0).toarray()
    closure = squared_until_stable(np.maximum(np.maximum(graph, graph.T), np.eye(30)))
    assert (closure == 0).any()
    assert_allclose(FuzzyEquivalence.of_relation(kind(graph)).closure(), closure)


@pytest.mark.parametrize("measure", NAIVE)
def test_copies_are_joined_at_level_one(measure):
    X = np.random.default_rng(0).random((20, 5))
    labels = FuzzyEquivalence.of_table(np.vstack([X, X]), measure).cut(1)
    assert_array_equal(labels, np.tile(np.arange(20), 2))


def test_opposite_rows_are_least_similar():
    assert_allclose(similarity([[1, 0], [-1, 0], [0, 1]])[0], [1, 0, 0.5])


@pytest.mark.parametrize("index", ["silhouette", "davies-bouldin"])
def test_the_best_level_finds_the_groups(accuracy, index):
    truth = np.arange(120) % 4
    X = 20 * np.eye(4)[truth] + np.random.default_rng(0).normal(size=(120, 4))
    equivalence = FuzzyEquivalence.of_table(X)
    assert accuracy(truth, equivalence.cut(equivalence.best_level(X, index))) == 1


def test_bad_input_is_named():
    with pytest.raises(InputError, match="0 or more"):
        similarity([[1, -1], [0, 1]], "max-min")
    with pytest.raises(InputError, match="NaN"):
        FuzzyEquivalence.of_table([[1, np.nan], [0, 1]])
    with pytest.raises(InputError, match="from 0 to 1"):
        FuzzyEquivalence.of_relation([[0, 3], [3, 0]])
