"""The mean field of a Potts model, for voxels, pooling blocks and superpixels alike."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.formulas import ONE, ZERO, belief, f32
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_rows

_UNCOUPLED = np.zeros(3, f32)


def mrf_iterations(
    evidence: Floats,
    iterations: int,
    *,
    coupling: Floats = _UNCOUPLED,
    floor: float = 0,
    votes: Callable[[Floats], Floats] | None = None,
    start: Floats | None = None,
    damped: bool = False,
) -> Floats:
    """Iterate `belief ~ (evidence + floor) * exp(votes of the neighbours)`.

    Parameters
    ----------
    evidence : float32 array of shape (clusters, z, y, x)
        Each cluster's odds without neighbours. Where they are 0, the belief stays 0.
    iterations : int
    coupling : float32 array of shape (3,)
        The log-odds that a face neighbour along z, y or x adds to its cluster.
    floor : float
        Added to evidence above 0, so that neighbours can overrule a very sure voxel.
    votes : callable, optional
        For any other neighbourhood: from the beliefs to the log-odds that they add, in that shape.
    start : array shaped like `evidence`, optional
        The first beliefs. By default they are the evidence.
    damped : bool
        Move only halfway in each iteration.

    Returns
    -------
    beliefs : float32 array shaped like `evidence`
    """
    clusters, _, _, width = evidence.shape
    beliefs, field = (evidence if start is None else start).copy(), np.empty((0, 0, 0, 0), f32)

    def work(parity: int, first: int, last: int) -> None:
        scratch = np.zeros((clusters + 3, width + 2), f32)
        _update_rows(evidence, field, coupling, f32(floor), parity, first, last, scratch, beliefs)

    for _ in range(iterations):
        if votes is not None:
            field = np.ascontiguousarray(votes(beliefs), f32)
            field -= field.max(axis=0)  # The exponential cannot overflow then.
        before = beliefs.copy() if damped else None
        # Rows take turns like the squares of a chessboard, so no thread reads what another writes.
        for parity in (0, 1):
            map_rows(partial(work, parity), evidence.shape[1:])
        if before is not None:
            beliefs = (beliefs + before) / 2
    return beliefs


@kernel
def _update_rows(
    evidence: Floats,
    field: Floats,
    coupling: NDArray[np.float32],
    floor: f32,
    parity: int,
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
        if (z + y) % 2 != parity:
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
            others = field[k, z, y] if field.size else nothing
            for x in range(width):
                votes = new[x] + along_x * (left[x] + right[x]) + others[x]
                new[x] = belief(given[x], floor, votes)
                total[x] += new[x]
        for x in range(width):
            total[x] = ONE / total[x] if total[x] > 0 else ZERO
        for k in range(clusters):
            own, new = beliefs[k, z, y], scratch[k]
            for x in range(width):
                own[x] = new[x] * total[x]
