"""A small dense stand-in for many sparse rows: their coordinates on the leading singular vectors.

The centres of good clusters lie close to the span of those vectors (Drineas et al. 2004). An
iteration costs little there, so that is where the count, the fuzziness and the starts are tried.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from segfcm.fcm.samples import Samples
from segfcm.fcm.subsampling import subsampled

_ROWS, _ROWS_PER_CLUSTER = 8192, 128
_SPARE_AXES, _POWER_ITERATIONS = 14, 2


def embedded(
    samples: Samples, clusters: int, seed: int
) -> tuple[Samples, NDArray[np.float64]] | None:
    """Embed a draw of `samples`, if they are sparse and so many and so wide that it pays.

    Returns the embedded samples, and the axes, (rank, features), that take their centres back.
    """
    rows, rank = max(_ROWS, _ROWS_PER_CLUSTER * clusters), clusters + _SPARE_AXES
    features = samples.data.shape[0]
    if not sparse.issparse(samples.data) or len(samples) <= rows or features <= 4 * rank:
        return None
    few = subsampled(samples, rows, np.random.default_rng(seed))
    table = sparse.csr_array(few.data.T * np.sqrt(few.amounts)[:, None])
    _, _, axes = randomized_svd(
        table, rank, n_oversamples=0, n_iter=_POWER_ITERATIONS, random_state=seed % 2**32
    )
    coordinates = few.project(axes)
    # A row's distance from the span is part of its distance to every centre.
    residuals = few.distances(np.zeros((1, features))) - np.square(coordinates).sum(axis=0)
    data, penalty = (np.ascontiguousarray(each, np.float32) for each in (coordinates, residuals))
    return Samples(data, few.m, few.weights, penalty, spherical=few.spherical), axes
