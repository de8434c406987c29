"""Generate nuclei.png, slide.png and chest_ct.nii.gz from the tests' phantoms."""

import runpy
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

HERE = Path(__file__).parent


def main() -> None:
    made = runpy.run_path(str(HERE.parent / "tests" / "kinds_phantoms.py"))
    radii = np.random.default_rng(0).uniform(8, 12, 80)
    nuclei = made["balls"]((256, 320), radii, gap=-1)
    lit = (made["fluorescence"](nuclei) - 85) * 0.9
    Image.fromarray(lit.clip(0, 255).astype(np.uint8)).save(HERE / "nuclei.png")
    positive = (nuclei > 0) & (nuclei % 4 == 0)
    slide = made["section"]((made["HAEMATOXYLIN"], 0.4 * (nuclei > 0)), (made["DAB"], positive))
    Image.fromarray(slide).save(HERE / "slide.png")
    # Every other row and column gives voxels of 4 mm.
    hu = made["trunk"]()[0][:, ::2, ::2]
    nib.save(nib.Nifti1Image(hu.T, np.diag([-4.0, -4, 4, 1])), HERE / "chest_ct.nii.gz")


if __name__ == "__main__":
    main()
