"""Linear maps that make features comparable: scaling by block, whitening and PCA."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.features.pooling import voxels_in
from segfcm.features.texture import like_image
from segfcm.grid import Grid, as_stack
from segfcm.model import Projection
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges

Matrix = NDArray[np.float64]

_SAMPLES = 1 << 14
_VOXELS_PER_CHUNK = 1 << 13
_RIDGE = 1e-3
_ROUNDING = 1e-6  # A float32 feature that varies by less than this share of itself is constant.


def whiten_features(
    features: ArrayLike,
    components: int | None = None,
    *,
    window: float | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
) -> Floats:
    """Map features onto the axes that best tell regions apart.

    Differences between voxels that lie `window` apart become uncorrelated and equally large.

    Parameters
    ----------
    features : array_like of shape (features, [z,] y, x)
    components : int, optional
        How many principal components to keep. By default all.
    window : float, optional
        In the units of `spacing`. By default one voxel.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.

    Returns
    -------
    whitened : float32 array of shape (components, [z,] y, x)
        Of total variance 1, and 0 outside `mask`.

    References
    ----------
    .. [1] Green et al. (1988). A transformation for ordering multispectral data in terms of image
       quality with implications for noise removal. IEEE Transactions on Geoscience and Remote
       Sensing 26(1).

    Examples
    --------
    >>> whiten_features(np.random.default_rng(0).random((5, 32, 32)), 2).shape
    (2, 32, 32)
    """
    stack, grid = as_stack(features, mask, spacing, 0)
    mean, total, local = covariances(stack, grid, window or grid.finest)
    matrix = whitening(total, local, np.ones(len(stack)), components)
    return like_image(project([stack], grid, Projection(mean, matrix)), features, 0)


def pca_features(features: ArrayLike, components: int, *, mask: ArrayLike | None = None) -> Floats:
    """Reduce features to their first principal components.

    Parameters
    ----------
    features : array_like of shape (features, [z,] y, x)
    components : int
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.

    Returns
    -------
    reduced : float32 array of shape (components, [z,] y, x)
        0 outside `mask`.

    Examples
    --------
    >>> pca_features([[[0, 6]], [[0, 8]]], 1).round().tolist()
    [[[-5.0, 5.0]]]
    """
    stack, grid = as_stack(features, mask, None, 0)
    mean, total, _ = covariances(stack, grid)
    matrix = principal(np.eye(len(stack)), total, components)
    return like_image(project([stack], grid, Projection(mean, matrix)), features, 0)


def covariances(
    features: Iterable[Floats], grid: Grid, lag: float | None = None
) -> tuple[NDArray[np.float64], Matrix, Matrix]:
    """The mean and covariance of (z, y, x) features, and that of their change over `lag`."""
    if not grid.count:
        raise InputError("the mask is empty, or every voxel is NaN; nothing is left to measure")
    index = grid.sample
    if len(index) > _SAMPLES:  # At random, since a stride can fall in step with the rows.
        index = np.sort(np.random.default_rng(0).choice(index, _SAMPLES, replace=False))
    places = index[None]
    reach = np.minimum(voxels_in(grid, lag or 0), np.array(grid.mask.shape) // 2)
    if lag is not None:
        places = np.vstack([index, grid.shifted(index, np.diag(reach)[grid.nearness > 0])[0]])
    values = np.array([feature.reshape(-1).take(places) for feature in features], float)
    mean = values[:, 0].mean(axis=1)
    values[values[:, 0].std(axis=1) <= _ROUNDING * np.abs(mean)] = 0
    centred = values[:, 0] - values[:, 0].mean(axis=1)[:, None]
    changes = (values[:, 1:] - values[:, :1]).reshape(len(values), -1)
    local = changes @ changes.T / max(changes.shape[1], 1)
    # If few windows fit into the mask, the correlations are mostly chance, so they are shrunk.
    windows = grid.count / np.prod(reach[grid.nearness > 0])
    local /= np.where(np.eye(len(local)), 1, 1 + (4 * len(local) / windows) ** 2)
    return mean, centred @ centred.T / len(index), local


def whitening(
    total: Matrix, local: Matrix, weights: NDArray[np.float64], components: int | None
) -> Matrix:
    """The map that turns the `local` covariance into the identity, then PCA of the `total` one.

    Whitening would cancel a weight that scales a feature, so a lower weight raises its noise.
    """
    size = np.sqrt(np.diag(local) + _RIDGE * np.diag(total))
    gains = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
    noise = local * np.outer(gains, gains) + _RIDGE * np.eye(len(local))
    noise *= np.where(weights[:, None] == weights, (weights.max() / weights) ** 2, 1)
    matrix = principal(np.linalg.inv(np.linalg.cholesky(noise)) * gains, total, components)
    return matrix / (np.sqrt(np.trace(matrix @ total @ matrix.T)) or 1)


def principal(matrix: Matrix, total: Matrix, components: int | None) -> Matrix:
    """`matrix` followed by PCA, for features whose covariance is `total`."""
    if components is not None and components < 1:
        raise InputError(f"components must be 1 or more, got {components}")
    axes = np.linalg.eigh(matrix @ total @ matrix.T)[1].T[::-1][:components] @ matrix
    # An eigenvector's sign is arbitrary.
    return axes * np.where(axes.max(axis=1) < -axes.min(axis=1), -1, 1)[:, None]


def project(blocks: Sequence[Floats], grid: Grid, projection: Projection) -> Floats:
    """Apply `projection` to the blocks' features, in chunks that stay in the cache."""
    rows, inside = [block.reshape(len(block), -1) for block in blocks], grid.mask.reshape(-1)
    if (count := sum(map(len, rows))) != len(projection.mean):
        raise InputError(
            f"the model was fitted on {len(projection.mean)} features, but this image gives "
            f"{count}; apply it with the same features to the same kind of image"
        )
    mean, matrix = projection.mean.astype(np.float32), projection.matrix.astype(np.float32)
    out = np.empty((len(matrix), len(inside)), np.float32)

    def work(start: int, stop: int) -> None:
        chunk = np.concatenate([block[:, start:stop] for block in rows])
        chunk -= mean[:, None]
        np.multiply(matrix @ chunk, inside[start:stop], out=out[:, start:stop])

    map_ranges(work, len(inside), _VOXELS_PER_CHUNK)
    return out.reshape(-1, *grid.mask.shape)
