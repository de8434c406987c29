"""Batch throughput, memory, the cost of an unchanged rerun, and Dask against a local run.

    python benchmarks/batch.py FOLDER [--cases 1000] [--rerun 10000]

FOLDER takes the generated images and the results until the run ends.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from distributed import LocalCluster
from PIL import Image

SIDE = 128


def generate(folder, count):
    """Noisy grey images of three classes in winding bands."""
    folder.mkdir()
    rng, (y, x) = np.random.default_rng(0), np.indices((SIDE, SIDE))
    for at in range(count):
        waves = np.sin(y / rng.uniform(6, 15)) + np.sin(x / rng.uniform(6, 15))
        values = 60 + 65 * np.digitize(waves, [-0.5, 0.5]) + rng.normal(0, 12, waves.shape)
        Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(folder / f"{at}.png")
    return folder


def timed(inputs, out, *flags):
    """The seconds that the command takes, and the summed memory of its processes over time."""
    command = [sys.executable, "-m", "segfcm", "batch", inputs, "-o", out, "--clusters", "3"]
    started, memory = time.perf_counter(), []
    process = psutil.Popen([*command, *flags], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.5):
                sys.exit("the batch failed")
            return time.perf_counter() - started, memory
        with suppress(psutil.NoSuchProcess):
            memory.append(sum(each.memory_info().rss for each in (process, *process.children())))


def labels(out):
    return {path.relative_to(out): path.read_bytes() for path in out.glob("*/labels.png")}


def throughput(scratch, count):
    inputs = generate(scratch / "images", count)
    print(f"| {count:,} images of {SIDE} x {SIDE} | Cases a second | Speed-up ", end="")
    print("| Memory after a quarter | Peak memory |\n|---|---|---|---|---|")
    for workers in (1, 2):
        flags = ("--workers", str(workers), "--threads", "1")
        seconds, memory = timed(inputs, scratch / f"local{workers}", *flags)
        if workers == 1:
            alone = seconds
        print(
            f"| {workers} worker(s) | {count / seconds:.1f} | {alone / seconds:.2f} "
            f"| {memory[len(memory) // 4] / 1e6:.0f} MB | {max(memory) / 1e6:.0f} MB |"
        )
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, **options) as cluster:
        seconds, _ = timed(inputs, scratch / "dask", "--scheduler", cluster.scheduler_address)
    print(f"| 2 Dask workers | {count / seconds:.1f} | {alone / seconds:.2f} | | |")
    local, remote = labels(scratch / "local1"), labels(scratch / "dask")
    same = sum(remote.get(name) == content for name, content in local.items())
    print(f"\nDask gave the same label file for {same:,} of {count:,} cases.\n")


def rerun(scratch, count):
    inputs = generate(scratch / "many", count)
    first, second = (timed(inputs, scratch / "again")[0] for _ in range(2))
    print("| Cases | First run | Unchanged rerun | Ratio |\n|---|---|---|---|")
    print(f"| {count:,} | {first:.1f} s | {second:.2f} s | 1/{first / second:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=1000, help="for throughput; 0: none")
    parser.add_argument("--rerun", type=int, default=2000, help="for the rerun; 0: none")
    flags = parser.parse_args()
    flags.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=flags.folder) as scratch:
        timed(generate(Path(scratch, "warm"), 2), Path(scratch, "warmed"))  # Compiles.
        if flags.cases:
            throughput(Path(scratch), flags.cases)
        if flags.rerun:
            rerun(Path(scratch), flags.rerun)
