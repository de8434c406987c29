"""Finding the filler that a CT scanner writes outside its reconstructed circle."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

BELOW_AIR = -1150
"""HU. What lies lower was not measured."""


def below_air(hounsfield: NDArray[Any]) -> NDArray[np.bool_]:
    """The padding of a CT of shape ([z,] y, x) that declares none."""
    planes = (hounsfield < BELOW_AIR).reshape(-1, *hounsfield.shape[-2:])
    return np.reshape([surround(plane) for plane in planes], hounsfield.shape)


def surround(padding: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The padding that a straight line joins to an edge. A lung may share its value, and stays."""
    return _packed_surround(np.packbits(padding).tobytes(), padding.shape)


@lru_cache(maxsize=2)  # Most slices have the same circle.
def _packed_surround(bits: bytes, shape: tuple[int, int]) -> NDArray[np.bool_]:
    padding = np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1])
    padding = padding.view(bool).reshape(shape)
    outside = np.zeros(shape, bool)
    for axis in (0, 1):
        outside |= np.logical_and.accumulate(padding, axis)
        outside |= np.flip(np.logical_and.accumulate(np.flip(padding, axis), axis), axis)
    return outside
