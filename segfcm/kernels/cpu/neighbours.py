"""Sums over each voxel's 3 x 3 x 3 neighbourhood, and the maps that spatial methods sum."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import FACES
from segfcm.jit import kernel
from segfcm.kernels.formulas import ZERO, dissent, f32, power
from segfcm.ndimage.types import Floats
from segfcm.parallel import VOXELS_PER_TASK, map_ranges, map_rows

_BLOCK = 1024


def neighbour_sum(
    maps: Floats, mask: NDArray[np.bool_], stencil: Floats, out: Floats, *, mean: bool = False
) -> None:
    """Weight the neighbours in `maps`, (n, z, y, x), by `stencil`, which is symmetric in x.

    `maps` and `out` are 0 outside `mask`. With `mean`, divide by the weight inside the mask; a
    voxel with no neighbour there keeps its value.
    """

    def work(start: int, stop: int) -> None:
        scratch = np.zeros((3, mask.shape[2] + 2), f32)
        _sum_rows(maps, mask, stencil, mean, start, stop, scratch, out)

    map_rows(work, mask.shape)


@kernel
def _sum_rows(
    maps: Floats,
    mask: NDArray[np.bool_],
    stencil: Floats,
    mean: bool,
    start: int,
    stop: int,
    scratch: Floats,
    out: Floats,
) -> None:
    depth, height, width = mask.shape
    # Rows are summed first; `side` then serves the left and the right neighbour alike.
    centre, side, present = scratch[0], scratch[1, 1:], scratch[2]
    left, right = scratch[1], scratch[1, 2:]
    for row in range(start, stop):
        z, y = row // height, row % height
        inside = mask[z, y]
        for k in range(-1 if mean else 0, len(maps)):  # Map -1 is the mask itself.
            for x in range(width):
                centre[x], side[x] = ZERO, ZERO
            for zz in range(max(z - 1, 0), min(z + 2, depth)):
                for yy in range(max(y - 1, 0), min(y + 2, height)):
                    b, a = stencil[zz - z + 1, yy - y + 1, 0], stencil[zz - z + 1, yy - y + 1, 1]
                    if a == 0 and b == 0:
                        continue
                    if k < 0:
                        flags = mask[zz, yy]
                        for x in range(width):
                            centre[x] += a if flags[x] else ZERO
                            side[x] += b if flags[x] else ZERO
                    else:
                        values = maps[k, zz, yy]
                        for x in range(width):
                            centre[x] += a * values[x]
                            side[x] += b * values[x]
            target = present if k < 0 else out[k, z, y]
            for x in range(width):
                total = centre[x] + left[x] + right[x]
                target[x] = total if inside[x] else ZERO
            if mean and k >= 0:
                own = maps[k, z, y]
                for x in range(width):
                    alone = own[x]
                    target[x] = target[x] / present[x] if present[x] > 0 else alone


def dissent_maps(
    data: Floats,
    centers: NDArray[Any],
    memberships: Floats,
    mask: NDArray[np.bool_],
    m: float,
    out: Floats,
) -> None:
    """FLICM's `(1 - u)^m d` for each cluster and sample; 0 outside `mask`."""
    centers = np.ascontiguousarray(centers, f32)
    work = partial(_dissent, data, centers, memberships, mask, f32(m), out)
    map_ranges(work, len(mask), VOXELS_PER_TASK)


@kernel
def _dissent(
    data: Floats,
    centers: Floats,
    memberships: Floats,
    mask: NDArray[np.bool_],
    m: f32,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, _BLOCK):
        n, inside = min(_BLOCK, stop - first), mask[first:]
        for k in range(len(centers)):
            term, u = out[k, first:], memberships[k, first:]
            for i in range(n):
                term[i] = ZERO
            for f in range(len(data)):
                x, v = data[f, first:], centers[k, f]
                for i in range(n):
                    squared = (x[i] - v) * (x[i] - v)
                    term[i] += squared if inside[i] else ZERO
            if m == 2:
                for i in range(n):
                    term[i] *= (f32(1) - u[i]) * (f32(1) - u[i])
            else:
                for i in range(n):
                    term[i] = dissent(u[i], term[i], m)


def rival_sums(memberships: Floats, coupling: Floats, m: float, out: Floats) -> None:
    """RFCM's penalty: `u^m` of the other clusters, summed over each voxel's face neighbours.

    Maps are (clusters, z, y, x), and `coupling` weights the neighbours along z, y and x.
    """
    clusters, _, _, width = memberships.shape

    def work(start: int, stop: int) -> None:
        scratch = np.zeros((clusters + 1, width), f32)
        _rivals(memberships, coupling, f32(m), start, stop, scratch, out)

    map_rows(work, memberships.shape[1:])


@kernel
def _rivals(
    memberships: Floats, coupling: Floats, m: f32, start: int, stop: int, sums: Floats, out: Floats
) -> None:
    clusters, depth, height, width = memberships.shape
    total = sums[-1]
    for row in range(start, stop):
        z, y = row // height, row % height
        for x in range(width):
            total[x] = ZERO
        for k in range(clusters):
            own = sums[k]
            for x in range(width):
                own[x] = ZERO
            for face in range(6):
                dz, dy, dx = FACES[face, 0], FACES[face, 1], FACES[face, 2]
                if 0 <= z + dz < depth and 0 <= y + dy < height:
                    u, target = memberships[k, z + dz, y + dy, max(dx, 0) :], own[max(-dx, 0) :]
                    weight = coupling[face % 3]
                    if m == 2:
                        for x in range(width - abs(dx)):
                            target[x] += weight * u[x] * u[x]
                    else:
                        for x in range(width - abs(dx)):
                            target[x] += weight * power(u[x], m)
            for x in range(width):
                total[x] += own[x]
        for k in range(clusters):
            own, others = sums[k], out[k, z, y]
            for x in range(width):
                others[x] = total[x] - own[x]
