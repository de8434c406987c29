"""The two passes of non-local means on the card."""

from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from segfcm.kernels.cuda.memory import DeviceArray, empty, gpu_kernel, launch
from segfcm.kernels.cuda.voxels import Triple, flat_index, place
from segfcm.kernels.formulas import ONE, ZERO, f32, likeness, patch_cost, patch_weight

Offsets = NDArray[np.intp]


def non_local_means(
    volume: DeviceArray,
    mask: DeviceArray,
    offsets: Offsets,
    patch: Offsets,
    variance: float,
    reach: float,
    out: DeviceArray,
) -> None:
    padded, layout, shifts = _padded(volume, mask, offsets, patch)
    taps = tuple((patch * _strides(padded)).tolist())
    launch(_patch_mean, out.size, padded, *layout, shifts, taps, f32(variance), f32(reach), out)


def guided_mean(
    volume: DeviceArray,
    guide: DeviceArray,
    mask: DeviceArray,
    offsets: Offsets,
    reach: float,
    out: DeviceArray,
) -> None:
    values, layout, shifts = _padded(volume, mask, offsets, 0)
    pilot = _padded(guide, mask, offsets, 0)[0]
    launch(_guided_mean, out.size, values, pilot, *layout, shifts, f32(reach), out)


def _strides(volume: DeviceArray) -> Offsets:
    return np.array([volume.shape[1] * volume.shape[2], volume.shape[2], 1])


def _padded(
    volume: DeviceArray, mask: DeviceArray, offsets: Offsets, patch: Offsets | int
) -> tuple[DeviceArray, tuple[Any, ...], Offsets]:
    """A copy with NaN around it and outside the mask, its layout, and the flat offsets in it."""
    halo = np.abs(offsets).max(axis=0) + patch
    padded = empty(tuple((volume.shape + 2 * halo).tolist()))
    layout = (volume.shape, tuple(halo.tolist()), padded.shape)
    launch(_pad, padded.size, volume, mask, *layout, padded)
    return padded, layout, np.vstack([offsets, -offsets]) @ _strides(padded)


@gpu_kernel
def _pad(volume: Any, mask: Any, shape: Triple, halo: Triple, outer: Triple, out: Any) -> None:
    i = cuda.grid(1)
    if i < out.size:
        z, y, x = place(i, outer)
        j = flat_index(z - halo[0], y - halo[1], x - halo[2], shape)
        out[i] = volume[j] if j >= 0 and mask[j] else f32(np.nan)


@gpu_kernel
def _patch_mean(
    padded: Any,
    shape: Triple,
    halo: Triple,
    outer: Triple,
    shifts: Any,
    taps: Triple,
    variance: f32,
    reach: f32,
    out: Any,
) -> None:
    i = cuda.grid(1)
    if i >= out.size:
        return
    z, y, x = place(i, shape)
    here = flat_index(z + halo[0], y + halo[1], x + halo[2], outer)
    total, weight = padded[here], ONE
    for shift in shifts:
        value = padded[here + shift]
        if value == value:
            cost = ZERO
            for dz in range(-1, 2):
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        j = here + dz * taps[0] + dy * taps[1] + dx * taps[2]
                        a, b = padded[np.uint64(j)], padded[np.uint64(j + shift)]
                        cost += patch_cost(a, b, variance)
            w = patch_weight(cost, padded[here], value, variance, reach)
            total, weight = total + w * value, weight + w
    out[i] = total / weight if total == total else ZERO


@gpu_kernel
def _guided_mean(
    values: Any,
    guide: Any,
    shape: Triple,
    halo: Triple,
    outer: Triple,
    shifts: Any,
    reach: f32,
    out: Any,
) -> None:
    i = cuda.grid(1)
    if i >= out.size:
        return
    z, y, x = place(i, shape)
    here = flat_index(z + halo[0], y + halo[1], x + halo[2], outer)
    total, weight, own = values[here], ONE, guide[here]
    for shift in shifts:
        value = values[here + shift]
        if value == value:
            difference = guide[here + shift] - own
            w = likeness(difference * difference, reach)
            total, weight = total + w * value, weight + w
    out[i] = total / weight if total == total else ZERO
