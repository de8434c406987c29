"""Tissue accuracy and time on BrainWeb beside other tools, and what each stage adds.

    python benchmarks/brain.py DATA [--ants PYTHON]

PYTHON is an interpreter that has antspyx. It takes about a minute a scan.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from brainweb import BrainWeb, k_means
from measure import command, duration, heading, row, seconds, timed
from skimage.filters import threshold_multiotsu

import segfcm

ANTS = """
import sys, time, ants, numpy as np
image, mask = (ants.from_numpy(np.load(path).T.astype("f4")) for path in sys.argv[1:3])
start = time.perf_counter()
corrected = ants.n4_bias_field_correction(image, mask)
found = ants.atropos(a=corrected, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
print(time.perf_counter() - start)
np.save(sys.argv[1], found["segmentation"].numpy().T.astype("u1"))
"""
PLAIN = {
    "tissues": "none",
    "denoise": "none",
    "illumination": "none",
    "flat_centers": False,
    "method": "fcm",
    "mrf": False,
}
STAGES = {
    "+ non-local means": ["denoise"],
    "+ bias field": ["illumination"],
    "+ centres from flat voxels": ["flat_centers"],
    "+ spatial term and MRF": ["method", "mrf"],
    "+ the atlas: **`brain-mr`**": ["tissues"],
}


def by_ants(python, scan, mask):
    with tempfile.TemporaryDirectory() as work:
        paths = [Path(work, "scan.npy"), Path(work, "mask.npy")]
        np.save(paths[0], scan)
        np.save(paths[1], mask)
        taken = float(subprocess.check_output([python, "-c", ANTS, *paths]).split()[-1])
        return taken, np.load(paths[0])


def by_otsu(scan, mask):
    return (np.digitize(scan, threshold_multiotsu(scan[mask]), right=True) + 1) * mask


def by_segfcm(scan, mask, **settings):
    return segfcm.segment(scan, spacing=(1, 1, 1), mask=mask, preset="brain-mr", **settings).labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ants", metavar="PYTHON")
    flags = parser.parse_args()
    data = BrainWeb(flags.data)

    def best_of_three(tool):
        return lambda scan, mask: timed(partial(tool, scan, mask), 3)

    tools = {"Thresholding (multi-Otsu)": best_of_three(by_otsu), "k-means": best_of_three(k_means)}
    if flags.ants:
        tools["ANTs N4 + Atropos"] = partial(by_ants, flags.ants)
    off = dict(PLAIN)
    for name, keys in {"Plain FCM": [], **STAGES}.items():
        off = {key: value for key, value in off.items() if key not in keys}
        tools[name] = best_of_three(partial(by_segfcm, **off))
    heading("Mean Dice on BrainWeb", "Method", *data.scans, "Time")
    for name, tool in tools.items():
        runs = {scan: tool(array, data.mask) for scan, array in data.scans.items()}
        scores = (f"{data.dice(labels, scan):.3f}" for scan, (_, labels) in runs.items())
        row(name, *scores, duration(runs["3% noise"][0]))

    heading("A 1 mm T1", "Call", "Time", "Peak memory")
    for threads in (1, 2):
        call = partial(by_segfcm, data.scans["3% noise"], data.mask, threads=threads)
        row(f"`segment()`, mask given, `threads={threads}`", duration(seconds(call, 7)), "")
    with tempfile.TemporaryDirectory() as work:
        words = [data.folder / "t1_pn3_rf20.nii.gz", "--preset", "brain-mr", "-o", work]
        masks = {"mask given": ["--mask", data.folder / "brainmask.nii.gz"], "whole head": []}
        masks["whole head, with structures"] = ["--maps", "structures"]
        for name, mask in masks.items():
            taken, peak = min(command(*words, *mask) for _ in range(3))
            row(f"The command, {name}", duration(taken), f"{peak:.0f} MB")


if __name__ == "__main__":
    main()
