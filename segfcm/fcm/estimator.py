"""Fuzzy c-means as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from segfcm.fcm import fitting
from segfcm.fcm.samples import Samples


class FuzzyCMeans(ClusterMixin, BaseEstimator):
    def __init__(self, n_clusters: int = 3, *, m: float = 2.0) -> None:
        self.n_clusters, self.m = n_clusters, m

    def fit(self, X: Any, y: None = None) -> Self:
        mean, scale = X.mean(axis=0), X.std()
        samples = Samples(np.ascontiguousarray(((X - mean) / scale).T, np.float32), self.m)
        fitted = fitting.fit(samples, self.n_clusters, fitting.Options())
        self.cluster_centers_ = fitted.centers * scale + mean
        self.labels_ = np.zeros(len(X), np.int32)
        samples.sweep(fitted.centers, labels=self.labels_)
        return self
