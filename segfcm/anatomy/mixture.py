"""The model that scores a placement: each class of the atlas has its own intensity histogram.

The histograms are learnt from the scan by expectation-maximisation, so no contrast is assumed
(Ashburner and Friston, "Unified segmentation", 2005, with histograms in place of Gaussians).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy import kernels
from segfcm.anatomy.atlas import AtlasVolume
from segfcm.anatomy.kernels import Bytes
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats

BINS = 32
CLASSES = 8
_LEVELS = 4096
_STRAY = 0.02  # The share of a class that may have any intensity: vessels, lesions, artefacts.


class Binning:
    """Intensity bins that are about equally full, so that neither units nor outliers matter."""

    def __init__(self, sample: Floats) -> None:
        ordered = np.sort(subsample(sample, 20_000))
        self._low, high = ordered[[len(ordered) // 500, -1 - len(ordered) // 500]].tolist()
        self._gain = (_LEVELS - 1) / (high - self._low) if high > self._low else 0
        # A value that fills much of the image, as an empty surround does, needs only one bin.
        counts = np.bincount(self._levels(ordered), minlength=_LEVELS).clip(0, len(ordered) / BINS)
        self._bins = (BINS * (counts.cumsum() - counts) / counts.sum()).clip(0, BINS - 1)
        self._bins = self._bins.astype(np.uint8)

    def _levels(self, values: NDArray[Any]) -> NDArray[np.intp]:
        scaled = (values - np.float32(self._low)) * np.float32(self._gain)
        return scaled.clip(0, _LEVELS - 1).astype(np.intp)

    def __call__(self, values: NDArray[Any]) -> Bytes:
        return self._bins.take(self._levels(values))


def flat_histograms() -> Floats:
    """Histograms that know nothing yet."""
    return np.full((BINS, CLASSES), 1 / BINS, np.float32)


def histograms_of(counts: Floats) -> Floats:
    """Each class's histogram from its posterior `counts`, (..., bin, class)."""
    overall = counts.sum(axis=-1, keepdims=True) + 0.1
    overall /= overall.sum(axis=-2, keepdims=True)
    counts = counts + overall  # A class that is out of view looks like everything else.
    return (1 - _STRAY) * counts / counts.sum(axis=-2, keepdims=True) + _STRAY * overall


def score(
    volume: AtlasVolume, places: Floats, bins: Bytes, histograms: Floats
) -> tuple[Floats, Floats]:
    """The slopes and likelihoods, (pose, 4, n), and the posterior counts of `kernels.score`."""
    scores, counts = np.empty((len(places), 4, len(bins)), np.float32), np.zeros_like(histograms)
    kernels.score(volume.layers, places, bins, histograms, scores, counts)
    return scores, counts


def entropy(bins: Bytes) -> float:
    """Minus the mean log likelihood that the samples have with no atlas, in nats."""
    shares = np.bincount(bins) / max(len(bins), 1)
    return float(-(shares * np.log(shares + 1e-12)).sum())


def learn(priors: Floats, bins: Bytes) -> Floats:
    """The histograms, (bin, class), of samples whose `priors`, (n, class), stay as they are."""
    stride = len(bins) // 10_000 + 1
    priors, bins = priors[::stride] + np.float32(1e-6), bins[::stride].copy()
    histograms = flat_histograms()
    for _ in range(4):
        histograms = histograms_of(posteriors(priors, bins, histograms)[1])
    return histograms


def posteriors(priors: Floats, bins: Bytes, histograms: Floats) -> tuple[Floats, Floats]:
    """The chance of each class, (class, n), given a sample's place and its intensity.

    Also returns their sums in each bin, (bin, class).
    """
    chances, counts = np.empty(priors.shape[::-1], np.float32), np.zeros_like(histograms)
    kernels.posteriors(priors, bins, histograms, chances, counts)
    return chances, counts


def information(priors: Floats, values: Floats) -> float:
    """The nats a sample by which `priors`, (n, class), explain `values` better than no atlas."""
    bins = Binning(values)(values)
    likelihood = np.einsum("nk,nk->n", priors, learn(priors, bins).take(bins, axis=0))
    return float(np.log(likelihood + 1e-9).mean()) + entropy(bins)
