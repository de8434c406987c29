"""The BrainWeb scans that several benchmarks use, from a data folder that the user names."""

from pathlib import Path

import numpy as np
from scipy import ndimage

import segfcm


class BrainWeb:
    """`scans`, `truth` (1 CSF, 2 grey, 3 white) and `mask`, as (z, y, x) arrays of 1 mm voxels."""

    def __init__(self, data: Path):
        self.folder = data / "brainweb"
        self.truth, self.mask = self.load("truth3"), self.load("brainmask") > 0
        self.scored = (self.truth > 0) & (self.load("nuclei") == 0)
        t1, rng = self.load("t1_pn3_rf20"), np.random.default_rng(7)
        field = ndimage.zoom(rng.normal(size=(3, 3, 3)), np.divide(t1.shape, 3), mode="nearest")
        field = 0.8 + 0.4 * (field - field[self.mask].min()) / np.ptp(field[self.mask])
        noise = rng.normal(0, 0.085 * t1[self.truth == 3].mean(), (2, *t1.shape))
        self.scans = {
            "3% noise": t1,
            "7% noise": self.load("t1_pn7_rf20_brainonly"),
            "9% noise, strong field": np.hypot(t1 * field + noise[0], noise[1]).astype("f4"),
            "T2": self.load("t2_pn3_rf20"),
        }

    def load(self, name):
        return segfcm.read(self.folder / f"{name}.nii.gz").array

    def dice(self, labels, name=""):
        """Mean Dice over the three tissues, for labels that ascend with intensity.

        BrainWeb calls much of the thalamus white matter, so the deep nuclei are not scored.
        """
        truth = self.truth[self.scored]
        found = 4 - labels[self.scored] if name == "T2" else labels[self.scored]
        pairs = [(found == k, truth == k) for k in (1, 2, 3)]
        return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])


def k_means(scan, mask):
    """scikit-learn's k-means on the intensities in the mask, labelled from dark to bright."""
    from sklearn.cluster import KMeans

    fitted = KMeans(3, random_state=0).fit(scan[mask].astype("f4")[:, None])
    labels = np.zeros(scan.shape, np.uint8)
    labels[mask] = fitted.cluster_centers_.ravel().argsort().argsort()[fitted.labels_] + 1
    return labels
