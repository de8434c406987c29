"""Grey-level co-occurrence (Haralick 1973) in a sliding window that updates one matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.features.pooling import PoolingBlocks, directions, textured_axes, voxels_in
from segfcm.features.texture import like_image, value_range
from segfcm.grid import Grid, as_stack
from segfcm.jit import kernel, scalar
from segfcm.ndimage.types import Doubles, Floats, Index

Levels = NDArray[np.int32]
f32 = np.float32

GLCM_PROPERTIES = ("contrast", "homogeneity", "energy", "entropy", "correlation")
MOST_LEVELS = 256

_OF_A_FLAT_WINDOW = np.array([0, 1, 1, 0, 1], np.float32)[:, None]
_DISTANCES = (1, 2)
_UNIT = 2.0**28  # Sums are in fixed point, so that sliding accumulates no rounding error.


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
    """Measure texture by the grey-level co-occurrence matrix around each voxel.

    The matrix is symmetric, and counts the pairs that lie wholly inside the mask and the window. A
    window with no pair counts as flat.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    radius : int
        The reach of the window, in voxels along the finest axis.
    levels : int
        The number of equal bins of intensity, from 2 to 256.
    distance : int
        How far apart the voxels of a pair lie, in voxels along the finest axis.
    limits : (float, float), optional
        The range that is binned. By default each channel's extremes.
    directional : bool
        Give five features for each direction, 4 in a plane and 13 in a volume, instead of their
        mean.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    features : float32 array of shape (features, [z,] y, x)
        The five `GLCM_PROPERTIES` of each channel; 0 outside `mask`.

    References
    ----------
    .. [1] Haralick, Shanmugam and Dinstein (1973). Textural features for image classification. IEEE
       Transactions on Systems, Man, and Cybernetics 3(6).

    Examples
    --------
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
    voxels, steps = PoolingBlocks(grid, np.ones(3, np.intp)), directions(grid, distance)
    if not len(steps):
        raise InputError("a single voxel has no texture; give a larger image")
    groups = steps[:, None] if directional else steps[None]
    out = np.zeros((len(stack), len(groups), 5, *grid.mask.shape), f32)
    for volume, channel in zip(stack, out, strict=True):
        grey = _quantised(volume, grid, levels, *(limits or value_range(volume, grid)))
        for group, sums in zip(groups, channel, strict=True):
            seen = np.zeros(grid.mask.shape, f32)
            for step in group:
                seen += _add_properties(grey, levels, step, radius, voxels, sums) > 0
            sums *= grid.mask / np.maximum(seen, 1)
            if (lone := grid.mask & (seen == 0)).any():
                sums[:, lone] = _OF_A_FLAT_WINDOW
    return like_image(out.reshape(-1, *grid.mask.shape), image, channel_axis)


def cooccurrence(volume: Floats, pooling: PoolingBlocks, levels: int) -> Iterator[Floats]:
    """Yield the co-occurrence properties of a (z, y, x) `volume` on the pooling blocks.

    Skewed properties are transformed, so that they vary about equally within every texture.
    """
    grey = _quantised(volume, pooling.fine, levels, 0, 1)
    for distance in _DISTANCES:
        for step in directions(pooling.fine, distance):
            sums = np.zeros((5, *pooling.shape), f32)
            share = _add_properties(grey, levels, step, distance, pooling, sums)
            contrast, homogeneity, energy, entropy, correlation = sums
            even = np.log(contrast + 0.1), homogeneity, np.log(energy + 0.01), entropy
            for values in (*even, np.arctanh(0.98 * correlation)):
                yield pooling.filled(values, share)


def _quantised(volume: Floats, grid: Grid, levels: int, low: float, high: float) -> Levels:
    """Levels from 0; -1 outside the mask."""
    scaled = (volume - np.float32(low)) * np.float32(levels) / np.float32(high - low or 1)
    return np.where(grid.mask, scaled.clip(0, levels - 1).astype(np.int32), np.int32(-1))


def _add_properties(
    grey: Levels, levels: int, step: Index, radius: int, pooling: PoolingBlocks, sums: Floats
) -> Floats:
    """Add the properties of each block and `radius` around it to `sums`, (5, *pooling.shape).

    Return the share of each window's pairs that lie inside the mask.
    """
    reach = voxels_in(pooling.fine, radius * pooling.fine.finest) * textured_axes(pooling.fine)
    # Where the first voxel of a pair may lie, from the block's corner.
    first, last = np.maximum(-step, 0) - reach, pooling.size + reach - np.maximum(step, 0)
    extent, width = np.minimum(last - first, grey.shape), grey.shape[2]
    most = int(extent.prod())
    increments, logs = _increments(most), np.log(2 * np.arange(most + 1).clip(1))
    empty = np.append(np.eye(levels, dtype=np.uint32), np.uint32(2)) * np.uint32(most + 1)
    # The pairs of a row of windows are numbered from the first one that lies inside the image.
    corners = np.arange(pooling.shape[2] + 1) * pooling.size[2] - max(-step[2], 0)
    spans = (corners[:, None] + [first[2], last[2]]).clip(0, max(width - abs(step[2]), 0))
    spans[-1] = spans[-2, 1]  # One step past the last block, the window is empty again.
    windows = (step, first, last, pooling.size, spans.astype(np.uintp))
    pairs = np.empty(pooling.shape, f32)

    def work(start: int, stop: int) -> None:
        codes = np.empty((extent[0] * extent[1], width), np.uint32)
        scratch = (empty.copy(), codes, np.empty((5, width)), np.empty((6, len(spans)), f32))
        _slide_rows(grey, levels, *windows, increments, logs, start, stop, *scratch, sums, pairs)

    pooling.map_rows(work)
    return pairs / f32(most)


def _increments(most: int) -> NDArray[np.int64]:
    """What one more pair in a bin adds to the matrix's sum of `n^2`, and to that of `n log n`.

    The table has three parts, each indexed by the count: for pairs of different levels, which fill
    two entries of the matrix, for pairs of equal levels, and for pairs that leave the mask. A bin
    stores its row in the table, which is its count plus the offset of its part.
    """
    n = np.arange(most + 1)
    squares = [2 * n**2, 4 * n**2, 0 * n]
    logs = [2 * n * np.log(n.clip(1)), 2 * n * np.log(2 * n.clip(1)), 0 * n]
    table = np.column_stack([np.ravel(squares), (np.ravel(logs) * _UNIT).astype(np.int64)])
    return np.diff(table, axis=0)


@kernel
def _slide_rows(
    grey: Levels,
    levels: int,
    step: Index,
    first: Index,
    last: Index,
    size: Index,
    spans: NDArray[np.uintp],
    increments: NDArray[np.int64],
    logs: Doubles,
    start: int,
    stop: int,
    bins: NDArray[np.uint32],
    codes: NDArray[np.uint32],
    columns: Doubles,
    windows: Floats,
    sums: Floats,
    pairs: Floats,
) -> None:
    depth, height, width = grey.shape
    length, shift = max(width - abs(step[2]), 0), max(-step[2], 0)
    for line in range(start, stop):
        k, j = line // sums.shape[2], line % sums.shape[2]
        for moment in range(5):
            for x in range(length):
                columns[moment, x] = 0
        rows = 0
        for z in range(max(k * size[0] + first[0], 0), min(k * size[0] + last[0], depth)):
            for y in range(max(j * size[1] + first[1], 0), min(j * size[1] + last[1], height)):
                if z + step[0] < depth and 0 <= y + step[1] < height:
                    other = grey[z + step[0], y + step[1], shift + step[2] :]
                    _code_pairs(grey[z, y, shift:], other, length, levels, codes[rows], columns)
                    rows += 1
        _slide(codes[:rows], columns, spans, increments, logs, bins, windows)
        _add_row(windows, sums, k, j)
        for i in range(sums.shape[3]):
            pairs[k, j, i] = windows[0, i]


@scalar
def _code_pairs(
    own: Levels, other: Levels, length: int, levels: int, code: NDArray[np.uint32], columns: Doubles
) -> None:
    """Give each pair its bin, and add to its column the five sums that need no matrix."""
    for x in range(length):
        low, high = min(own[x], other[x]), max(own[x], other[x])
        code[x] = low * levels + high if low >= 0 else levels * levels
    pairs, total, squares, contrast, nearness = (
        columns[0],
        columns[1],
        columns[2],
        columns[3],
        columns[4],
    )
    for x in range(length):
        a, b = f32(own[x]), f32(other[x])
        valid, gap = f32(1) if min(a, b) >= 0 else f32(0), (a - b) * (a - b)
        pairs[x] += valid
        total[x] += valid * (a + b)
        squares[x] += valid * (a * a + b * b)
        contrast[x] += valid * gap
        nearness[x] += valid / (f32(1) + gap)


@scalar
def _slide(
    codes: NDArray[np.uint32],
    columns: Doubles,
    spans: NDArray[np.uintp],
    increments: NDArray[np.int64],
    logs: Doubles,
    bins: NDArray[np.uint32],
    windows: Floats,
) -> None:
    """Move the window through `spans`, a column out and a column in, and note its sums."""
    pairs = total = squares = contrast = nearness = 0.0
    power = information = 0
    left = right = spans[0, 0]
    for i in range(len(spans)):
        for x in range(left, spans[i, 0]):
            for row in range(np.uintp(len(codes))):
                bins[codes[row, x]] = place = np.uint32(bins[codes[row, x]] - np.uint32(1))
                power -= increments[place, 0]
                information -= increments[place, 1]
            pairs, total = pairs - columns[0, x], total - columns[1, x]
            squares, contrast = squares - columns[2, x], contrast - columns[3, x]
            nearness -= columns[4, x]
        for x in range(right, spans[i, 1]):
            for row in range(np.uintp(len(codes))):
                place = bins[codes[row, x]]
                bins[codes[row, x]] = place + np.uint32(1)
                power += increments[place, 0]
                information += increments[place, 1]
            pairs, total = pairs + columns[0, x], total + columns[1, x]
            squares, contrast = squares + columns[2, x], contrast + columns[3, x]
            nearness += columns[4, x]
        left, right = spans[i, 0], spans[i, 1]
        windows[0, i], windows[1, i] = pairs, 2 * pairs * squares - total * total
        windows[2, i], windows[3, i], windows[4, i] = contrast, nearness, power
        windows[5, i] = 2 * pairs * logs[int(pairs)] - information / _UNIT


@scalar
def _add_row(windows: Floats, sums: Floats, k: int, j: int) -> None:
    """Turn the sums of a row of windows into the five properties, and add those to `sums`."""
    pairs, spread, contrast = windows[0], windows[1], windows[2]
    nearness, power, information = windows[3], windows[4], windows[5]
    for i in range(sums.shape[3]):
        each = f32(1) / pairs[i] if pairs[i] > 0 else f32(0)
        unlike = f32(2) * pairs[i] * contrast[i] / spread[i] if spread[i] > 0 else f32(0)
        contrast[i] *= each
        nearness[i] *= each
        power[i] = np.sqrt(power[i]) * each * f32(0.5)
        information[i] = max(information[i] * each * f32(0.5), f32(0))
        spread[i] = min(pairs[i], f32(1)) - unlike
    for feature in range(5):
        source, target = windows[(2, 3, 4, 5, 1)[feature]], sums[feature, k, j]
        for i in range(len(target)):
            target[i] += source[i]
