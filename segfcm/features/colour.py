"""Colour features. The blocks take (3, z, y, x) sRGB values between 0 and 1."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from segfcm.errors import InputError
from segfcm.grid import Grid, as_stack, from_stack
from segfcm.jit import kernel, scalar
from segfcm.kernels.formulas import ONE, ZERO, f32, power
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges

_PIXELS_PER_TASK = 1 << 16
_VALUE_WEIGHT = 0.4
# From linear sRGB to XYZ, each row over that of the D65 white, so that greys have a = b = 0.
_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_XYZ = (_TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)).astype(f32)


def rgb_features(
    image: ArrayLike, *, mask: ArrayLike | None = None, channel_axis: int = -1
) -> Floats:
    """Scale red, green and blue to run from 0 to 1.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x) with three channels
        sRGB. White is the first of 1, 255, 4095 and 65535 that no value exceeds.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    channel_axis : int
        The axis that holds red, green and blue.

    Returns
    -------
    features : float32 array shaped like `image`
        0 outside `mask`.

    Examples
    --------
    >>> rgb_features(np.array([[[255, 0, 255]]], np.uint8)).tolist()
    [[[1.0, 0.0, 1.0]]]
    """
    return _of_array(rgb_block, image, mask, channel_axis)


def hsv_features(
    image: ArrayLike, *, mask: ArrayLike | None = None, channel_axis: int = -1
) -> Floats:
    """Convert colours to hue, saturation and value, with the hue as a direction.

    Reds on either side of hue 0 stay close, and shading counts little.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x) with three channels
        sRGB. White is the first of 1, 255, 4095 and 65535 that no value exceeds.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    channel_axis : int
        The axis that holds red, green and blue.

    Returns
    -------
    features : float32 array shaped like `image`
        Saturation times the cosine and the sine of hue, then 0.4 times value; 0 outside `mask`.

    Examples
    --------
    >>> hsv_features([[[255, 0, 0]]]).astype(float).round(2).tolist()
    [[[1.0, 0.0, 0.4]]]
    """
    return _of_array(hsv_block, image, mask, channel_axis)


def lab_features(
    image: ArrayLike, *, mask: ArrayLike | None = None, channel_axis: int = -1
) -> Floats:
    """Convert colours to CIELAB under the illuminant D65.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x) with three channels
        sRGB. White is the first of 1, 255, 4095 and 65535 that no value exceeds.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    channel_axis : int
        The axis that holds red, green and blue.

    Returns
    -------
    features : float32 array shaped like `image`
        Lightness from 0 to 100, then a and b; 0 outside `mask`.

    Examples
    --------
    >>> lab_features([[[255, 0, 0]]]).round().tolist()
    [[[53.0, 80.0, 67.0]]]
    """
    return _of_array(lab_block, image, mask, channel_axis)


def rgb_block(rgb: Floats) -> Floats:
    """The colours as they are."""
    return rgb


def hsv_block(rgb: Floats) -> Floats:
    """`hsv_features` of (3, z, y, x) colours from 0 to 1."""
    return _converted(_hsv, rgb)


def lab_block(rgb: Floats) -> Floats:
    """`lab_features` of (3, z, y, x) colours from 0 to 1."""
    return _converted(_lab, rgb)


def unit_colours(stack: Floats) -> Floats:
    """Scale (3, z, y, x) colours of any usual bit depth to run from 0 to 1."""
    if len(stack) != 3:
        raise InputError(f"expected red, green and blue, got {len(stack)} channels")
    top = float(stack.max())
    return stack.clip(0) / f32(next((full for full in (1, 255, 4095, 65535) if top <= full), top))


def unit_range(stack: Floats, grid: Grid) -> Floats:
    """`unit_colours` for three channels. Any others are each stretched from 0 to 1 in the mask."""
    if len(stack) == 3:
        return unit_colours(stack)
    if not grid.count:
        return stack
    inside = stack[:, grid.mask].reshape(len(stack), 1, 1, -1)
    low, span = inside.min(axis=3, keepdims=True), np.ptp(inside, axis=3, keepdims=True)
    return (stack - low) / np.where(span > 0, span, 1) * grid.mask


def _of_array(
    block: Callable[[Floats], Floats], image: ArrayLike, mask: ArrayLike | None, channel_axis: int
) -> Floats:
    stack, grid = as_stack(image, mask, None, channel_axis)
    return from_stack(block(unit_colours(stack)) * grid.mask, image, channel_axis)


def _converted(convert: Callable[..., None], rgb: Floats) -> Floats:
    rows = np.ascontiguousarray(rgb, f32).reshape(3, -1)
    out = np.empty_like(rows)
    map_ranges(
        lambda start, stop: convert(*rows[:, start:stop], *out[:, start:stop]),
        rows.shape[1],
        _PIXELS_PER_TASK,
    )
    return out.reshape(rgb.shape)


@kernel
def _hsv(
    red: Floats, green: Floats, blue: Floats, cosine: Floats, sine: Floats, value: Floats
) -> None:
    for i in range(len(red)):
        r, g, b = red[i], green[i], blue[i]
        top = max(r, max(g, b))
        span = top - min(r, min(g, b))
        # The hue lies within 60 degrees of the strongest primary's, where short series are exact.
        rise = g - b if r == top else (b - r if g == top else r - g)
        along = ONE if r == top else f32(-0.5)
        across = ZERO if r == top else (f32(0.8660254) if g == top else f32(-0.8660254))
        t = f32(np.pi / 3) * rise / max(span, f32(1e-12))
        q = t * t
        cos = ONE - q * (f32(1 / 2) - q * (f32(1 / 24) - q * (f32(1 / 720) - q * f32(1 / 40320))))
        sin = t - t * q * (f32(1 / 6) - q * (f32(1 / 120) - q * f32(1 / 5040)))
        saturation = span / max(top, f32(1e-12))
        cosine[i] = saturation * (along * cos - across * sin)
        sine[i] = saturation * (across * cos + along * sin)
        value[i] = f32(_VALUE_WEIGHT) * top


@scalar
def _linear(x: f32) -> f32:
    curved = power((max(x, ZERO) + f32(0.055)) / f32(1.055), f32(2.4))
    return curved if x > f32(0.04045) else x / f32(12.92)


@scalar
def _compressed(x: f32) -> f32:
    root = power(max(x, f32(0.008856)), f32(1 / 3))
    return root if x > f32(0.008856) else f32(7.787) * x + f32(16 / 116)


@kernel
def _lab(red: Floats, green: Floats, blue: Floats, lightness: Floats, a: Floats, b: Floats) -> None:
    for i in range(len(red)):
        r, g, u = _linear(red[i]), _linear(green[i]), _linear(blue[i])
        x = _compressed(_TO_XYZ[0, 0] * r + _TO_XYZ[0, 1] * g + _TO_XYZ[0, 2] * u)
        y = _compressed(_TO_XYZ[1, 0] * r + _TO_XYZ[1, 1] * g + _TO_XYZ[1, 2] * u)
        z = _compressed(_TO_XYZ[2, 0] * r + _TO_XYZ[2, 1] * g + _TO_XYZ[2, 2] * u)
        lightness[i], a[i], b[i] = f32(116) * y - f32(16), f32(500) * (x - y), f32(200) * (y - z)
