"""Which voxels stand for an image that is too large to use whole."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_SIZE = 1 << 17
"""Voxels that stand for an image wherever something is estimated or fitted."""


def sample_stride(count: int) -> float:
    """How many of `count` voxels each sampled one stands for."""
    return count / SAMPLE_SIZE if count >= 2 * SAMPLE_SIZE else 1


def jittered(size: int, stride: float) -> NDArray[np.intp]:
    """One random index below `size` in each interval of `stride`.

    They are spread as evenly as by a plain stride, but cannot fall in step with a periodic pattern.
    """
    stretches = int(size / stride)
    jitter = np.random.default_rng(0).random(stretches)
    return ((np.arange(stretches) + jitter) * stride).astype(np.intp)


def subsample(index: NDArray[Any], most: int) -> NDArray[Any]:
    """At most `most` evenly spaced entries along the last axis."""
    return index[..., :: max(-(-index.shape[-1] // most), 1)]
