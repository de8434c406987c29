"""Neighbourhood sums, and the maps that spatial methods sum, on the card."""

from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from segfcm.kernels.cuda.memory import DeviceArray, gpu_kernel, launch
from segfcm.kernels.cuda.voxels import Triple, faces, flat_index, place
from segfcm.kernels.formulas import ZERO, dissent, f32, power


def neighbour_sum(
    maps: DeviceArray,
    mask: DeviceArray,
    stencil: NDArray[np.float32],
    out: DeviceArray,
    *,
    mean: bool = False,
) -> None:
    launch(_sum, mask.size, maps, mask, mask.shape, stencil, mean, out)


@gpu_kernel
def _sum(maps: Any, mask: Any, shape: Triple, stencil: Any, mean: bool, out: Any) -> None:
    i = cuda.grid(1)
    if i >= mask.size:
        return
    z, y, x = place(i, shape)
    for base in range(0, maps.size, mask.size):
        total, present = ZERO, ZERO
        for dz in range(3):
            for dy in range(3):
                for dx in range(3):
                    j = flat_index(z + dz - 1, y + dy - 1, x + dx - 1, shape)
                    if j >= 0 and mask[i] and mask[j]:
                        weight = stencil[9 * dz + 3 * dy + dx]
                        total, present = total + weight * maps[base + j], present + weight
        if mean:
            total = total / present if present > 0 else maps[base + i]
        out[base + i] = total


def dissent_maps(
    data: DeviceArray,
    centers: NDArray[Any],
    memberships: DeviceArray,
    mask: DeviceArray,
    m: float,
    out: DeviceArray,
) -> None:
    given = np.asarray(centers, f32)
    launch(_dissent, out.size, data, data.shape[0], given, memberships, mask, f32(m), out)


@gpu_kernel
def _dissent(
    data: Any, features: int, centers: Any, memberships: Any, mask: Any, m: f32, out: Any
) -> None:
    at = cuda.grid(1)
    if at < out.size:
        k, i, distance = at // mask.size, at % mask.size, ZERO
        for f in range(features):
            difference = data[f * mask.size + i] - centers[k * features + f]
            distance += difference * difference
        out[at] = dissent(memberships[at], distance, m) if mask[i] else ZERO


def rival_sums(
    memberships: DeviceArray, coupling: NDArray[np.float32], m: float, out: DeviceArray
) -> None:
    count = out[0].size
    launch(_rivals, count, memberships, out.shape[1:], count, tuple(coupling), f32(m), out)


@gpu_kernel
def _rivals(
    memberships: Any, shape: Triple, count: int, coupling: tuple[f32, f32, f32], m: f32, out: Any
) -> None:
    i = cuda.grid(1)
    if i >= count:
        return
    around, total = faces(i, shape), ZERO
    for base in range(0, out.size, count):
        own = ZERO
        for face in range(6):
            if around[face] >= 0:
                own += coupling[face % 3] * power(memberships[base + around[face]], m)
        out[base + i] = own
        total += own
    for at in range(i, out.size, count):
        out[at] = total - out[at]
