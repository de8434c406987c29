"""The mean field of a Potts model with face neighbours, on the card."""

from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from segfcm.kernels.cuda.memory import DeviceArray, empty, gpu_kernel, launch
from segfcm.kernels.cuda.voxels import Triple, faces, place
from segfcm.kernels.formulas import ONE, ZERO, belief, f32


def mrf_iterations(
    evidence: DeviceArray, iterations: int, *, coupling: NDArray[np.float32], floor: float
) -> DeviceArray:
    # Neighbours along a row are read as they were before it, so each half iteration writes a copy.
    beliefs, copies = evidence, [empty(evidence.shape), empty(evidence.shape)]
    shape, count = evidence.shape[1:], evidence[0].size
    for half in range(2 * iterations):
        arguments = (shape, count, tuple(coupling), f32(floor), half % 2)
        launch(_half_iteration, count, evidence, beliefs, *arguments, copies[half % 2])
        beliefs = copies[half % 2]
    return beliefs


@gpu_kernel
def _half_iteration(
    evidence: Any,
    beliefs: Any,
    shape: Triple,
    count: int,
    coupling: tuple[f32, f32, f32],
    floor: f32,
    parity: int,
    out: Any,
) -> None:
    i = cuda.grid(1)
    if i >= count:
        return
    z, y, _ = place(i, shape)
    if (z + y) % 2 != parity:
        for at in range(i, out.size, count):
            out[at] = beliefs[at]
        return
    around, total = faces(i, shape), ZERO
    for base in range(0, out.size, count):
        votes = ZERO
        for face in range(6):
            if around[face] >= 0:
                votes += coupling[face % 3] * beliefs[base + around[face]]
        out[base + i] = belief(evidence[base + i], floor, votes)
        total += out[base + i]
    for at in range(i, out.size, count):
        out[at] *= ONE / total if total > 0 else ZERO
