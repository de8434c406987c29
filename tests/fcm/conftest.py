import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris


@pytest.fixture(scope="session")
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture(scope="session")
def accuracy():
    def matched(truth, labels):
        table = np.zeros((truth.max() + 1, labels.max() + 1))
        np.add.at(table, (truth, labels), 1)
        return table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)

    return matched


@pytest.fixture(scope="session")
def blobs():
    def make(seed=0, rows=600, features=3, clusters=4, gap=5.0):
        rng = np.random.default_rng(seed)
        modes = np.stack([rng.permutation(clusters) * gap for _ in range(features)], axis=1)
        truth = rng.integers(clusters, size=rows)
        return modes[truth] + rng.normal(size=(rows, features)), truth

    return make


@pytest.fixture(scope="session")
def documents():
    """TF-IDF rows of 40 words, a third from the document's topic and the rest common to all."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, count, terms = np.random.default_rng(0), 600, 3000
    truth, odds = rng.integers(4, size=count), 1 / np.arange(1, terms + 1)
    words = rng.choice(terms, (count, 40), p=odds / odds.sum())
    topics = np.array([rng.permutation(terms) for _ in range(4)])
    words[:, :14] = topics[truth[:, None], words[:, :14]]
    counts = sparse.coo_array((np.ones(words.size), (np.arange(words.size) // 40, words.ravel())))
    return TfidfTransformer().fit_transform(counts.tocsr()), truth
