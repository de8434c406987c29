import numpy as np
import pytest

# Dark blue ground, red disc, pale green bar: in the order of their labels.
COLOURS = np.array([[30, 40, 110], [200, 70, 60], [170, 220, 160]])


@pytest.fixture
def scene():
    """Makes a noisy picture of three things, and its true labels."""

    def make(height=120, width=160, noise=12, mirrored=False):
        y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
        x = 1 - x if mirrored else x
        truth = np.where(np.hypot(y - 0.45, x - 0.3) < 0.22, 2, np.where(x + 0.2 * y > 0.85, 3, 1))
        grain = np.random.default_rng(0).standard_normal((height, width, 3), np.float32) * noise
        return (COLOURS[truth - 1] + grain).clip(0, 255).astype(np.uint8), truth

    return make
