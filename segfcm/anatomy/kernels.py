"""The loops of registration: find voxels in the atlas, read it there, and score the match.

A place is a (z, y, x) position in a volume's indices. One beyond the volume reads its border.
"""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel, scalar
from segfcm.ndimage.types import Floats, Mask

Bytes = NDArray[np.uint8]


@scalar
def _cell(place: np.float32, length: int) -> tuple[np.uint64, np.float32]:
    """The index below `place`, and the way to the next. Unsigned indices need no wrapping."""
    place = min(max(place, np.float32(0)), np.float32(length - 1.001))
    below = np.int32(place)
    return np.uint64(below), place - np.float32(below)


@scalar
def _along_row(flat: NDArray, at: np.uint64, step: np.uint64, way: np.float32) -> tuple:
    """The value part of the `way` from one entry to the next, and the rise between them."""
    first = np.float32(flat[at])
    rise = np.float32(flat[at + step]) - first
    return first + way * rise, rise


@scalar
def _trilinear(flat: NDArray, at: np.uint64, strides: tuple, ways: tuple) -> tuple:
    """The value in the cell whose first corner is `at`, and its slope along z, y and x."""
    (plane, row, step), (w, v, u) = strides, ways
    a, rise_a = _along_row(flat, at, step, u)
    b, rise_b = _along_row(flat, at + row, step, u)
    c, rise_c = _along_row(flat, at + plane, step, u)
    d, rise_d = _along_row(flat, at + plane + row, step, u)
    low, high = a + v * (b - a), c + v * (d - c)
    rise_low, rise_high = rise_a + v * (rise_b - rise_a), rise_c + v * (rise_d - rise_c)
    return (
        low + w * (high - low),
        high - low,
        b - a + w * (d - c - b + a),
        rise_low + w * (rise_high - rise_low),
    )


@scalar
def _corner(shape: tuple, z: np.float32, y: np.float32, x: np.float32) -> tuple:
    """The arguments of `_trilinear` for a place in a (z, y, x, layer) volume."""
    step = np.uint64(shape[3])
    row = np.uint64(shape[2]) * step
    plane = np.uint64(shape[1]) * row
    (k, w), (j, v), (i, u) = _cell(z, shape[0]), _cell(y, shape[1]), _cell(x, shape[2])
    return k * plane + j * row + i * step, (plane, row, step), (w, v, u)


@scalar
def _mapped(matrix: Floats, axis: int, z: int, y: int, x: int) -> np.float32:
    start = matrix[axis, 0] * np.float32(z) + matrix[axis, 1] * np.float32(y) + matrix[axis, 3]
    return start + matrix[axis, 2] * np.float32(x)


@kernel
def locate(
    mask: Mask, matrix: Floats, to_field: Floats, field: Floats, scale: np.float32, places: Floats
) -> None:
    """Fill `places`, (3, n), for the n voxels of `mask`: `matrix` plus `scale` times `field`.

    `field` is (3, z, y, x). Both matrices are (3, 4), and start from the indices of `mask`.
    """
    flat, count = field.reshape(-1), 0
    shape, size = (*field.shape[1:], 1), np.uint64(field.size // 3)
    for z in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            for x in range(mask.shape[2]):
                if mask[z, y, x]:
                    at, strides, ways = _corner(
                        shape,
                        _mapped(to_field, 0, z, y, x),
                        _mapped(to_field, 1, z, y, x),
                        _mapped(to_field, 2, z, y, x),
                    )
                    for axis in range(3):
                        shift = _trilinear(flat, at + np.uint64(axis) * size, strides, ways)[0]
                        places[axis, count] = _mapped(matrix, axis, z, y, x) + scale * shift
                    count += 1


@kernel
def interpolate(layers: Bytes, places: Floats, out: Floats) -> None:
    """Fill `out`, (n, layer), with the probabilities of (z, y, x, layer) at (3, n) `places`."""
    flat = layers.reshape(-1)
    for i in range(places.shape[1]):
        at, strides, ways = _corner(layers.shape, places[0, i], places[1, i], places[2, i])
        for k in range(np.uint64(layers.shape[3])):
            out[i, k] = _trilinear(flat, at + k, strides, ways)[0] * np.float32(1 / 255)


@kernel
def score(
    layers: Bytes, places: Floats, bins: Bytes, histograms: Floats, out: Floats, counts: Floats
) -> None:
    """Score samples whose intensities lie in `bins` against the class priors in `layers`.

    All but `layers` and `bins` have a first axis of poses. For one pose, `places` is (3, n), and
    `histograms`, (bin, class), is the chance of each intensity in each class. `out`, (4, n), gets
    the slope of each sample's log likelihood along z, y and x, then the likelihood itself.
    Each sample's posterior is added to its row of `counts`, (bin, class).
    """
    flat, classes = layers.reshape(-1), np.uint64(layers.shape[3])
    joint = np.empty(layers.shape[3], np.float32)
    for pose in range(len(places)):
        place, chances, found, sums = places[pose], histograms[pose], out[pose], counts[pose]
        for i in range(len(bins)):
            at, strides, ways = _corner(layers.shape, place[0, i], place[1, i], place[2, i])
            level, total = bins[i], np.float32(1e-6)
            slope_z = slope_y = slope_x = np.float32(0)
            for k in range(classes):
                prior, along_z, along_y, along_x = _trilinear(flat, at + k, strides, ways)
                chance = chances[level, k]
                joint[k] = chance * prior
                total += chance * prior
                slope_z += chance * along_z
                slope_y += chance * along_y
                slope_x += chance * along_x
            share = np.float32(1) / total
            found[0, i], found[1, i] = slope_z * share, slope_y * share
            found[2, i], found[3, i] = slope_x * share, total * np.float32(1 / 255)
            for k in range(classes):
                sums[level, k] += joint[k] * share


@kernel
def posteriors(
    priors: Floats, bins: Bytes, histograms: Floats, out: Floats, counts: Floats
) -> None:
    """Fill `out`, (class, n), by Bayes' rule from (n, class) `priors`, and add to `counts`."""
    for i in range(len(bins)):
        level, total = bins[i], np.float32(1e-12)
        for k in range(len(out)):
            total += priors[i, k] * histograms[level, k]
        for k in range(len(out)):
            out[k, i] = share = priors[i, k] * histograms[level, k] / total
            counts[level, k] += share


@kernel
def pool(scores: Floats, cells: NDArray[np.int32], sums: Floats) -> None:
    """Add each sample's three slopes, and their squared length, to its cell of (4, cells)."""
    for i in range(len(cells)):
        z, y, x, cell = scores[0, i], scores[1, i], scores[2, i], np.uint64(cells[i])
        sums[0, cell] += z
        sums[1, cell] += y
        sums[2, cell] += x
        sums[3, cell] += z * z + y * y + x * x
