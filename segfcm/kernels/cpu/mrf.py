"""Mean-field sweeps of a Potts model on a voxel grid."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.cpu.neighbours import VOXELS_A_TASK, Floats
from segfcm.kernels.formulas import ONE, ZERO, belief, f32
from segfcm.parallel import map_ranges


def mrf_iterations(evidence: Floats, coupling: Floats, floor: float, sweeps: int) -> Floats:
    """Return the beliefs, (clusters, z, y, x), after `sweeps` sweeps that start from `evidence`.

    `coupling` weights the face neighbours along z, y and x. Rows are updated like the squares of
    a chessboard, so no thread reads a row that another writes.
    """
    clusters, depth, height, width = evidence.shape
    beliefs = evidence.copy()

    def work(colour: int, start: int, stop: int) -> None:
        scratch = np.zeros((clusters + 3, width + 2), f32)
        _sweep_rows(evidence, coupling, f32(floor), colour, start, stop, scratch, beliefs)

    for half in range(2 * sweeps):
        map_ranges(partial(work, half % 2), depth * height, max(VOXELS_A_TASK // width, 1))
    return beliefs


@kernel
def _sweep_rows(
    evidence: Floats,
    coupling: NDArray[np.float32],
    floor: f32,
    colour: int,
    start: int,
    stop: int,
    scratch: Floats,
    beliefs: Floats,
) -> None:
    clusters, depth, height, width = evidence.shape
    nothing, total, left = scratch[-1], scratch[-2], scratch[-3]
    middle, right = left[1:], left[2:]
    along_z, along_y, along_x = coupling[0], coupling[1], coupling[2]
    for row in range(start, stop):
        z, y = row // height, row % height
        if (z + y) % 2 != colour:
            continue
        for x in range(width):
            total[x] = ZERO
        for k in range(clusters):
            own, given, new = beliefs[k, z, y], evidence[k, z, y], scratch[k]
            below = beliefs[k, z - 1, y] if z > 0 else nothing
            above = beliefs[k, z + 1, y] if z + 1 < depth else nothing
            before = beliefs[k, z, y - 1] if y > 0 else nothing
            after = beliefs[k, z, y + 1] if y + 1 < height else nothing
            for x in range(width):
                middle[x] = own[x]
                new[x] = along_z * (below[x] + above[x]) + along_y * (before[x] + after[x])
            for x in range(width):
                new[x] = belief(given[x], floor, new[x] + along_x * (left[x] + right[x]))
                total[x] += new[x]
        for x in range(width):
            total[x] = ONE / total[x] if total[x] > 0 else ZERO
        for k in range(clusters):
            own, new = beliefs[k, z, y], scratch[k]
            for x in range(width):
                own[x] = new[x] * total[x]
