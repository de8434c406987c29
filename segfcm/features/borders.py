"""Borders between textures: where they run, and how many textures are worth telling apart."""

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import FACES, Grid
from segfcm.kernels.cpu import mrf_iterations
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.types import Floats

_ITERATIONS = 6
_DEGREES_OF_FREEDOM = 10
_NATS_PER_BORDER_FACE, _NATS_PER_TEXTURE = 3, 0.05


def redraw_borders(
    memberships: Floats,
    features: Floats,
    grid: Grid,
    window: float,
    strength: float,
    prior: Floats | None = None,
) -> Floats:
    """Sharpen the borders that a wide `window` blurred, from unsmoothed `features`, (n, z, y, x).

    This is the mean field of a Potts model, started from `memberships`. All blocks within about
    `window` are neighbours, since the features of a block and its face neighbours are too noisy.
    """
    evidence = _log_likelihood(memberships, features, grid)
    if prior is not None:
        evidence += np.log(prior.reshape(evidence.shape) + np.float32(1e-30))
    around = LocalMean(grid.mask, 0.8 * window, grid.steps)

    def votes(beliefs: Floats) -> Floats:
        return np.float32(strength) * np.stack([around(cluster) for cluster in beliefs])

    odds = np.exp(evidence - evidence.max(axis=0)) * grid.mask
    return mrf_iterations(odds, _ITERATIONS, votes=votes, start=memberships)


def description_length(labels: NDArray[np.intp], count: int, features: Floats, grid: Grid) -> float:
    """The cost of describing the image by `count` textures, in nats per block. Less is better.

    It sums a charge for each texture, one for the length of the borders in the flat `labels`, and
    the entropy of `features` around the mean of their texture.
    """
    own = labels[grid.sample]
    pooled = _means_and_covariance(own, features, grid)[1]
    cut = (labels[grid.shifted(grid.sample, FACES[:3])[0]] != own).mean(axis=1) @ grid.nearness
    layout = _NATS_PER_BORDER_FACE * cut + _NATS_PER_TEXTURE * count
    return float(layout + np.linalg.slogdet(pooled)[1] / 2)


def _means_and_covariance(
    labels: NDArray[np.intp], features: Floats, grid: Grid
) -> tuple[dict[int, NDArray[np.float64]], NDArray[np.float64]]:
    """The mean of each label that the grid's sample holds, and the covariance around those."""
    values = features.reshape(len(features), -1)[:, grid.sample].astype(float)
    means = {k: values[:, labels == k].mean(axis=1) for k in np.unique(labels).tolist()}
    for k, mean in means.items():
        values[:, labels == k] -= mean[:, None]
    return means, values @ values.T / len(labels) + 1e-6 * np.eye(len(values))


def _log_likelihood(memberships: Floats, features: Floats, grid: Grid) -> Floats:
    """The log likelihood of each block under each texture.

    Textures are Student distributions with one shared covariance. Their heavy tails keep a local
    flaw, such as a knot or a scratch, from changing the label.
    """
    labels = memberships.reshape(len(memberships), -1)[:, grid.sample].argmax(axis=0)
    means, pooled = _means_and_covariance(labels, features, grid)
    matrix = np.linalg.inv(np.linalg.cholesky(pooled))
    whitened = matrix.astype(np.float32) @ features.reshape(len(features), -1)
    # A texture of a saved model may be absent from this image.
    evidence = np.full((len(memberships), grid.mask.size), -1e4, np.float32)
    for k, mean in means.items():
        apart = whitened - (matrix @ mean).astype(np.float32)[:, None]
        tail = np.log1p(np.einsum("fi,fi->i", apart, apart) / _DEGREES_OF_FREEDOM)
        # The likelihood counts half, since the filters of neighbouring blocks overlap.
        evidence[k] = -(_DEGREES_OF_FREEDOM + len(features)) / 4 * tail
    return evidence.reshape(memberships.shape)
