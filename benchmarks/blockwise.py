"""Blockwise segmentation: agreement with the whole-volume result, and time and memory at size.

    python benchmarks/blockwise.py FOLDER [--size 1024]

FOLDER takes the generated volumes and results, about 15 bytes a voxel, until the run ends.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import zarr

import segfcm
from segfcm.batch import segment_blockwise
from segfcm.blockwise import blocks

CHUNK = 128
LEVELS = np.array([1000, 2000, 3000], np.float32)


def classes(box):
    """Three classes in winding sheets, whose shares change across the volume."""
    z, y, x = (axis.astype(np.float32) for axis in np.ogrid[box])
    waves = np.sin(z / 11) * np.cos(y / 17) + np.sin(x / 13 + y / 29) + 0.3 * np.sin(z / 150)
    return (waves > -0.5).astype(np.uint8) + (waves > 0.5)


def generate(path, size, noise):
    array = zarr.create_array(path, shape=(size,) * 3, chunks=(CHUNK,) * 3, dtype="u2")
    rng = np.random.default_rng(0)
    for box in blocks.boxes(array.shape, array.chunks):
        clean = LEVELS[classes(box)]
        array[box] = (clean + noise * rng.standard_normal(clean.shape, np.float32)).clip(1)
    return array


def agreement(folder, size):
    print(
        "| Noise over class gap | MRF | Labels that agree | Beside block faces |\n|---|---|---|---|"
    )
    budget, blocks.BLOCK_BYTES = blocks.BLOCK_BYTES, 300_000_000  # Blocks of 128, or near.
    beside = np.isin(np.arange(size) % 128, (0, 127))
    for noise, mrf in product((150, 400), (False, True)):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            array = generate(Path(scratch, "in.zarr"), size, noise)
            parts = segment_blockwise(array, Path(scratch, "out"), clusters=3, mrf=mrf)
            same = parts.labels[...] == segfcm.segment(array[...], clusters=3, mrf=mrf).labels
        faces = np.mean([same.compress(beside, axis).mean() for axis in range(3)])
        print(
            f"| {noise / 1000:.2f} | {'on' if mrf else 'off'} | {same.mean():.3%} | {faces:.3%} |"
        )
    blocks.BLOCK_BYTES = budget


def at_size(folder, size):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        generate(source := Path(scratch, "in.zarr"), size, 250)
        command = [sys.executable, "-m", "segfcm", source, "-o", Path(scratch, "out")]
        started = time.perf_counter()
        process = subprocess.Popen([*command, "--clusters", "3"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit("the run failed")
        labels = zarr.open_array(Path(scratch, "out/labels.zarr/0"), mode="r")
        every = blocks.boxes(labels.shape, (CHUNK,) * 3)
        right = sum(np.count_nonzero(labels[box] == classes(box) + 1) for box in every) / size**3
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print("| Volume | Time | Peak memory | Voxels right |\n|---|---|---|---|")
    print(f"| {size}³ uint16 | {seconds:.0f} s | {peak:.2f} GB | {right:.2%} |\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=512, help="of the timed volume; 0: none")
    parser.add_argument("--compare", type=int, default=320, help="of the compared ones; 0: none")
    flags = parser.parse_args()
    flags.folder.mkdir(parents=True, exist_ok=True)
    if flags.size:  # First, since a child's peak starts from its parent's.
        at_size(flags.folder, flags.size)
    if flags.compare:
        agreement(flags.folder, flags.compare)
