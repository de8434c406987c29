"""The probabilistic atlas of the head that ships with the package.

`scripts/build_atlas.py` makes it, and `data/NOTICE.md` names its sources. Atlas space is MNI
space in millimetres, in array order: superior, anterior, right.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ATLAS_FILE = Path(__file__).parent / "data" / "atlas.npz"

# The layers of `head` and its blurred copies. The first four fill the intracranial space.
FLUID, GREY, WHITE, NUCLEI, BONE, MUSCLE, FAT, AIR = range(8)
INTRACRANIAL = slice(FLUID, NUCLEI + 1)
# The layers of `deep`, which covers the middle of the brain, after the same first three.
# The caudate includes the accumbens, and the limbic layer is hippocampus and amygdala.
THALAMUS, CAUDATE, PUTAMEN, PALLIDUM, LIMBIC = range(3, 8)

GRIDS = {
    "head": ((-104, -128, -96), (104, 108), 2),
    "head_blurred": ((-112, -132, -100), (108, 112), 4),
    "head_outline": ((-112, -132, -100), (108, 112), 4),
    "deep": ((-40, -56, -46), (34, 34), 1),
    "regions": ((-74, -108, -74), (84, 76), 1),
}
"""For each volume: its first voxel's place, its last slice's and row's, and its voxel size."""


@dataclass(frozen=True, eq=False)
class AtlasVolume:
    """Layers of probabilities or of labels on one grid in atlas space."""

    layers: NDArray[np.uint8]
    """Shape (z, y, x, layer). A probability of 1 is stored as 255."""
    origin: NDArray[np.float64]
    step: float

    def to_voxels(self, matrix: NDArray[np.floating]) -> NDArray[np.float32]:
        """(..., 3, 4) maps into atlas space, made to end in this volume's indices."""
        return ((matrix - self.origin[:, None] * [0, 0, 0, 1]) / self.step).astype(np.float32)


@cache
def atlas_volume(name: str) -> AtlasVolume:
    """Load one of `GRIDS`. The atlas is symmetric, so the file holds only its left half."""
    with np.load(ATLAS_FILE) as archive:
        left = np.stack(list(archive[name]), axis=-1)
    low, _, step = GRIDS[name]
    return AtlasVolume(
        np.concatenate([left, left[:, :, -2::-1]], axis=2), np.array(low, float), step
    )
