"""A generated head of any size, on which nothing was tuned."""

import numpy as np


def head(shape, levels=(0, 45, 100, 140), noise=8):
    """An ellipsoid of three folded tissues in air, as int16."""
    axes = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype="f4") for n in shape), indexing="ij", sparse=True
    )
    rng, out = np.random.default_rng(0), np.empty(shape, np.int16)
    for at in range(shape[0]):  # A plane at a time, so that making it takes little memory.
        places = [axes[0][at], *(axis[0] for axis in axes[1:])]
        folds = sum(np.sin(place * (17 + 3 * n)) for n, place in enumerate(places))
        tissue = (1 + (folds > -0.9) + (folds > 0.3)) * (sum(place**2 for place in places) < 0.85)
        clean = np.float32(levels)[tissue]
        noisy = clean + noise * rng.standard_normal(clean.shape, "f4")
        out[at] = noisy if min(levels) < 0 else np.abs(noisy)
    return out
