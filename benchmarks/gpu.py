"""CPU against GPU on generated data, transfers included. It exits 1 if the two disagree.

python benchmarks/gpu.py
"""

import argparse
import sys
from functools import partial

import numpy as np
from measure import duration, heading, row, timed
from numba import cuda

import segfcm
from segfcm.fcm.samples import Samples
from segfcm.fcm.solver import converge
from segfcm.fcm.spatial import Neighbourhood
from segfcm.grid import Grid
from segfcm.kernels import on_device, to_host
from segfcm.parallel import available_cores, limit_threads
from segfcm.preprocess.denoise import non_local_means
from segfcm.refine.mrf import potts_mean_field


def table_jobs(rows, rng):
    modes = np.stack([rng.permutation(8) for _ in range(3)], axis=1).astype("f4") / 4 - 1
    table = modes[rng.integers(8, size=rows)] + rng.standard_normal((rows, 3), "f4") / 8
    data, probe = np.ascontiguousarray(table.T), table[:200_000]

    def iterate(count):
        def job(device):
            samples = Samples(on_device(device).upload(data))
            # One pass at a time, so that neither device stops early.
            centers = table[:8].astype(float)
            for _ in range(count):
                centers = converge(samples, centers, tolerance=0, max_iter=1).centers
            return lambda: Samples(np.ascontiguousarray(probe.T)).memberships(centers)

        return job

    def fit(device):
        model = segfcm.FuzzyCMeans(8, device=device).fit(table)
        return lambda: model.predict_proba(probe).T

    size = f"{rows / 2**20:.0f} M x 3, 8 clusters"
    return {
        f"Solver, 20 iterations, {size}": iterate(20),
        f"Solver, 100 iterations, {size}": iterate(100),
        f"`FuzzyCMeans.fit`, {size}": fit,
    }


def volume_jobs(side, rng):
    z, y, x = np.ogrid[:side, :side, :side]
    waves = np.sin(z / 9) + np.sin(y / 11) + np.sin(x / 7)
    volume = np.float32([0.2, 0.5, 0.8])[np.digitize(waves, [-0.6, 0.6])]
    volume += rng.standard_normal(volume.shape, "f4") / 10
    grid, centers = Grid(np.ones(volume.shape, bool)), np.array([[0.25], [0.5], [0.75]])

    def stages(device):
        stack = non_local_means(on_device(device).upload(volume[None]), grid, np.array([0.1]), 1)
        samples = Samples(Neighbourhood(grid).blend(stack, 1).reshape(1, -1))
        fitted = converge(samples, centers, tolerance=1e-4, max_iter=100)
        soft = samples.memberships(fitted.centers).reshape(3, *volume.shape)
        refined = to_host(potts_mean_field(soft, grid, 1))
        return lambda: refined

    def whole(device):
        settings = {"clusters": 3, "spatial_strength": 1, "mrf": True, "mrf_strength": 1}
        result = segfcm.segment(volume, device=device, **settings)
        return lambda: result.memberships

    return {
        f"Non-local means + spatial FCM + MRF, {side}³": stages,
        f"`segment()` with those stages, {side}³": whole,
    }


def run(job, device, threads, repeats):
    """The least time of `repeats` runs, of which the first may compile, and the memberships."""
    with limit_threads(threads):
        taken, memberships = timed(partial(job, device), repeats)
        return taken, memberships()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2**24)
    parser.add_argument("--side", type=int, default=256)
    flags, rng, cores = parser.parse_args(), np.random.default_rng(0), available_cores()
    on_device("cuda").zeros((1,))
    columns = ("1 thread", f"{cores} threads", "GPU", "Over 1 thread", "Same labels", "Error")
    heading(cuda.get_current_device().name, "Job", *columns)
    agreed = True
    for name, job in (table_jobs(flags.rows, rng) | volume_jobs(flags.side, rng)).items():
        (one, cpu), (every, _) = run(job, "cpu", 1, 2), run(job, "cpu", cores, 3)
        card, gpu = run(job, "cuda", cores, 5)
        same, error = (cpu.argmax(axis=0) == gpu.argmax(axis=0)).mean(), np.abs(cpu - gpu).max()
        agreed &= bool(same >= 0.9999 and error <= 1e-4)
        times = map(duration, (one, every, card))
        row(name, *times, f"{one / card:.0f}x", f"{same:.3%}", f"{error:.0e}")
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
