"""Denoising filters. None mixes in voxels from outside the mask, or across thick slices."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.grid import Grid, as_stack, box_offsets, from_stack
from segfcm.kernels import Array, backend, beside
from segfcm.kernels.cpu.median import median_filter
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats
from segfcm.preprocess.noise import measure_noise

# The squared search radii of the two passes, in a volume (True) and in a plane (False).
_SQUARED_RADII = {True: (2, 6), False: (5, 13)}
# The squared differences, in noise variances, at which the two passes' weights reach 0.
_PATCH_TOLERANCE, _VOXEL_TOLERANCE = 10.0, 1.2


def denoise_gaussian(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Denoise by a Gaussian mean of the voxels inside the mask.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    sigma : float, optional
        In the units of `spacing`. By default it grows with the noise, from 0 to one voxel.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    denoised : float32 array shaped like `image`
        0 outside `mask`.

    Examples
    --------
    >>> round(float(denoise_gaussian(np.pad([[100]], 8), 1).max()))
    16
    """
    stack, grid = as_stack(image, mask, spacing, channel_axis)
    if sigma is None:
        sigma = gaussian_width(stack, grid, *measure_noise(stack, grid))
    return from_stack(gaussian(stack, grid, sigma), image, channel_axis)


def denoise_median(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Denoise by the median over 3 x 3 pixels or 3 x 3 x 3 voxels.

    Thick slices are filtered one by one.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    denoised : float32 array shaped like `image`
        0 outside `mask`.

    Examples
    --------
    >>> float(denoise_median([[1, 1, 1], [1, 9, 1], [1, 1, 1]]).max())
    1.0
    """
    stack, grid = as_stack(image, mask, spacing, channel_axis)
    return from_stack(median_filter(stack, grid), image, channel_axis)


def denoise_nlm(
    image: ArrayLike,
    noise: float | None = None,
    *,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Denoise by non-local means, which keeps edges and thin structures.

    Thick slices are filtered one by one, and an image without noise is left alone.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    noise : float, optional
        The noise's standard deviation, in the image's units. By default it is measured.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    denoised : float32 array shaped like `image`
        0 outside `mask`.

    References
    ----------
    .. [1] Buades, Coll and Morel (2005). A non-local algorithm for image denoising. CVPR.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 5, (64, 64))
    >>> bool(denoise_nlm(noisy).std() < 2)
    True
    """
    stack, grid = as_stack(image, mask, spacing, channel_axis)
    levels, length = (
        measure_noise(stack, grid) if noise is None else (np.full(len(stack), noise), 1)
    )
    return from_stack(non_local_means(stack, grid, levels, length), image, channel_axis)


def gaussian_width(
    stack: Floats, grid: Grid, noise: NDArray[np.float64], correlation_length: int
) -> float:
    """The default sigma. It grows with the noise, up to the noise's correlation length.

    It reaches that length where the noise is a quarter of the image's standard deviation.
    """
    deviation = stack.reshape(len(stack), -1)[:, subsample(grid.sample, 20_000)].std(axis=1)
    return (
        grid.finest
        * correlation_length
        * min(4 * float(noise.sum() / max(deviation.sum(), 1e-30)), 1)
    )


def gaussian(stack: Floats, grid: Grid, sigma: float) -> Floats:
    """Gaussian blur of (channel, z, y, x), weighted by the mask so that no edge darkens."""
    mean = LocalMean(grid.mask, sigma, grid.steps)
    return mean(stack[0])[None] if len(stack) == 1 else np.stack([*map(mean, stack)])


def non_local_means(
    stack: Array, grid: Grid, noise: NDArray[np.float64], correlation_length: int
) -> Array:
    """Non-local means of each channel of (channel, z, y, x), on the device that holds it.

    A first pass compares patches close by. A second averages the original values further afield,
    comparing single voxels of the first, which costs little and keeps thin structures.
    """
    if not noise.any() or not grid.fine_axes.any():
        return stack
    kernels, mask, patch = (
        backend(stack),
        beside(stack, grid.mask),
        grid.fine_axes * correlation_length,
    )
    near, far = (
        _half_ball(grid, squared) * correlation_length
        for squared in _SQUARED_RADII[all(grid.fine_axes)]
    )
    if correlation_length > 1:
        # Without the nearest neighbours, the voxels would form separate lattices that never mix.
        far = np.vstack([_half_ball(grid, 2), far])
    pilot, out = kernels.zeros(grid.mask.shape), kernels.zeros(stack.shape)
    for c, variance in enumerate(np.maximum(noise, 1e-6 * noise.max()) ** 2):
        reach = 1 / (_PATCH_TOLERANCE * variance)
        kernels.non_local_means(stack[c], mask, near, patch, 2 * variance, reach, pilot)
        kernels.guided_mean(stack[c], pilot, mask, far, 1 / (_VOXEL_TOLERANCE * variance), out[c])
    return out


def _half_ball(grid: Grid, squared_radius: int) -> NDArray[np.intp]:
    offsets = box_offsets(grid.fine_axes * int(np.sqrt(squared_radius)))
    offsets = offsets[len(offsets) // 2 + 1 :]
    return offsets[(offsets**2).sum(axis=1) <= squared_radius]
