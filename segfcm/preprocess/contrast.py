"""Contrast stretch, and the limits at which outliers are clipped so that they get no cluster."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.grid import FACES, Grid, as_stack, from_stack
from segfcm.ndimage.subsampling import subsample

_FEWEST_FOR_OUTLIERS = 100


def stretch_contrast(
    image: ArrayLike, *, mask: ArrayLike | None = None, channel_axis: int | None = None
) -> NDArray[np.float32]:
    """Map each channel's 0.1th to 99.9th percentile onto 0 to 1, and clip the rest.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    stretched : float32 array shaped like `image`
        0 outside `mask`.

    Examples
    --------
    >>> stretch_contrast([[10, 20], [30, 50]]).tolist()
    [[0.0, 0.25], [0.5, 1.0]]
    """
    stack, grid = as_stack(image, mask, None, channel_axis)
    for channel in stack:
        low, high = usual_range(channel, grid)
        channel -= low
        channel /= high - low or 1
        np.clip(channel, 0, 1, out=channel)
        channel *= grid.mask
    return from_stack(stack, image, channel_axis)


def usual_range(volume: NDArray[Any], grid: Grid, tail: float = 0.001) -> tuple[float, float]:
    """The values that leave out a share `tail` at each end; the extremes where those are equal."""
    whole = len(grid.sample) == grid.count
    values = volume[grid.mask if whole else grid.places(subsample(grid.sample, 50_000))]
    values = np.sort(values.astype(np.result_type(values, np.float32), copy=False))
    cut = max(int(tail * len(values)), int(len(values) >= _FEWEST_FOR_OUTLIERS))
    low, high = values[cut], values[-1 - cut]
    if low == high:
        inside = volume[grid.mask]
        low, high = inside.min(), inside.max()
    return float(low), float(high)


def outlier_limits(
    volume: NDArray[Any], grid: Grid, usual: tuple[float, float], outliers: str
) -> tuple[float, float]:
    """The values at which to clip a (z, y, x) volume.

    A value is far if it lies half the usual range past it. With `outliers="lone"`, far voxels that
    touch each other are a structure, such as a small bright cell, and widen the limits.
    """
    if outliers == "none":
        return -np.inf, np.inf
    margin = (usual[1] - usual[0]) / 2 or np.inf  # A constant channel has no outliers.
    low, high = usual[0] - margin, usual[1] + margin
    if outliers == "all":
        return low, high
    far = []
    for z, (plane, inside) in enumerate(zip(volume, grid.mask, strict=True)):
        if not low <= plane.min() <= plane.max() <= high:
            far.append(np.flatnonzero(((plane < low) | (plane > high)) & inside) + z * plane.size)
    if far and len(index := np.concatenate(far)):
        around, found = grid.shifted(index, FACES)
        own = volume[np.unravel_index(index, volume.shape)].astype(float)
        others = np.where(found, volume[np.unravel_index(around, volume.shape)], usual[0])
        darkest, brightest = (
            np.maximum(own, others.min(axis=0)),
            np.minimum(own, others.max(axis=0)),
        )
        low = low if darkest.min() >= low else darkest.min() - margin
        high = high if brightest.max() <= high else brightest.max() + margin
    return float(low), float(high)
