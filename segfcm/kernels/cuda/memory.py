"""Arrays on the card: making them, moving them, and launching kernels over them."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from segfcm.errors import InputError
from segfcm.parallel import map_ranges

BLOCK = 256
_WORTH_STAGING, _STAGING_BYTES = 1 << 22, 1 << 26

_own = threading.local()


def gpu_kernel(function: Callable[..., None]) -> Any:
    """Compile `function` for the card on first launch, and keep the code on disk."""
    try:
        return cuda.jit(cache=True)(function)
    except RuntimeError:  # No folder is writable.
        return cuda.jit(function)


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A C-ordered array on the card. Kernels index `flat`, which is cheaper than strides."""

    flat: Any
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self.flat, np.broadcast_to(0, self.shape).reshape(*shape).shape)

    def __getitem__(self, index: int) -> "DeviceArray":
        step = prod(self.shape[1:])
        return DeviceArray(self.flat[index * step : (index + 1) * step], self.shape[1:])


def launch(kernel: Any, threads: int, *arguments: Any) -> None:
    """Run `kernel` on at least `threads` threads. Host arrays among `arguments` are copied over."""
    on_card = [upload(each) if isinstance(each, np.ndarray) else each for each in arguments]
    plain = [each.flat if isinstance(each, DeviceArray) else each for each in on_card]
    if threads:
        _launch(kernel, -(-threads // BLOCK), min(threads, BLOCK), plain)


def _launch(kernel: Any, blocks: int, threads: int, arguments: list[Any]) -> None:
    kernel[blocks, threads](*arguments)


@cache
def _require_card() -> None:
    if not cuda.is_available():
        raise InputError(
            "no CUDA GPU was found; install NVIDIA's driver and the 'cuda' extra "
            "(pip install '.[cuda]'), or use --device cpu"
        )
    from numba import config

    # Small launches are deliberate. The two targets keep this switch in different places.
    for each in (config, getattr(cuda, "config", config)):
        each.CUDA_LOW_OCCUPANCY_WARNINGS = 0


def _allocate(size: int, dtype: DTypeLike) -> Any:
    _require_card()
    return cuda.device_array(size, dtype)


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
    try:
        return DeviceArray(_allocate(prod(shape), dtype), tuple(shape))
    except Exception as error:  # Each target, and each of their bindings, has its own class.
        if "OUT_OF_MEMORY" not in str(error):
            raise
        wanted = prod(shape) * np.dtype(dtype).itemsize / 1e9
        raise InputError(
            f"the GPU has no room for another {wanted:.1f} GB; "
            "use a mask, fewer clusters, or --device cpu"
        ) from error


@cache
def absent(dtype: DTypeLike) -> DeviceArray:
    """Stands for an optional argument that was not given."""
    return empty((0,), dtype)


def zeros(shape: tuple[int, ...]) -> DeviceArray:
    array = empty(shape)
    launch(_clear, array.size, array)
    return array


def upload(array: NDArray[Any] | DeviceArray) -> DeviceArray:
    if isinstance(array, DeviceArray):
        return array
    target = empty(array.shape, array.dtype)
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.nbytes >= _WORTH_STAGING:
        for part, staged in _staged(flat):
            _copy(staged, flat[part])
            target.flat[part].copy_to_device(staged)
    elif flat.size:
        target.flat.copy_to_device(flat)
    return target


def download(array: DeviceArray) -> NDArray[Any]:
    if array.size * array.flat.dtype.itemsize < _WORTH_STAGING:
        return array.flat.copy_to_host().reshape(array.shape)
    flat = np.empty(array.size, array.flat.dtype)
    for part, staged in _staged(flat):
        array.flat[part].copy_to_host(staged)
        _copy(flat[part], staged)
    return flat.reshape(array.shape)


def _staged(flat: NDArray[Any]) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield each part of `flat` with a page-locked buffer for it, which is faster to transfer."""
    if not hasattr(_own, "room"):
        _own.room = cuda.pinned_array(_STAGING_BYTES, np.uint8)
    room = _own.room.view(flat.dtype)
    for start in range(0, len(flat), len(room)):
        stop = min(start + len(room), len(flat))
        yield slice(start, stop), room[: stop - start]


def _copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    step = _WORTH_STAGING // target.itemsize
    map_ranges(
        lambda start, stop: np.copyto(target[start:stop], source[start:stop]), len(target), step
    )


def take(rows: DeviceArray, index: NDArray[np.intp]) -> NDArray[np.float32]:
    picked = empty((rows.shape[0], len(index)))
    launch(_gather, picked.size, rows, rows.shape[1], index, picked)
    return download(picked)


@gpu_kernel
def _clear(array: Any) -> None:
    i = cuda.grid(1)
    if i < array.size:
        array[i] = 0


@gpu_kernel
def _gather(rows: Any, width: int, index: Any, picked: Any) -> None:
    i = cuda.grid(1)
    if i < picked.size:
        picked[i] = rows[i // index.size * width + index[i % index.size]]
