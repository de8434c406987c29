"""Generate heads from the shipped atlas, and a small BIDS study of them.

    python sample_data/make_study.py FOLDER

The heads show how to run a study. They are far cleaner than real scans, and measure no accuracy.
"""

import json
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from segfcm.anatomy.atlas import INTRACRANIAL, WHITE, atlas_volume

# Fluid, grey, white, nuclei, bone, muscle, fat and air, as in the atlas; then a lesion.
INTENSITIES = {
    "T1w": [180, 560, 800, 650, 80, 450, 1000, 0, 560],
    "T2w": [1000, 520, 380, 470, 60, 250, 600, 0, 800],
    "FLAIR": [90, 520, 430, 490, 50, 300, 650, 0, 800],
}


class Head:
    """One person: the atlas, bent at random, with round lesions in the deep white matter."""

    def __init__(self, seed: int, lesions: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        atlas = atlas_volume("head")
        size = self.random.uniform(0.87, 0.95)  # The atlas is larger than most heads.
        self.affine = np.diag([size * atlas.step] * 3 + [1.0])
        self.affine[:3, 3] = size * atlas.origin[::-1]
        shape = atlas.layers.shape[:3]
        bends = ndimage.gaussian_filter(self.random.normal(size=(3, *shape)), (0, 3, 3, 3))
        inside = ndimage.gaussian_filter(atlas.layers[..., INTRACRANIAL].sum(axis=-1) / 255, 4) ** 4
        places = np.indices(shape) + inside * bends / bends.std()
        layers = [
            ndimage.map_coordinates(layer, places, np.float32, order=1, mode="nearest") ** 3
            for layer in np.moveaxis(atlas.layers, -1, 0)
        ]
        tissues = np.array(layers) / np.sum(layers, axis=0)

        self.lesions = np.zeros(shape, bool)
        deep = np.argwhere(ndimage.distance_transform_edt(tissues[WHITE] > 0.9) > 3.2)
        for centre in self.random.choice(deep, lesions):
            distance = np.linalg.norm(np.indices(shape).T - centre, axis=-1).T
            self.lesions |= distance < self.random.uniform(1.5, 3)
        self.shares = np.concatenate([tissues * ~self.lesions, self.lesions[None]])

    @property
    def lesion_ml(self) -> float:
        return float(self.lesions.sum() * np.linalg.det(self.affine) / 1000)

    def scan(self, contrast: str, degrees: float = 0, mm: float = 0) -> nib.Nifti1Image:
        """A scan with noise and a bias field, whose header is off by a turn and a shift."""
        values = np.tensordot(INTENSITIES[contrast], self.shares, 1)
        tilt = self.random.uniform(-0.1, 0.1, 3)
        values *= 1 + np.tensordot(tilt, 2 * (np.indices(values.shape).T / values.shape).T - 1, 1)
        values = np.abs(values + self.random.normal(0, 15, values.shape))
        motion = np.eye(4)
        motion[:3, :3] = Rotation.from_euler("xz", [degrees, degrees / 2], degrees=True).as_matrix()
        motion[:3, 3] = mm * np.array([0.6, 0, 0.8])
        return nib.Nifti1Image(values.T.astype(np.int16), motion @ self.affine)


def write_study(folder: Path, lesions: tuple[int, ...] = (0, 3, 8, 16)) -> dict[str, float]:
    """A T1 and a FLAIR for each count of `lesions`. Returns each subject's lesion volume in mL."""
    truth = {}
    for number, count in enumerate(lesions, 1):
        head, name = Head(number, count), f"sub-{number:02}"
        (anat := folder / name / "anat").mkdir(parents=True)
        nib.save(head.scan("T1w"), anat / f"{name}_T1w.nii.gz")
        nib.save(head.scan("FLAIR", degrees=4, mm=5), anat / f"{name}_FLAIR.nii.gz")
        truth[name] = head.lesion_ml
    description = {"Name": "Generated heads", "BIDSVersion": "1.10.0"}
    (folder / "dataset_description.json").write_text(json.dumps(description))
    return truth


if __name__ == "__main__":
    write_study(Path(sys.argv[1]))
