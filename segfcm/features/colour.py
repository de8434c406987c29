"""Colour features of (3, z, y, x) sRGB values between 0 and 1."""

import numpy as np
from numpy.typing import NDArray

Stack = NDArray[np.float32]


def rgb_block(rgb: Stack) -> Stack:
    return rgb


def hsv_block(rgb: Stack) -> Stack:
    """Saturation times the cosine and sine of hue, then value at a lower weight."""
    from skimage.color import rgb2hsv

    hue, saturation, value = rgb2hsv(rgb, channel_axis=0)
    angle = 2 * np.pi * hue
    return np.stack([saturation * np.cos(angle), saturation * np.sin(angle), 0.4 * value])


def lab_block(rgb: Stack) -> Stack:
    from skimage.color import rgb2lab

    return rgb2lab(rgb, channel_axis=0)
