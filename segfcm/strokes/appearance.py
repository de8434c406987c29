"""What each side of a cut looks like: a few fuzzy clusters of its features."""

import numpy as np

from segfcm.fcm.samples import Samples
from segfcm.fcm.solver import converge
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Mask

_CLUSTERS, _SAMPLES, _SAMPLES_A_CLUSTER = 4, 600, 8
_FUZZINESS = 1.5
_LEAST_SPREAD = 0.1
"""Of a cluster, in the features' units. A stroke shows less variety than its object has."""
_SUREST = 16
_DEGREES_OF_FREEDOM = 20


def log_odds(features: Floats, one: Mask, other: Mask) -> Floats:
    """How much more each sample looks like those in `one` than like those in `other`, in nats.

    `features` has shape (features, n), near the origin and of about unit spread.
    """
    odds = _log_density(features, one) - _log_density(features, other)
    return odds.clip(-_SUREST, _SUREST)


def _log_density(features: Floats, examples: Mask) -> Floats:
    """The density of a mixture with the weight and covariance of each fuzzy cluster."""
    data = np.ascontiguousarray(features[:, subsample(np.flatnonzero(examples), _SAMPLES)])
    count = min(_CLUSTERS, data.shape[1] // _SAMPLES_A_CLUSTER + 1)
    # Equal shares along the main axis start the fit with no random choice.
    axis = np.linalg.svd(data - data.mean(axis=1, keepdims=True), full_matrices=False)[0][:, 0]
    shares = np.array_split(np.argsort(axis @ data), count)
    start = np.array([data[:, share].mean(axis=1) for share in shares], float)
    samples = Samples(data, _FUZZINESS)
    centers = converge(samples, start, tolerance=0.02, max_iter=8).centers
    density = np.full(features.shape[1], -np.inf, np.float32)
    for center, memberships in zip(centers, samples.memberships(centers), strict=True):
        mass, apart = memberships.sum() + 1e-6, data - center[:, None]
        covariance = (apart * memberships) @ apart.T / mass + _LEAST_SPREAD**2 * np.eye(len(data))
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
        squared = np.square(whiten @ (features - center[:, None].astype(np.float32))).sum(axis=0)
        height = np.log(mass / data.shape[1] * whiten.diagonal().prod())
        # Student's tails: a colour that neither side showed is weak evidence.
        fall = (_DEGREES_OF_FREEDOM + len(data)) / 2 * np.log1p(squared / _DEGREES_OF_FREEDOM)
        density = np.maximum(density, np.float32(height) - fall)
    return density
