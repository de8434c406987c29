"""Bringing unevenly spaced slices onto an even grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def nearest_slices(levels: NDArray[Any]) -> NDArray[np.intp]:
    """For each slice of the even grid, the closest of those that lie at the z indices `levels`."""
    return np.searchsorted((levels[:-1] + levels[1:]) / 2, np.arange(round(levels[-1]) + 1))


def onto_even_grid(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, levels: NDArray[Any], *, blend: bool
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """`values` of shape (slice, y, x[, channel]) and `valid` at every whole z index.

    Without `blend` the nearest slice is taken. Padding is never blended with data.
    """
    nearest = nearest_slices(levels)
    even_valid = None if valid is None else valid[nearest]
    if not blend:
        return values[nearest], even_valid
    even = np.empty((len(nearest), *values.shape[1:]), np.result_type(values.dtype, np.float32))
    for z, place in enumerate(np.interp(range(len(even)), levels, range(len(levels)))):
        below, weight = divmod(round(float(place), 3), 1)
        even[z] = values[nearest[z]]
        if weight:
            pair = slice(int(below), int(below) + 2)
            lower, upper = np.asarray(values[pair], even.dtype)
            both = True if valid is None else np.atleast_3d(valid[pair].all(0))
            np.copyto(
                np.atleast_3d(even[z]), np.atleast_3d(lower + weight * (upper - lower)), where=both
            )
    return even, even_valid
