"""The exact Euclidean distance transform."""

import numpy as np

from segfcm.jit import kernel
from segfcm.ndimage.types import Floats, Mask, Spacing


def distance_inside(mask: Mask, spacing: Spacing) -> Floats:
    """The distance from each voxel of `mask` to the nearest one outside it.

    It equals `scipy.ndimage.distance_transform_edt`. The border of the image does not count as
    outside, and a full mask is as deep as the image's diagonal.
    """
    diagonal = np.float32(np.sum(np.multiply(mask.shape, spacing) ** 2))
    squared = np.multiply(mask, diagonal, order="C")
    for axis, step in enumerate(spacing):
        lines = squared.reshape(int(np.prod(mask.shape[:axis])), mask.shape[axis], -1)
        if axis == 0:
            _nearest_in_line(lines[0], np.float32(step))
        else:
            _lower_envelope(lines, np.float32(step) ** 2)
    return np.sqrt(squared, out=squared)


@kernel
def _nearest_in_line(squared: Floats, step: np.float32) -> None:
    """Lower each value to the squared distance to the nearest 0 in its column."""
    length, width = squared.shape
    for direction in (1, -1):
        run = np.full(width, np.float32(1e15))
        for count in range(length):
            row = squared[count if direction == 1 else length - 1 - count]
            for x in range(width):
                run[x] = (run[x] + step) * np.float32(row[x] > 0)
                row[x] = min(row[x], run[x] * run[x])


@kernel
def _lower_envelope(lines: Floats, step_squared: np.float32) -> None:
    """Felzenszwalb and Huttenlocher's pass along the middle axis, over each run between zeros."""
    length = lines.shape[1]
    apex, height, begin = np.empty(length), np.empty(length), np.empty(length)
    for outer in range(lines.shape[0]):
        for inner in range(lines.shape[2]):
            line, stop = lines[outer, :, inner], 0
            while stop < length:
                start = stop
                while stop < length and line[stop] > 0:
                    stop += 1
                if stop > start:
                    last = -1
                    for at in range(max(start - 1, 0), min(stop + 1, length)):
                        level, meet = line[at] / step_squared + at * at, -np.inf
                        while last >= 0:
                            meet = (level - height[last]) / (2 * (at - apex[last]))
                            if meet > begin[last]:
                                break
                            last -= 1
                        last += 1
                        apex[last], height[last], begin[last] = at, level, meet
                    for at in range(stop - 1, start - 1, -1):
                        while begin[last] > at:
                            last -= 1
                        line[at] = step_squared * (height[last] + at * (at - 2 * apex[last]))
                stop += 1
