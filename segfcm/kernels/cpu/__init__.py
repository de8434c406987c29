"""The kernels for main memory: threaded, with innermost loops that vectorise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.kernels.cpu.fcm import fcm_pass, strongest
from segfcm.kernels.cpu.mrf import mrf_iterations
from segfcm.kernels.cpu.neighbours import dissent_maps, neighbour_sum, rival_sums
from segfcm.kernels.cpu.nlm import guided_mean, non_local_means

__all__ = [
    "dissent_maps",
    "download",
    "fcm_pass",
    "guided_mean",
    "mrf_iterations",
    "neighbour_sum",
    "non_local_means",
    "rival_sums",
    "strongest",
    "take",
    "upload",
    "zeros",
]


def upload(array: NDArray[Any]) -> NDArray[Any]:
    """`array` as the kernels take it."""
    return np.ascontiguousarray(array)


def download(array: NDArray[Any]) -> NDArray[Any]:
    """`array` in main memory, where it already is."""
    return array


def zeros(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A float32 array of zeros on this device."""
    return np.zeros(shape, np.float32)


def take(rows: NDArray[np.float32], index: NDArray[np.intp]) -> NDArray[np.float32]:
    """The columns `index` of `rows`, in main memory."""
    return rows.take(index, axis=1)
