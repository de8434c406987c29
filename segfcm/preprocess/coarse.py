"""Coarse copies of an image, on which masks are found, and the way back to its own grid."""

import math
from collections.abc import Sequence
from functools import wraps
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.preprocess.morphology import Mask, Spacing

Values = NDArray[np.float32]


class MaskFinder(Protocol):
    def __call__(
        self, array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
    ) -> Mask: ...


def on_plane_or_volume(find: MaskFinder) -> MaskFinder:
    """Check the arguments of `find`, and hand it a volume of depth one as a slice."""

    @wraps(find)
    def checked(
        array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
    ) -> Mask:
        array = np.asarray(array)
        if array.ndim not in (2, 3) or not array.size:
            raise InputError(f"the image has shape {array.shape}; give one channel in 2-D or 3-D")
        if valid is not None and valid.shape != array.shape:
            raise InputError(f"valid has shape {valid.shape}; give the image's, {array.shape}")
        if spacing is not None and (len(spacing) != array.ndim or not min(spacing) > 0):
            raise InputError(f"spacing is {spacing}; give {array.ndim} positive lengths")
        axes = list(range(array.ndim))
        if array.ndim == 3 and 1 in array.shape:
            axes.remove(array.shape.index(1))
        shape = [array.shape[axis] for axis in axes]
        return find(
            (array.view(np.uint8) if array.dtype == bool else array).reshape(shape),
            spacing=None if spacing is None else [float(spacing[axis]) for axis in axes],
            valid=None if valid is None else valid.reshape(shape),
        ).reshape(array.shape)

    return checked


def usable(array: NDArray[Any], valid: Mask | None) -> Mask:
    """The voxels that are finite and no padding."""
    known = np.isfinite(array) if array.dtype.kind == "f" else np.ones(array.shape, bool)
    return known if valid is None else np.logical_and(known, valid, out=known)


def block_sizes(spacing: Spacing, target: float) -> tuple[int, ...]:
    """How many voxels along each axis come nearest to the length `target`."""
    return tuple(max(int(target / length + 0.5), 1) for length in spacing)


def shrink(array: NDArray[Any], blocks: Sequence[int]) -> Values:
    """The mean of each block; a block that the border cuts repeats its last voxel."""
    for axis, size in enumerate(blocks):
        if size > 1:
            starts = np.arange(0, array.shape[axis], size)
            total = array.take(starts, axis).astype(np.float32, copy=False)
            for offset in range(1, size):
                total += array.take(starts + offset, axis, mode="clip")
            array = total
    return np.divide(array, np.prod(blocks), dtype=np.float32)


def enlarge(array: NDArray[Any], blocks: Sequence[int], shape: Sequence[int]) -> Values:
    """Undo `shrink` by linear interpolation, giving an array of `shape`."""
    values = array.astype(np.float32, copy=False)
    for axis, size in reversed(list(enumerate(blocks))):
        if size > 1:
            place = ((np.arange(shape[axis], dtype=np.float32) + 0.5) / size - 0.5).clip(0)
            below = place.astype(np.intp)
            rise = np.diff(values, axis=axis, append=values.take([-1], axis)).take(below, axis)
            rise *= (place % 1).reshape(-1, *[1] * (array.ndim - axis - 1))
            values = np.add(values.take(below, axis), rise, out=rise)
    return values


def blur(array: NDArray[Any], sigma: float, spacing: Spacing) -> Values:
    """Nearly a Gaussian filter of `sigma` mm, from passes of three taps. For small widths."""
    values = array.astype(np.float32, order="C")
    flow = np.empty_like(values)
    flat, flat_flow = values.ravel(), flow.ravel()
    for axis, length in enumerate(spacing):
        variance, stride = (sigma / length) ** 2, math.prod(values.shape[axis + 1 :])
        passes = math.ceil(variance / 0.6 - 0.05)
        for _ in range(passes):
            np.subtract(flat[stride:], flat[:-stride], out=flat_flow[:-stride])
            flow.swapaxes(0, axis)[-1] = 0
            flow *= np.float32(variance / passes / 2)
            flat += flat_flow
            flat[stride:] -= flat_flow[:-stride]
    return values


def local_mean(values: Values, where: Mask, sigma: float, spacing: Spacing) -> Values:
    """The Gaussian mean of `values` over a non-empty `where`; far from it, their plain mean."""
    blocks = block_sizes(spacing, 8)
    total, weight = (
        ndimage.gaussian_filter(
            shrink(part, blocks), sigma / np.multiply(spacing, blocks), mode="constant"
        )
        for part in (values * where, where)
    )
    trace = 1e-3 * weight.max()
    mean = (total + trace * total.sum() / weight.sum()) / (weight + trace)
    return enlarge(mean, blocks, values.shape)
