"""Each `--method` on noisy BrainWeb and on salt-and-pepper noise, beside k-means.

python benchmarks/methods.py DATA
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from brainweb import BrainWeb, k_means
from measure import duration, heading, row, seconds, timed

import segfcm
from segfcm.fcm.samples import Samples
from segfcm.fcm.spatial import Neighbourhood
from segfcm.grid import as_stack
from segfcm.methods import METHODS


def iteration_costs(scan):
    """An iteration over the whole volume, in plain ones. Other methods iterate as plain FCM."""
    stack, grid = as_stack(scan / scan.max())
    samples = Samples(stack.reshape(1, -1), mask=grid.mask.ravel())
    centers = np.array([[0.1], [0.4], [0.6]])
    plain = seconds(partial(samples.iterate, centers), 25)
    problems = {
        name: method.problem(samples, Neighbourhood(grid), centers, 0.1)
        for name, method in METHODS.items()
        if method.problem
    }
    return {
        name: seconds(partial(problem.iterate, centers), 25) / plain
        for name, problem in problems.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rng = BrainWeb(parser.parse_args().data), np.random.default_rng(0)
    t1 = data.scans["3% noise"]
    specks = rng.choice([0, t1[data.mask].max()], t1.shape)
    scans = {
        "7% noise": data.scans["7% noise"],
        "10% salt and pepper": np.where(rng.random(t1.shape) < 0.1, specks, t1).astype(t1.dtype),
    }

    def by_method(method, scan):
        return segfcm.segment(
            scan, preset="scan", mask=data.mask, clusters=3, denoise="none", method=method
        ).labels

    tools = {"k-means": partial(k_means, mask=data.mask)}
    tools |= {method: partial(by_method, method) for method in METHODS}
    costs = iteration_costs(t1)
    heading("Mean Dice with no denoising", "Method", *scans, "Time", "Cost of an iteration")
    for name, tool in tools.items():
        runs = [timed(partial(tool, scan), 2) for scan in scans.values()]
        scores = (f"{data.dice(labels):.3f}" for _, labels in runs)
        cost = "" if name == "k-means" else f"{costs.get(name, 1):.2g}"
        row(name if name == "k-means" else f"`{name}`", *scores, duration(runs[0][0]), cost)


if __name__ == "__main__":
    main()
