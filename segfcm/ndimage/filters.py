"""Linear filters: the Gaussian blur, local means, and any filter given by offsets and weights."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel, scalar, subroutine
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.parallel import map_rows

Offsets = NDArray[np.intp]
"""Shape (taps, 3): z, y, x."""
_PerAxis = tuple[Floats, ...]

_RUN = 2048  # Values that stay in the first-level cache.


def correlate(volume: Floats, offsets: Offsets, weights: Floats) -> Floats:
    """The weighted sum of a (z, y, x) volume at `offsets`, with 0 beyond its border."""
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
    taps, gains = _gaussian(tuple(sigma / step for step in steps), volume.shape, zero_border)
    if all(len(weights) == 1 for weights in taps):
        return volume.reshape(array.shape)
    out = np.empty_like(volume)
    map_rows(partial(_blur_rows, volume, taps, gains, out), volume.shape)
    return out.reshape(array.shape)


@lru_cache(maxsize=64)  # Rounds of a fit blur one grid many times.
def _gaussian(
    widths: tuple[float, ...], shape: tuple[int, ...], zero_border: bool
) -> tuple[_PerAxis, _PerAxis]:
    """The weights along each axis, and gains that make up for those cut off."""
    taps, gains = [], []
    for width, length in zip(widths, shape, strict=True):
        reach = min(int(3 * width + 0.5), length - 1)
        weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (width or 1)) ** 2)
        weights /= weights.sum()
        cover = np.convolve(np.ones(length), weights)[reach : reach + length]
        taps.append(weights.astype(np.float32))
        gains.append((np.ones(length) if zero_border else 1 / cover).astype(np.float32))
    return tuple(taps), tuple(gains)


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


@kernel
def _blur_rows(
    volume: Floats, taps: _PerAxis, gains: _PerAxis, out: Floats, start: int, stop: int
) -> None:
    """Fill a range of the rows of `out`, counted through z and y, with `volume` blurred.

    Short rows vectorise badly, so each pass takes a strip of rows as one line.
    """
    _, height, width = volume.shape
    halo, pitch = len(taps[1]) // 2, width + len(taps[2]) // 2
    most = min(stop - start, height)
    flat, size = volume.reshape(-1), min(most + 2 * halo, height) * pitch
    room = np.empty(2 * size, np.float32)
    one, other = room[:size], room[size:]
    for z in range(start // height, (stop - 1) // height + 1):
        low, high = max(start - z * height, 0), min(stop - z * height, height)
        top, rows = max(low - halo, 0), high - low
        first, count = (z * height + top) * width, (min(high + halo, height) - top) * width
        strip = flat[first : first + count]
        if len(taps[0]) > 1:
            strip = one[:count]
            _filter_line(flat, first, height * width, taps[0], strip)
        _filter_line(strip, (low - top) * width, width, taps[1], other[: rows * width])
        for y in range(rows):  # Zeros keep the rows apart.
            source, target = other[y * width :], one[y * pitch :]
            for x in range(width):
                target[x] = source[x]
            target = target[width:]
            for x in range(pitch - width):
                target[x] = 0
        _filter_line(one[: rows * pitch], np.int64(0), np.int64(1), taps[2], other[: rows * pitch])
        for y in range(rows):
            source, target = other[y * pitch :], out[z, low + y]
            gain, along = gains[0][z] * gains[1][low + y], gains[2]
            for x in range(width):
                target[x] = source[x] * (gain * along[x])


@subroutine
def _filter_line(line: Floats, first: int, stride: int, weights: Floats, out: Floats) -> None:
    """Filter `line` from `first` on, with 0 beyond its ends. Taps are symmetric, `stride` apart."""
    reach = len(weights) // 2
    for start in range(0, len(out), _RUN):
        run, at = out[start : start + _RUN], first + start
        source, weight = line[at:], weights[reach]
        for i in range(len(run)):
            run[i] = weight * source[i]
        for tap in range(1, reach + 1):
            lag, weight = tap * stride, weights[reach + tap]
            # The tap behind is in the line from `begin` on, and the one ahead up to `end`.
            begin = min(max(lag - at, 0), len(run))
            end = min(max(len(line) - lag - at, 0), len(run))
            ahead = line[at + lag :]
            for i in range(min(begin, end)):
                run[i] += weight * ahead[i]
            behind, ahead, target = line[at + begin - lag :], ahead[begin:], run[begin:]
            both = max(end - begin, 0)
            for i in range(both):
                target[i] += weight * (behind[i] + ahead[i])
            behind, target = behind[both:], target[both:]
            for i in range(len(target)):
                target[i] += weight * behind[i]
