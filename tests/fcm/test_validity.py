import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

from segfcm import InputError, fcm


def test_partition_indices_at_their_extremes():
    crisp, even = np.eye(4), np.full((5, 4), 0.25)
    assert (fcm.partition_coefficient(crisp), fcm.partition_entropy(crisp)) == (1, 0)
    assert fcm.partition_coefficient(even) == 0.25
    assert fcm.partition_entropy(even) == pytest.approx(np.log(4))


def test_xie_beni_by_hand():
    index = fcm.xie_beni([[0], [4]], [[0.9, 0.1], [0.2, 0.8]], [[1], [3]])
    assert index == pytest.approx((0.81 + 0.09 + 0.36 + 0.64) / 2 / 4)
    assert fcm.xie_beni([[0], [4]], np.full((2, 2), 0.5), [[2], [2]]) == np.inf


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_hard_indices_match_scikit_learn(iris, kind):
    X, truth = iris
    expected = metrics.davies_bouldin_score(X, truth), metrics.silhouette_score(X, truth)
    found = fcm.davies_bouldin(kind(X), truth), fcm.silhouette(kind(X), truth)
    assert found == pytest.approx(expected, rel=1e-4)


def test_the_silhouette_of_many_rows_is_sampled(blobs):
    X, truth = blobs(rows=300_000)
    expected = metrics.silhouette_score(X[:2000], truth[:2000])
    assert fcm.silhouette(X, truth) == pytest.approx(expected, abs=0.02)


def test_transposed_memberships_and_lone_clusters_are_refused(iris):
    with pytest.raises(InputError, match=r"\(n, clusters\)"):
        fcm.partition_coefficient(np.full((3, 150), 1 / 3))
    with pytest.raises(InputError, match="2 clusters"):
        fcm.davies_bouldin(iris[0], np.zeros(150))
