"""Time and memory of the general presets from a 64 x 64 slice to ten times the usual input.

    python benchmarks/scaling.py

Memory is what the call adds to the loaded image. It needs about 8 GB.
"""

import tempfile
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import PIL.Image
from measure import command, duration, heading, peak_bytes, row, seconds
from phantom import head

import segfcm

PHOTO = Path(__file__).parents[1] / "sample_data" / "photo.jpg"
HOUNSFIELD = (-1000, -90, 40, 400)


def photo(megapixels, mode="RGB"):
    width = round((megapixels * 1.5e6) ** 0.5)
    return np.asarray(PIL.Image.open(PHOTO).convert(mode).resize((width, width * 2 // 3)))


def cases():
    """Name, image, spacing and settings. Each input is made when its turn comes."""
    scan = {"preset": "scan", "clusters": 3}
    for shape in (64, 64), (512, 512):
        yield "`scan`", head(shape), 1, scan
    for depth in 60, 600:
        yield (
            "`scan`, CT",
            head((depth, 512, 512), HOUNSFIELD, 20),
            0.7,
            scan | {"mask": "foreground"},
        )
    volume = head((180, 216, 180))
    yield "`scan`, no mask", volume, 1, scan | {"mask": "none"}
    yield "`scan`, no mask, MRF", volume, 1, scan | {"mask": "none", "mrf": True, "mrf_strength": 1}
    yield "`scan`, count chosen", volume, 1, scan | {"clusters": "auto"}
    yield "`scan`, 12 clusters", volume, 1, scan | {"clusters": 12}
    yield "`scan`, m = 1.5", volume, 1, scan | {"m": 1.5}
    channels = np.stack([np.roll(head((512, 512)), n) for n in range(30)], axis=-1)
    yield "`scan`, 30 channels", channels, 1, scan | {"channel_axis": -1}
    for megapixels in 1.2, 12, 48:
        yield "`photo`", photo(megapixels), 1, {"preset": "photo", "channel_axis": -1}
    for megapixels in 1.2, 12:
        yield "`texture`", photo(megapixels, "L"), 1, {"preset": "texture", "clusters": 4}


def as_file(array, step, settings, work):
    if array.dtype == np.uint8:
        PIL.Image.fromarray(array).save(work / "in.jpg", quality=92)
        return work / "in.jpg"
    if "channel_axis" in settings:
        return None
    nib.save(nib.Nifti1Image(array.T, np.diag([step, step, step, 1])), work / "in.nii")
    return work / "in.nii"


def main():
    columns = ("`segment()`", "ns a voxel", "Bytes a voxel", "Command", "Its peak")
    heading("Presets by size", "Case", "Input", *columns)
    for name, array, step, settings in cases():
        shape = array.shape[:-1] if "channel_axis" in settings else array.shape
        call = partial(segfcm.segment, array, spacing=[step] * len(shape), **settings)
        taken, voxels = seconds(call, 2), np.prod(shape)
        memory = f"{peak_bytes(call) / voxels:.0f}" if voxels > 5e6 else ""
        cells = ["", ""]
        with tempfile.TemporaryDirectory() as work:
            if path := as_file(array, step, settings, Path(work)):
                flags = [
                    f"--{key.replace('_', '-')}={value}"
                    for key, value in settings.items()
                    if key != "channel_axis"
                ]
                whole, peak = command(
                    path, "-o", Path(work, "out"), *(f.removesuffix("=True") for f in flags)
                )
                cells = [duration(whole), f"{peak:,.0f} MB"]
        row(
            name,
            " x ".join(map(str, shape)),
            duration(taken),
            f"{taken / voxels * 1e9:.0f}",
            memory,
            *cells,
        )


if __name__ == "__main__":
    main()
