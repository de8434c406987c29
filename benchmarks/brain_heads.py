"""Masks, tissues and structures of real heads, beside deepbet and ANTs with registered priors.

    python benchmarks/brain_heads.py DATA [--deepbet COMMAND] [--ants PYTHON --template FOLDER]

DATA holds `anatomy/heads/NAME[_mask].nii.gz`, `anatomy/labelled/NAME[_truth].nii.gz` in
FreeSurfer's numbers, and `brainweb/`. COMMAND is `deepbet-cli`. PYTHON has antspyx, and FOLDER is
nilearn's `datasets/data`, which holds the ICBM 152 template. ANTs takes minutes.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from measure import command, duration, heading, row, seconds

import segfcm

GREY = (3, 42, 8, 47, 10, 49, 11, 50, 12, 51, 13, 52, 17, 53, 18, 54, 26, 58)
WHITE = (2, 41, 7, 46)
MIXED = (16, 28, 60)  # The brainstem and the ventral diencephalon are no one tissue.
THALAMUS_AND_PUTAMEN = (10, 49, 12, 51)
STRUCTURES = {
    "Lateral ventricle": [(4, 5), (43, 44)],
    "Thalamus": [10, 49],
    "Caudate and accumbens": [(11, 26), (50, 58)],
    "Putamen": [12, 51],
    "Pallidum": [13, 52],
    "Hippocampus": [17, 53],
    "Amygdala": [18, 54],
    "Brainstem": [16],
    "Cerebellar cortex": [8, 47],
}
ANTS = """
import sys, ants, numpy as np
scan, mask = (ants.image_read(path) for path in sys.argv[1:3])
t1, grey, white = (
    ants.image_read(f"{sys.argv[3]}/mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz")
    for name in ("t1", "gm", "wm")
)
scan = ants.n4_bias_field_correction(scan, mask)
warp = ants.registration(scan * mask, t1, "SyN")["fwdtransforms"]
grey, white = (ants.apply_transforms(scan, each / each.max(), warp) for each in (grey, white))
fluid = mask.new_image_like(np.clip(1 - grey.numpy() - white.numpy(), 0, 1))
found = ants.atropos(
    a=scan, x=mask, i=[fluid, grey, white], m="[0.1,1x1x1]", c="[5,0]", priorweight=0.25
)
ants.image_write(found["segmentation"], sys.argv[2])
"""


def load(path):
    return np.asarray(nib.load(path).dataobj).T


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def tissue_scores(labels, truth):
    """For labels 1 CSF, 2 grey and 3 white."""
    scored = ~np.isin(truth, MIXED)
    return [
        dice(labels[scored] == 2, np.isin(truth[scored], GREY)),
        dice(labels[scored] == 3, np.isin(truth[scored], WHITE)),
        np.mean(labels[np.isin(truth, THALAMUS_AND_PUTAMEN)] == 2),
    ]


def by_ants(flags, scan, result, work):
    """N4, SyN of the template, then Atropos with its priors, all within our mask."""
    path = work / "ants.nii"
    nib.save(nib.Nifti1Image(np.float32(result.labels.T > 0), nib.load(scan).affine), path)
    words = [flags.ants, "-c", ANTS, scan, path, flags.template]
    subprocess.run(words, check=True, capture_output=True)
    return load(path)


def masks(flags, work):
    heading("Mask Dice", "Head", "segfcm", "deepbet")
    for path in sorted(flags.data.glob("anatomy/heads/*_mask.nii.gz")):
        scan = path.with_name(path.name.replace("_mask", ""))
        score = dice(segfcm.segment(scan).labels > 0, load(path) > 0)
        row(scan.name.removesuffix(".nii.gz"), f"{score:.3f}", "the reference")
    scan, truth = (flags.data / f"brainweb/{n}.nii.gz" for n in ("t1_pn3_rf20", "brainmask"))
    scores = [f"{dice(segfcm.segment(scan).labels > 0, load(truth) > 0):.3f}", ""]
    times = {}
    if flags.deepbet:
        words = [flags.deepbet, "-i", scan, "-o", work / "brain.nii.gz", "-m", work / "mask.nii.gz"]
        run = lambda: subprocess.run(words, check=True, capture_output=True)  # noqa: E731
        times["deepbet, the mask alone"] = seconds(run, flags.repeats)
        scores[1] = f"{dice(load(work / 'mask.nii.gz') > 0, load(truth) > 0):.3f}"
    row("BrainWeb T1", *scores)
    words = [scan, "--maps", "structures", "-o", work / "out"]
    times["`segfcm --maps structures`"] = min(command(*words)[0] for _ in range(flags.repeats))
    heading("A 1 mm T1", "Command", "Time")
    for name, taken in times.items():
        row(name, duration(taken))


def tissues(flags, work):
    scores, structures = {}, {name: [] for name in STRUCTURES}
    for path in sorted(flags.data.glob("anatomy/labelled/*_truth.nii.gz")):
        truth, scan = load(path), path.with_name(path.name.replace("_truth", ""))
        result = segfcm.segment(scan, maps=["structures"])
        plain = segfcm.segment(scan, preset="brain-mr", tissues="none")
        found = {"`brain-mr`": result.labels, "The same with `--tissues none`": plain.labels}
        if flags.ants:
            found["ANTs with registered priors"] = by_ants(flags, scan, result, work)
        for name, labels in found.items():
            scores.setdefault(name, []).append(tissue_scores(labels, truth))
        for name, sides in STRUCTURES.items():
            ours = result.maps["structures"]
            structures[name] += [dice(np.isin(ours, k), np.isin(truth, k)) for k in sides]
    heading("Labelled heads", "Method", "Grey", "White", "Thalamus and putamen called grey")
    for name, each in scores.items():
        row(name, *(f"{mean:.3f}" for mean in np.mean(each, axis=0)))
    heading("Structures", "Structure", "Dice")
    for name, each in structures.items():
        row(name, f"{np.mean(each):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--deepbet", metavar="COMMAND")
    parser.add_argument("--ants", metavar="PYTHON")
    parser.add_argument("--template", metavar="FOLDER")
    parser.add_argument("--repeats", type=int, default=3, help="of each timed command")
    flags = parser.parse_args()
    if flags.ants and not flags.template:
        parser.error("--ants needs --template")
    with tempfile.TemporaryDirectory() as work:
        masks(flags, Path(work))
        tissues(flags, Path(work))


if __name__ == "__main__":
    main()
