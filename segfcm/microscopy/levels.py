"""The two levels of a set of values, by fuzzy c-means."""

import numpy as np

from segfcm.fcm.samples import Samples
from segfcm.fcm.solver import converge
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats

_SAMPLES = 8191


def two_levels(values: Floats) -> tuple[float, float]:
    """The lower and the upper centre of two clusters. Without two values, both are the same."""
    sample = np.ascontiguousarray(subsample(values.reshape(-1), _SAMPLES), np.float32)
    if not sample.size or not (spread := float(sample.std())):
        return (float(sample[0]),) * 2 if sample.size else (0.0, 0.0)
    mean = float(sample.mean())
    # Starting beside the mean keeps a few extreme values from taking a centre for themselves.
    samples, start = Samples((sample[None] - mean) / spread), np.array([[-0.5], [0.5]])
    fit = converge(samples, start, tolerance=1e-3, max_iter=100, extrapolate=True)
    low, high = mean + spread * np.sort(fit.centers[:, 0])
    return float(low), float(high)
