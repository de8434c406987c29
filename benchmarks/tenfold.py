"""Time and memory of heads, microscopy, the trunk and strokes, at a usual size and ten times it.

    python benchmarks/tenfold.py

The inputs are the generated samples, enlarged or tiled. Memory is what the call adds to the loaded
image. It needs about 8 GB.
"""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
from measure import duration, heading, peak_bytes, row, seconds
from scipy import ndimage

import segfcm
from segfcm.image import Geometry

SAMPLES = Path(__file__).parents[1] / "sample_data"


def enlarged(array, affine, voxels, noise):
    """The volume on a finer grid of about this many voxels, with fresh noise."""
    zoom = (voxels / array.size) ** (1 / 3)
    fine = ndimage.zoom(array.astype("f4"), zoom, order=1)
    fine += noise * np.random.default_rng(0).standard_normal(fine.shape, "f4")
    geometry = Geometry(affine @ np.diag([1 / zoom] * 3 + [1]), calibrated=True, oriented=True)
    return segfcm.Image(fine.astype("i2"), geometry=geometry)


def tiled(name, pixels):
    array = segfcm.read(SAMPLES / name).array
    side = round(pixels**0.5)
    widths = [(0, max(side - size, 0)) for size in array.shape[:2]] + [(0, 0)] * (array.ndim - 2)
    array = np.ascontiguousarray(np.pad(array, widths, "symmetric")[:side, :side])
    return segfcm.io.from_array(array, channel_axis=-1 if array.ndim == 3 else None)


def strokes(image, *numbers):
    """A short line for each number: the first in the middle, the second near the top."""
    drawn, side = np.zeros(image.shape, "u1"), image.shape[0]
    for number, y in zip(numbers, (side // 2, side // 10), strict=False):
        drawn[y : y + 4, side * 9 // 20 : side * 11 // 20] = number
    return drawn


def cases(times):
    """Name, image and settings, at `times` the usual size."""
    head = runpy.run_path(str(SAMPLES / "make_study.py"))["Head"](1, lesions=8)
    t1, flair = (
        enlarged(np.asarray(scan.dataobj).T, scan.affine, 7e6 * times, 15)
        for scan in (head.scan("T1w"), head.scan("FLAIR", degrees=4, mm=5))
    )
    yield "A head, no preset named", t1, {}
    yield "With structures and fractions", t1, {"maps": ["structures", "fractions"]}
    yield "With a FLAIR and lesions", t1, {"channel": [flair], "lesions": True}
    del t1, flair
    chest = segfcm.read(SAMPLES / "chest_ct.nii.gz")
    yield "`body-ct`", enlarged(chest.array, chest.affine, 1e7 * times, 10), {"preset": "body-ct"}
    yield "`cells` with objects", tiled("nuclei.png", 1e6 * times), {"preset": "cells"}
    yield "`stain` with objects", tiled("slide.png", 1e6 * times), {"preset": "stain"}
    photo = tiled("photo.jpg", 1e6 * times)
    yield "Seeds", photo, {"seeds": strokes(photo, 2, 1)}
    yield "`photo` with a correction", photo, {"clusters": 4, "corrections": strokes(photo, 1)}


def measured(times):
    for name, image, settings in cases(times):
        call = partial(segfcm.segment, image, **settings)
        yield name, np.prod(image.shape), seconds(call, 3 if times == 1 else 2), peak_bytes(call)


def main():
    columns = "Voxels", "`segment()`", "Memory", "Tenfold: time", "Tenfold: memory"
    heading("Ten times the input", "Case", *columns)
    usual = list(measured(1))
    for (name, voxels, taken, memory), (*_, longer, more) in zip(usual, measured(10), strict=True):
        large = f"{duration(longer)} ({longer / taken:.1f}x)", f"{more / 1e6:,.0f} MB"
        row(name, f"{voxels / 1e6:.0f} M", duration(taken), f"{memory / 1e6:,.0f} MB", *large)


if __name__ == "__main__":
    main()
