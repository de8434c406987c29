"""Redrawing the borders between textures, which a wide window blurs and shifts."""

import numpy as np
from numpy.typing import NDArray

from segfcm.features.stencils import Floats, LocalMean
from segfcm.grid import Grid

_SWEEPS = 6
_DEGREES_OF_FREEDOM = 10


def redraw_borders(
    memberships: Floats,
    features: Floats,
    centers: NDArray[np.float64],
    grid: Grid,
    window: float,
    strength: float,
    prior: Floats | None = None,
) -> Floats:
    """Classify unsmoothed `features`, (n, z, y, x), again, starting from `memberships`.

    This is the mean field of a Potts model in which all voxels within about `window` are
    neighbours. One cell says too little about its texture for face neighbours to settle it.
    """
    evidence = _log_likelihood(memberships, features, centers, grid)
    if prior is not None:
        with np.errstate(divide="ignore"):
            evidence += np.log(prior)
    around = LocalMean(grid, 0.8 * window)
    for _ in range(_SWEEPS):
        odds = evidence + np.float32(strength) * np.stack([around(one) for one in memberships])
        odds -= odds.max(axis=0)
        memberships = np.exp(odds, out=odds)
        memberships *= grid.mask / memberships.sum(axis=0)
    return memberships


def _log_likelihood(
    memberships: Floats, features: Floats, centers: NDArray[np.float64], grid: Grid
) -> Floats:
    """Under Student distributions of one shared shape, whose tails forgive a knot or a scratch."""
    rows, count = features.reshape(len(features), -1), len(features)
    nearest = memberships.reshape(len(centers), -1)[:, grid.sample].argmax(axis=0)
    residuals = rows[:, grid.sample] - centers[nearest].T
    pooled = residuals @ residuals.T / len(nearest) + 1e-6 * np.eye(count)
    matrix = np.linalg.inv(np.linalg.cholesky(pooled))
    whitened = matrix.astype(np.float32) @ rows
    evidence = np.empty((len(centers), rows.shape[1]), np.float32)
    for out, center in zip(evidence, (centers @ matrix.T).astype(np.float32), strict=True):
        apart = whitened - center[:, None]
        np.log1p(np.einsum("fi,fi->i", apart, apart) / _DEGREES_OF_FREEDOM, out=out)
    # Halved, since the filters of neighbouring cells overlap and repeat each other.
    evidence *= -(_DEGREES_OF_FREEDOM + count) / 4
    return evidence.reshape(memberships.shape)
