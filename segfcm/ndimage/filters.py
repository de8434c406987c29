"""Linear filters: the Gaussian blur, local means, and any filter given by offsets and weights."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel, scalar
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.parallel import map_rows

Offsets = NDArray[np.intp]
"""Shape (taps, 3): z, y, x."""

_SMALL_PLANE = 1 << 16


def correlate(volume: Floats, offsets: Offsets, weights: Floats) -> Floats:
    """The weighted sum of a (z, y, x) volume at `offsets`, with 0 beyond its border."""
    depth, height, width = volume.shape
    if height * width > _SMALL_PLANE:
        return _correlate(volume, offsets, weights)
    # Short rows vectorise badly, so a plane is filtered as one row. Zeros keep its rows apart.
    if gap := int(np.abs(offsets[:, 2]).max()):
        volume = np.concatenate([volume, np.zeros((depth, height, gap), np.float32)], axis=2)
    flat_offsets = offsets @ np.array([[0, 1, 0], [0, 0, width + gap], [0, 0, 1]])
    flat = _correlate(volume.reshape(1, depth, -1), flat_offsets, weights)
    return np.ascontiguousarray(flat.reshape(volume.shape)[..., :width])


def _correlate(volume: Floats, offsets: Offsets, weights: Floats) -> Floats:
    out = np.empty(volume.shape, np.float32)
    map_rows(partial(_correlate_rows, volume, offsets, weights, out), volume.shape)
    return out


def blur(
    array: NDArray[Any], sigma: float, spacing: Spacing | None = None, *, zero_border: bool = False
) -> Floats:
    """Filter by a Gaussian that is cut at three sigmas.

    Parameters
    ----------
    array : ndarray of shape ([z,] y, x)
    sigma : float
        In the units of `spacing`.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    zero_border : bool
        Take zeros to lie beyond the border. By default the voxels that exist are averaged.

    Returns
    -------
    blurred : float32 array shaped like `array`
        A float32 array that needs no filtering is not copied.

    Examples
    --------
    >>> blur(np.full((1, 3), 5), 1).round(3).tolist()
    [[5.0, 5.0, 5.0]]
    """
    volume = np.ascontiguousarray(array, np.float32).reshape(-1, *array.shape[-2:])
    steps = (1.0, 1.0, 1.0, *(() if spacing is None else spacing))[-3:]
    for axis, (step, length) in enumerate(zip(steps, volume.shape, strict=True)):
        width = sigma / step
        if reach := min(int(3 * width + 0.5), length - 1):
            offsets, weights, cover = _gaussian(width, reach, axis, length)
            volume = correlate(volume, offsets, weights)
            if not zero_border:
                for end in (slice(reach), slice(max(length - reach, reach), None)):
                    volume.swapaxes(axis, 2)[..., end] /= cover[end]
    return volume.reshape(array.shape)


@lru_cache(maxsize=64)  # A registration blurs small grids hundreds of times.
def _gaussian(width: float, reach: int, axis: int, length: int) -> tuple[Offsets, Floats, Floats]:
    """The taps along `axis`, and the sum of those that fall inside the array at each place."""
    taps = np.arange(-reach, reach + 1)
    weights = np.exp(-0.5 * (taps / width) ** 2)
    weights /= weights.sum()
    cover = np.convolve(np.ones(length), weights)[reach:-reach]
    return np.outer(taps, np.arange(3) == axis), weights.astype("f4"), cover.astype("f4")


class LocalMean:
    """A `blur` over the voxels inside `mask` only, so that the mask's edge does not fade."""

    def __init__(self, mask: Mask, sigma: float, spacing: Spacing | None = None) -> None:
        self._blur = partial(blur, sigma=sigma, spacing=spacing, zero_border=True)
        # The weight under a full box is a product: of one column's, and of one plane's.
        parts = [mask[:, :1, :1], mask[:1]] if mask.ndim == 3 and mask.all() else [mask]
        self._gains = [part / self._blur(part).clip(1e-30) for part in parts]

    def __call__(self, values: Floats) -> Floats:
        """`values` have the mask's shape and are 0 outside it, as is the result."""
        mean = self._blur(values)
        for gain in self._gains:
            mean = np.multiply(mean, gain, out=None if np.may_share_memory(mean, values) else mean)
        return mean


def wide_mean(values: Floats, where: Mask, sigma: float, spacing: Spacing) -> Floats:
    """The Gaussian mean of `values` over a non-empty `where`, for a `sigma` of 8 mm or more."""
    return coarse_mean(values, where, sigma, spacing, block=8, trace=1e-3, zero_border=True)


def coarse_mean(
    values: Floats,
    weights: Floats | Mask,
    sigma: float,
    spacing: Spacing,
    *,
    block: float,
    trace: float,
    zero_border: bool = False,
) -> Floats:
    """The Gaussian mean of `values` by `weights`, computed in blocks of `block` mm.

    Where the weight is below `trace` times its peak, it tends to the mean of the whole image.
    """
    blocks = block_sizes(spacing, block)
    steps = np.multiply(spacing, blocks).tolist()
    total, weight = (
        blur(shrink(part, blocks), sigma, steps, zero_border=zero_border)
        for part in (values * weights, weights)
    )
    least = trace * weight.max()
    mean = (total + least * total.sum() / weight.sum()) / (weight + least)
    return enlarge(mean, blocks, values.shape)


@scalar
def filter_row(
    volume: Floats, offsets: Offsets, weights: Floats, z: int, y: int, row: Floats
) -> None:
    """Fill `row` with one row of `correlate`."""
    depth, height, width = volume.shape
    for x in range(width):
        row[x] = 0
    for tap in range(len(weights)):
        plane, line, shift = z + offsets[tap, 0], y + offsets[tap, 1], offsets[tap, 2]
        if 0 <= plane < depth and 0 <= line < height:
            source, target = volume[plane, line, max(shift, 0) :], row[max(-shift, 0) :]
            weight = weights[tap]
            for x in range(width - abs(shift)):
                target[x] += weight * source[x]


@kernel
def _correlate_rows(
    volume: Floats, offsets: Offsets, weights: Floats, out: Floats, start: int, stop: int
) -> None:
    height = volume.shape[1]
    for row in range(start, stop):
        z, y = row // height, row % height
        filter_row(volume, offsets, weights, z, y, out[z, y])
