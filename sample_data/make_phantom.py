"""Generate phantom.nii.gz and phantom_truth.nii.gz beside this script."""

from pathlib import Path

import numpy as np

from segfcm.image import Geometry, Image
from segfcm.io import write_map

SHAPE, SPACING = (40, 80, 64), (3.0, 2.0, 2.0)
INTENSITIES = np.array([0, 50, 110, 160])
NOISE = 8
FINE = 3  # Voxels are averaged from a finer grid, so that borders hold mixtures.


def classes(fine: int) -> np.ndarray:
    """An ellipsoid of three folded shells, with two cavities of class 1 in the innermost."""
    z, y, x = np.meshgrid(
        *((np.arange(n * fine) + 0.5) / (n * fine) * 2 - 1 for n in SHAPE), indexing="ij"
    )
    radius = np.sqrt(x**2 + y**2 + z**2) / 0.9
    folds = 0.08 * np.sin(11 * x) * np.sin(13 * y) + 0.05 * np.cos(9 * z + 5 * y)
    labels = (radius < 1).astype(np.uint8) + (radius < 0.88 + folds / 3) + (radius < 0.66 + folds)
    labels[((abs(x) - 0.16) / 0.1) ** 2 + (y / 0.3) ** 2 + (z / 0.2) ** 2 < 1] = 1
    return labels


def main() -> None:
    blocks = INTENSITIES[classes(FINE)].reshape([n for length in SHAPE for n in (length, FINE)])
    truth = classes(1)
    noisy = blocks.mean((1, 3, 5)) + np.random.default_rng(0).normal(0, NOISE, SHAPE)
    values = np.where(truth > 0, noisy.round().clip(1, 255), 0)
    affine = np.diag([*SPACING[::-1], 1])
    affine[:3, 3] = -affine.diagonal()[:3] * (np.array(SHAPE[::-1]) - 1) / 2
    like = Image(truth, geometry=Geometry(affine, calibrated=True, oriented=True))
    for name, array in (("phantom", values), ("phantom_truth", truth)):
        write_map(Path(__file__).parent, name, array, like, kind="labels")


if __name__ == "__main__":
    main()
