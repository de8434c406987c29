"""Small images with a known truth."""

from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parents[1] / "sample_data"


def blobs(shape=(96, 96), levels=(40, 100, 160), noise=6, seed=0):
    """Three winding tissues, and their labels from 1."""
    waves = sum(np.sin(axis / (6 + n)) for n, axis in enumerate(np.indices(shape)))
    truth = np.digitize(waves, [-0.5, 0.5]) + 1
    return np.take(levels, truth - 1) + np.random.default_rng(seed).normal(0, noise, shape), truth


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())
