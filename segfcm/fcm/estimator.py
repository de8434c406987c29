"""Fuzzy c-means as a scikit-learn estimator."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from segfcm.config.group import word
from segfcm.config.solver import SolverSettings
from segfcm.errors import InputError
from segfcm.fcm import fitting, robust, search
from segfcm.fcm.ordering import label_order
from segfcm.fcm.parameters import checked_settings, checked_weights, given_centers
from segfcm.fcm.samples import Centers, Samples
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit
from segfcm.fcm.spectral import embedded
from segfcm.fcm.subsampling import draw
from segfcm.fcm.table import Scaling, Table
from segfcm.kernels import to_host, without_cupy
from segfcm.ndimage.types import Floats
from segfcm.parallel import limit_threads

Weights = NDArray[np.float64]

_DEFAULTS = SolverSettings()
_REMEMBERED_ROWS = 16384
_ORDERING_FEATURES = 8  # Sorting by each of thousands of features would be slow.


class FuzzyCMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fuzzy c-means on the rows of an array, a DataFrame or a sparse matrix.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" tries 2 to `max_clusters`.
    m : float or "auto"
        Fuzziness, above 1 and 10 at most. "auto" is 2, or lower if centres coincide at 2, as they
        do with many features.
    init : "k-means++", "random", "density", "quantum" or array of shape (n_clusters, n_features)
    n_init : int
        How many starts to compare on a sample of the rows.
    metric : "euclidean", "cosine" or "mahalanobis"
    robust : bool
        Weight the rows so that outliers move no centre.
    tol : float
        Stop at this shift of the centres, relative to the spread of the rows.
    max_iter, max_clusters : int
    random_state : int, RandomState or None
    device : "cpu" or "cuda"
        Where the passes run. CuPy arrays are taken with either; results are NumPy arrays.
    threads : int or None
        By default, one a core. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : shape (n_clusters_, n_features)
        Ascending in the first feature, unless `init` gave them an order.
    labels_ : shape (n_samples,)
    n_clusters_, m_ : the count and the fuzziness that were used
    objective_ : float
        `sum w u^m d^2` at the final centres.
    objectives_ : shape (n_iter_,)
        The objective at each pass over all rows.
    n_iter_, converged_ : how the last stage of the fit ended
    count_scores_ : dict
        With n_clusters="auto", the score of each count; the least wins.
    norms_ : shape (n_clusters_, n_features, n_features), or None
        With metric="mahalanobis", each cluster's inverse covariance, scaled to determinant 1.
    outlier_scores_ : shape (n_samples,)
        With robust=True; see `outlier_score`.

    References
    ----------
    .. [1] Bezdek (1981). Pattern Recognition with Fuzzy Objective Function Algorithms.

    Examples
    --------
    >>> FuzzyCMeans(2).fit([[0, 0], [0, 1], [9, 9], [9, 8]]).labels_.tolist()
    [0, 0, 1, 1]
    """

    cluster_centers_: Centers
    labels_: NDArray[np.int32]
    outlier_scores_: Floats
    _options: SolverSettings
    _memory: tuple[Table, Weights]
    """Weighted rows that stand for all that were seen."""

    def __init__(
        self,
        n_clusters: int | str = 2,
        *,
        m: float | str = "auto",
        init: str | ArrayLike = "k-means++",
        n_init: int = _DEFAULTS.restarts,
        metric: str = "euclidean",
        robust: bool = False,
        tol: float = _DEFAULTS.tol,
        max_iter: int = _DEFAULTS.max_iter,
        max_clusters: int = _DEFAULTS.max_clusters,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        self.n_clusters, self.m, self.init, self.n_init = n_clusters, m, init, n_init
        self.metric, self.robust, self.tol, self.max_iter = metric, robust, tol, max_iter
        self.max_clusters, self.random_state = max_clusters, random_state
        self.device, self.threads = device, threads

    def fit(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of a table.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
        y : None
            Ignored.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        self : FuzzyCMeans
        """
        table = self._checked(X, reset=True)
        return self._fit(table, checked_weights(sample_weight, table.shape[0]), None)

    def partial_fit(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Go on with one batch of a stream, in bounded memory.

        Each call fits the batch together with a weighted sample of all earlier rows, so the order
        of the stream does not matter. Clusters keep their numbers, and `labels_` are the batch's.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
        y : None
            Ignored.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        self : FuzzyCMeans
        """
        first = not hasattr(self, "cluster_centers_")
        table = self._checked(X, reset=first)
        count, weights = table.shape[0], checked_weights(sample_weight, table.shape[0])
        weights = np.ones(count) if weights is None else weights
        if not first:
            rows, amounts = self._memory
            table, weights = _stacked(table, rows), np.concatenate([weights, amounts])
        self._fit(table, weights, None if first else self.cluster_centers_)
        rng = np.random.default_rng([self._options.random_state, int(weights.sum())])
        index, amounts = draw(weights, _REMEMBERED_ROWS, rng)
        self._memory, self.labels_ = (table[index], amounts), self.labels_[:count]
        if self.robust:
            self.outlier_scores_ = self.outlier_scores_[:count]
        return self

    def predict(self, X: Table) -> NDArray[np.int32]:
        """Give each row the cluster of its greatest membership.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        labels : int32 array of shape (n_samples,)
        """
        with limit_threads(self.threads):
            return search.labelled(self._samples(X), self._fitted)[0]

    def predict_proba(self, X: Table) -> Floats:
        """Compute the memberships of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        memberships : float32 array of shape (n_samples, n_clusters_)
            Each row sums to 1.
        """
        with limit_threads(self.threads):
            return to_host(fitting.memberships(self._samples(X), self._fitted, self._options)).T

    def transform(self, X: Table) -> NDArray[np.float64]:
        """Compute the distance from each row to each centre.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters_)
            1 - cosine for that metric.
        """
        squared = self._distances(X).T.astype(float)
        if self._options.metric == "cosine":
            return squared / 2
        return np.sqrt(squared) * self._scaling.scale

    def score(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the negated objective on a table, so that more is better.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
        y : None
            Ignored.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        score : float
        """
        with limit_threads(self.threads):
            samples = self._samples(X)
            samples, unit = _weighted(samples, checked_weights(sample_weight, len(samples)))
            return -search.assign(samples, self._fitted)[1] * unit * self._squared_unit

    @available_if(lambda self: self.robust)
    def outlier_score(self, X: Table) -> Floats:
        """Compute each row's distance to the nearest cluster, in units of that cluster's reach.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        scores : float32 array of shape (n_samples,)
            Above 1 for outliers.
        """
        distances = self._distances(X)
        assert self._fitted.reach is not None
        return robust.outlier_scores(distances, self._fitted.reach)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "mahalanobis"
        # scikit-learn reads the width of `predict_proba` from this tag, for any estimator.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def _fit(self, table: Table, weights: Weights | None, earlier: Centers | None) -> Self:
        clusters, options = checked_settings(self)
        least = 2 if isinstance(clusters, str) else clusters
        if table.shape[0] < least:
            raise InputError(f"n_samples={table.shape[0]} is too few for {least} clusters")
        scaling = Scaling.of(table, centred=options.metric != "cosine")
        start = given_centers(self, scaling)
        with limit_threads(self.threads):
            samples = fitting.measured(
                scaling.samples(table, options.m, word(self.device)), options
            )
            samples, unit = _weighted(samples, weights)
            clusters = clusters if start is None else len(start)
            samples, fitted = self._solve(samples, clusters, options, start)
            centers = fitted.centers
            if not samples.spherical:
                centers = centers * scaling.scale + scaling.offset
            order = np.arange(len(centers)) if start is not None else _order(centers, earlier)
            self._fitted = fitted = fitted.reordered(order)
            self.labels_, mass, objective = search.labelled(samples, fitted)
            self.__dict__.pop("outlier_scores_", None)
            if fitted.reach is not None:
                distances = search.distances(samples, fitted)
                self.outlier_scores_ = robust.outlier_scores(distances, fitted.reach)
        self._scaling, self._options = scaling, options
        self._squared_unit = 0.5 if samples.spherical else scaling.scale * scaling.scale
        self.cluster_centers_, self.norms_, self.m_ = centers[order], fitted.norms, samples.m
        self.n_clusters_ = self._n_features_out = len(centers)
        self.objective_ = objective * unit * self._squared_unit
        self.objectives_ = np.array(fitted.objectives) * unit * self._squared_unit
        self.n_iter_, self.converged_ = len(fitted.objectives), fitted.stop == "converged"
        self.count_scores_ = fitted.count_scores
        self._memory = (self.cluster_centers_, mass * unit)
        unfinished = f"the fit did not converge in {self.max_iter} iterations; raise max_iter"
        for message in fitted.warnings + (() if self.converged_ else (unfinished,)):
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _solve(
        self, samples: Samples, clusters: int | str, options: SolverSettings, start: Centers | None
    ) -> tuple[Samples, Fit]:
        """The samples with the fuzziness that was used, and their fit."""
        most = options.max_clusters if isinstance(clusters, str) else clusters
        if start is None and (embedding := embedded(samples, most, options.random_state)):
            few, axes = embedding
            with suppress(TooFewValuesError):  # Rare rows can be missing from the embedding.
                few, rough = self._solve(few, clusters, options, None)
                start = rough.centers @ axes
                samples, fitted = self._solve(replace(samples, m=few.m), len(start), options, start)
                return samples, replace(fitted, count_scores=rough.count_scores)
        if self.m == "auto":
            return fitting.fit_with_any_m(samples, clusters, options, start)
        return samples, fitting.fit(samples, clusters, options, start=start)

    def _checked(self, X: Table, *, reset: bool) -> Table:
        X = without_cupy(X)
        if sparse.issparse(X) and word(self.metric) == "mahalanobis":
            raise InputError(
                "the mahalanobis metric takes no sparse input; reduce it with TruncatedSVD first"
            )
        floats = [np.float64, np.float32]
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in floats
        if plain and reset:  # scikit-learn's checks would take a fifth of a small fit.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        try:  # Values are checked later, in the pass that converts them.
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=floats, ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(str(error)) from error

    def _samples(self, X: Table) -> Samples:
        check_is_fitted(self)
        table = self._checked(X, reset=False)
        if sparse.issparse(table) and self._scaling.offset.any():
            table = table.toarray()  # The model was fitted on centred, dense rows.
        return fitting.measured(
            self._scaling.samples(table, self.m_, word(self.device)), self._options
        )

    def _distances(self, X: Table) -> Floats:
        with limit_threads(self.threads):
            return search.distances(self._samples(X), self._fitted)


def _weighted(samples: Samples, weights: Weights | None) -> tuple[Samples, float]:
    """Samples with weights that float32 can hold, and the unit of those weights."""
    if weights is None:
        return samples, 1.0
    unit = float(weights.max() / np.clip(weights.max(), 1, 1e6))
    return samples.weighted(weights / unit), unit


def _stacked(*tables: Table) -> Table:
    if any(map(sparse.issparse, tables)):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr")
    return np.vstack(tables)


def _order(centers: Centers, earlier: Centers | None) -> NDArray[np.intp]:
    """An order that does not depend on the seed: that of `earlier` centres, or else ascending."""
    if earlier is None or len(earlier) != len(centers):
        return label_order(centers[:, :_ORDERING_FEATURES])
    from scipy.optimize import linear_sum_assignment

    origin = earlier.mean(axis=0)
    return linear_sum_assignment((earlier - origin) @ (centers - origin).T, maximize=True)[1]
