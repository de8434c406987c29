"""Grey-level co-occurrence (Haralick 1973) in a window that slides, so no matrix is rebuilt."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.features.cells import Cells, directions, textured_axes, voxels_in
from segfcm.features.stencils import Floats
from segfcm.features.texture import like_image, value_range
from segfcm.grid import Grid, as_stack
from segfcm.jit import kernel

GLCM_PROPERTIES = ("contrast", "homogeneity", "energy", "entropy", "correlation")
MOST_LEVELS = 256

_OF_A_FLAT_WINDOW = np.array([0, 1, 1, 0, 1], np.float32)[:, None]
_DISTANCES = (1, 2)


def glcm_features(
    image: ArrayLike,
    radius: int = 3,
    *,
    levels: int = 32,
    distance: int = 1,
    limits: tuple[float, float] | None = None,
    directional: bool = False,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """The `GLCM_PROPERTIES` around each voxel, (features, [z,] y, x); 0 outside `mask`.

    Values between `limits` (by default each channel's extremes) fall into `levels` equal bins.
    The matrix is symmetric and counts the pairs, `distance` voxels apart, that lie wholly inside
    the mask and within `radius` voxels of the centre. Both count along the finest axis.

    A channel gives five features, averaged over 4 directions in a plane or 13 in a volume. With
    `directional` it gives five for each direction. A window with no pair counts as flat.

    >>> stripes = np.tile([0, 1], (8, 4))
    >>> glcm_features(stripes, levels=2, directional=True)[0::5, 4, 4].tolist()  # Contrast.
    [1.0, 1.0, 0.0, 1.0]
    """
    if not (2 <= levels <= MOST_LEVELS and 1 <= distance <= radius):
        raise InputError(
            f"expected 2 to {MOST_LEVELS} levels and a distance from 1 to the radius, "
            f"got {levels} levels, distance {distance} and radius {radius}"
        )
    if limits is not None and not limits[0] < limits[1]:
        raise InputError(f"limits must ascend, got {limits}")
    stack, grid = as_stack(image, mask, spacing, channel_axis)
    voxels, steps = Cells(grid, np.ones(3, np.intp)), directions(grid, distance)
    out = np.zeros((len(stack), len(steps) if directional else 1, 6, *grid.mask.shape), np.float32)
    for volume, sums in zip(stack, out, strict=True):
        grey = _quantised(volume, grid, levels, *(limits or value_range(volume, grid)))
        for k, step in enumerate(steps):
            _add_properties(grey, levels, step, radius, voxels, sums[k * directional], False)
    for sums in out.reshape(-1, *out.shape[2:]):
        sums[:5] *= grid.mask / np.maximum(sums[5], 1)
        sums[:5, grid.mask & (sums[5] == 0)] = _OF_A_FLAT_WINDOW
    return like_image(out[:, :, :5].reshape(-1, *grid.mask.shape), image, channel_axis)


def cooccurrence(volume: Floats, cells: Cells, levels: int) -> Iterator[Floats]:
    """See `Measure`. Skewed properties are transformed so that all textures vary about as much."""
    grey = _quantised(volume, cells.fine, levels, 0, 1)
    for distance in _DISTANCES:
        for step in directions(cells.fine, distance):
            sums = np.zeros((6, *cells.shape), np.float32)
            _add_properties(grey, levels, step, distance, cells, sums, True)
            share = np.ascontiguousarray(sums[5])
            contrast, homogeneity, energy, entropy, correlation = sums[:5]
            even = np.log(contrast + 0.1), homogeneity, np.log(energy + 0.01), entropy
            for values in (*even, np.arctanh(0.98 * correlation)):
                yield cells.filled(values, share)


def _quantised(
    volume: Floats, grid: Grid, levels: int, low: float, high: float
) -> NDArray[np.int32]:
    """Levels from 0; -1 outside the mask."""
    scaled = (volume - np.float32(low)) * np.float32(levels) / np.float32(high - low or 1)
    return np.where(grid.mask, scaled.clip(0, levels - 1).astype(np.int32), np.int32(-1))


def _add_properties(
    grey: NDArray[np.int32],
    levels: int,
    step: NDArray[np.intp],
    radius: int,
    cells: Cells,
    sums: Floats,
    as_share: bool,
) -> None:
    """Add the properties of each cell and `radius` around it to `sums[:5]`.

    `sums[5]` gains 1 if the window holds a pair or, `as_share`, the share of a full window's.
    """
    reach = voxels_in(cells.fine, radius * cells.fine.finest) * textured_axes(cells.fine)
    # Where the first voxel of a pair may lie, from the cell's corner.
    first, last = np.maximum(-step, 0) - reach, cells.size + reach - np.maximum(step, 0)
    most = int(np.minimum(last - first, grey.shape).prod())
    # A bin holds its place in these tables: one part for pairs of two levels, which fill two
    # entries of the matrix, one for pairs of one level, and one for pairs that leave the mask.
    n = np.arange(most + 1.0)
    log = np.log(np.maximum(n, 1))
    tables = [[2 * n**2, 4 * n**2, 0 * n], [2 * n * log, 2 * n * (log + np.log(2)), 0 * n]]
    # In fixed point, what a pair adds is exactly what it takes away again.
    rises = np.diff(
        np.reshape(tables, (2, -1)).T.dot([[1, 0], [0, _UNIT]]).astype(np.int64), axis=0
    )
    empty = np.append(np.eye(levels, dtype=np.uint32), np.uint32(2)) * np.uint32(most + 1)
    constants = (levels, step, first, last, cells.size, np.ascontiguousarray(rises), log)

    def work(start: int, stop: int) -> None:
        codes = np.empty((np.minimum(last - first, grey.shape)[:2].prod(), grey.shape[2]), "u4")
        moments = np.empty((5, grey.shape[2]))
        full = most if as_share else 1
        _slide_rows(grey, *constants, full, start, stop, empty.copy(), codes, moments, sums)

    cells.map_rows(work)


_UNIT = 2.0**28


@kernel
def _slide_rows(
    grey: NDArray[np.int32],
    levels: int,
    step: NDArray[np.intp],
    first: NDArray[np.intp],
    last: NDArray[np.intp],
    size: NDArray[np.intp],
    rises: NDArray[np.int64],
    log: NDArray[np.float64],
    full: int,
    start: int,
    stop: int,
    bins: NDArray[np.uint32],
    codes: NDArray[np.uint32],
    moments: NDArray[np.float64],
    sums: Floats,
) -> None:
    depth, height, width = grey.shape
    columns, shift = max(width - abs(step[2]), 0), max(-step[2], 0)
    pairs_at, total_at, squares_at = moments[0], moments[1], moments[2]
    contrast_at, nearness_at = moments[3], moments[4]
    one = np.uint32(1)
    for line in range(start, stop):
        k, j = line // sums.shape[2], line % sums.shape[2]
        # Code each pair in this row of windows, and sum down the columns what needs no matrix.
        for moment in range(5):
            for x in range(columns):
                moments[moment, x] = 0
        rows = 0
        for z in range(max(k * size[0] + first[0], 0), min(k * size[0] + last[0], depth)):
            for y in range(max(j * size[1] + first[1], 0), min(j * size[1] + last[1], height)):
                if not (z + step[0] < depth and 0 <= y + step[1] < height):
                    continue
                own, other = grey[z, y, shift:], grey[z + step[0], y + step[1], shift + step[2] :]
                code = codes[rows]
                rows += 1
                for x in range(columns):
                    low, high = min(own[x], other[x]), max(own[x], other[x])
                    code[x] = low * levels + high if low >= 0 else levels * levels
                for x in range(columns):
                    a, b = np.float32(own[x]), np.float32(other[x])
                    valid, gap = np.float32(1 if min(a, b) >= 0 else 0), (a - b) * (a - b)
                    pairs_at[x] += valid
                    total_at[x] += valid * (a + b)
                    squares_at[x] += valid * (a * a + b * b)
                    contrast_at[x] += valid * gap
                    nearness_at[x] += valid / (np.float32(1) + gap)

        pairs = total = squares = contrast = nearness = 0.0
        power = information = 0
        left = right = np.uintp(0)
        # One step past the last cell, the window is empty again.
        for i in range(sums.shape[3] + 1):
            end = np.uintp(min(max(i * size[2] + last[2] - shift, 0), columns))
            begin = np.uintp(min(max(i * size[2] + first[2] - shift, 0), columns))
            if i == sums.shape[3]:
                begin = end = right
            for x in range(left, min(begin, right)):
                for row in range(rows):
                    bins[codes[row, x]] = place = np.uint32(bins[codes[row, x]] - one)
                    power -= rises[place, 0]
                    information -= rises[place, 1]
                pairs, total = pairs - pairs_at[x], total - total_at[x]
                squares, contrast = squares - squares_at[x], contrast - contrast_at[x]
                nearness -= nearness_at[x]
            for x in range(max(begin, right), end):
                for row in range(rows):
                    place = bins[codes[row, x]]
                    bins[codes[row, x]] = place + one
                    power += rises[place, 0]
                    information += rises[place, 1]
                pairs, total = pairs + pairs_at[x], total + total_at[x]
                squares, contrast = squares + squares_at[x], contrast + contrast_at[x]
                nearness += nearness_at[x]
            left, right = begin, end
            if pairs > 0:
                each, spread = 0.5 / pairs, 2 * pairs * squares - total * total
                entropy = log[int(pairs)] + np.log(2.0) - information * each / _UNIT
                sums[0, k, j, i] += 2 * contrast * each
                sums[1, k, j, i] += 2 * nearness * each
                sums[2, k, j, i] += np.sqrt(np.float32(power)) * each
                sums[3, k, j, i] += max(entropy, 0)
                sums[4, k, j, i] += 1 - 2 * pairs * contrast / spread if spread > 0 else 1
                sums[5, k, j, i] += 1 if pairs >= full else pairs / full
