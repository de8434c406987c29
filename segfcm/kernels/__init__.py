"""The hot loops, once for each device, behind one set of names.

`backend(array)` is the module for the device that holds `array`, so callers never ask which
device that is. The formulas that both share are in `formulas`.
"""

from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.parallel import limit_threads

Array = Any
"""A NumPy array, or an array on a GPU."""


@cache
def on_device(device: str) -> Any:
    """The kernels for "cpu" or "cuda"."""
    return import_module(f"segfcm.kernels.{device}")


def backend(array: Array) -> Any:
    """The kernels for the device that holds `array`."""
    return on_device("cpu" if isinstance(array, np.ndarray) else "cuda")


def threads_for(array: Array) -> AbstractContextManager[None]:
    """A context for threaded work that reads `array`. A GPU is used from one thread only."""
    return limit_threads(None if isinstance(array, np.ndarray) else 1)


def to_host(array: Array) -> NDArray[Any]:
    """`array` in main memory."""
    return backend(array).download(array)


def beside(other: Array, array: NDArray[Any] | None) -> Array:
    """`array` on the device that holds `other`."""
    return None if array is None else backend(other).upload(array)


def without_cupy(value: Any) -> Any:
    """A user's CuPy array in main memory, where inputs are checked; anything else as it is."""
    return value.get() if type(value).__module__.partition(".")[0] == "cupy" else value
