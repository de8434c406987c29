"""Time the overlay, the report, the viewer and the index.

    python benchmarks/report.py [DATA] [--cases 2000]

DATA holds brainweb/t1_pn3_rf20.nii.gz. Without it, the sample phantom is enlarged to a 1 mm grid.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

import segfcm
from segfcm import view

SAMPLES = Path(__file__).resolve().parent.parent / "sample_data"


def best(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """The least seconds of each call. They take turns, so that load affects all alike."""
    seconds = np.empty((repeats, len(calls)))
    for turn, k in np.ndindex(seconds.shape):
        start = time.perf_counter()
        calls[k]()
        seconds[turn, k] = time.perf_counter() - start
    return seconds.min(axis=0).tolist()


def enlarged(shape: tuple[int, int, int]) -> np.ndarray:
    values = np.asarray(nib.load(SAMPLES / "phantom.nii.gz").dataobj)
    return ndimage.zoom(values, np.divide(shape, values.shape), order=1)


def files(inputs: dict[str, segfcm.Result], work: Path) -> None:
    print(
        "| Input | Overlay (ms) | Overlay (kB) | Report (ms) | Report (kB) |\n|---|---|---|---|---|"
    )
    for name, result in inputs.items():
        row = name
        for write in (view.write_overlay, view.write_report):
            (seconds,) = best(partial(write, work / "file", result))
            row += f" | {seconds * 1e3:.0f} | {(work / 'file').stat().st_size / 1e3:.0f}"
        print(f"| {row} |", flush=True)


def command(volume: Path, preset: str, work: Path) -> None:
    words = [sys.executable, "-m", "segfcm", volume, "--preset", preset, "-o", work / "out"]
    run = partial(subprocess.run, check=True, capture_output=True)
    plain, reported = best(partial(run, words), partial(run, [*words, "--report"]))
    print("\n| Command on the volume (s) | With --report (s) | Added |\n|---|---|---|")
    print(f"| {plain:.2f} | {reported:.2f} | {reported / plain - 1:.0%} |", flush=True)


def viewer() -> None:
    result = segfcm.segment(enlarged((256, 256, 256)), clusters=3)
    plane, index, *_, show, _ = result.explore().children[1].children
    print("\n| Viewer on 256³ voxels | Plane | A change of slice (ms) |\n|---|---|---|")
    for choice in product(show.options, plane.options):
        show.value, plane.value = choice
        (seconds,) = best(lambda: setattr(index, "value", index.value + 1), repeats=10)
        print(f"| {show.value} | {plane.value} | {seconds * 1e3:.0f} |", flush=True)


def batch_index(count: int, work: Path) -> None:
    cases = [view.IndexCase(f"case-{number}", work / "out") for number in range(count)]
    (seconds,) = best(partial(view.write_index, work, cases), repeats=3)
    size = (work / "index.html").stat().st_size
    print("\n| Cases, all reading one result | Index (s) | Index (kB) |\n|---|---|---|")
    print(f"| {count} | {seconds:.2f} | {size / 1e3:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--cases", type=int, default=2000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if arguments.data:
            volume, preset = arguments.data / "brainweb/t1_pn3_rf20.nii.gz", "brain-mr"
        else:
            volume, preset = work / "phantom.nii.gz", "scan"
            nib.save(nib.Nifti1Image(enlarged((181, 217, 181)), np.eye(4)), volume)
        names = ("brain.dcm", "head_ct.dcm", "photo.jpg")
        inputs = {name: segfcm.segment(SAMPLES / name) for name in names}
        files(inputs | {"1 mm volume": segfcm.segment(volume, preset=preset)}, work)
        command(volume, preset, work)
        viewer()
        batch_index(arguments.cases, work)


if __name__ == "__main__":
    main()
