"""A watershed that needs no markers: each peak keeps its basin if a deep enough dip sets it off."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel, scalar
from segfcm.ndimage.types import Floats, Index, Spacing

Numbers = NDArray[np.int32]


def basins(height: Floats, spacing: Spacing, share: float, depth: float) -> Numbers:
    """Number the hills of `height` from 1, as a scan of the array meets them; height 0 stays 0.

    A peak joins a higher one unless the pass between them lies lower than it by `depth` plus
    `share` of its own height. This is the watershed by dynamics (Grimaud, 1992).
    """
    rim = [(1, 1) if length > 1 else (0, 0) for length in height.shape]
    padded = np.pad(height, rim)
    flat, index = padded.reshape(-1), np.flatnonzero(padded > 0)
    offsets = np.argwhere(np.ones([1 + sum(ends) for ends in rim])) - np.array(rim)[:, 0]
    offsets = offsets[offsets.any(axis=1)]
    steps = offsets @ (np.array(padded.strides) // padded.itemsize)
    nearness = (1 / np.linalg.norm(offsets * np.array(spacing), axis=1)).astype(np.float32)
    numbers = np.zeros(flat.shape, np.int32)
    peaks = _climb(flat, index, steps, nearness, numbers)
    first, second = _borders(index, steps[steps > 0], numbers)
    passes = np.minimum(flat[first], flat[second])
    order = np.argsort(-passes, kind="stable")
    floors = (1 - share) * peaks.astype(float) - depth
    _merge(numbers[first[order]], numbers[second[order]], passes[order], floors, index, numbers)
    inner = tuple(slice(1, -1) if ends[0] else slice(None) for ends in rim)
    return numbers.reshape(padded.shape)[inner]


@kernel
def _climb(
    height: Floats, index: Index, steps: Index, nearness: Floats, numbers: Numbers
) -> Floats:
    """Number each voxel by the peak that its steepest path ends on. Return the peaks' heights."""
    peaks, path = np.zeros(len(index) + 1, np.float32), np.empty(len(index), np.intp)
    count = 0
    for at in index:
        length = 0
        while numbers[at] == 0:
            path[length] = at
            length += 1
            best, steepest = 0, np.float32(0)
            for n in range(len(steps)):
                slope = (height[at + steps[n]] - height[at]) * nearness[n]
                if slope > steepest:
                    best, steepest = steps[n], slope
            if best == 0:  # On level ground each voxel is a peak, and the merging joins them.
                count += 1
                numbers[at], peaks[count] = count, height[at]
            at += best
        for n in range(length):
            numbers[path[n]] = numbers[at]
    return peaks[: count + 1]


@kernel
def _borders(index: Index, steps: Index, numbers: Numbers) -> tuple[Index, Index]:
    """Each pair of neighbours that lie in different basins."""
    first, second, count = np.empty(0, np.intp), np.empty(0, np.intp), 0
    for counted in (False, True):
        if counted:
            first, second, count = np.empty(count, np.intp), np.empty(count, np.intp), 0
        for at in index:
            for step in steps:
                other = numbers[at + step]
                if other != numbers[at] and other != 0:
                    if counted:
                        first[count], second[count] = at, at + step
                    count += 1
    return first, second


@kernel
def _merge(
    first: Numbers,
    second: Numbers,
    passes: Floats,
    floors: NDArray[np.float64],
    index: Index,
    numbers: Numbers,
) -> None:
    """Join basins over each pass, from the highest down, that is above the lower one's floor."""
    parent = np.arange(len(floors))
    for n in range(len(passes)):
        a, b = _root(parent, first[n]), _root(parent, second[n])
        lower, higher = (a, b) if floors[a] < floors[b] else (b, a)
        if passes[n] > floors[lower]:
            parent[lower] = higher
    final, count = np.zeros(len(floors), np.int32), 0
    for at in index:
        basin = numbers[at]
        if final[basin] == 0:
            root = _root(parent, basin)
            if final[root] == 0:
                count += 1
                final[root] = count
            final[basin] = final[root]
        numbers[at] = final[basin]


@scalar
def _root(parent: Index, basin: int) -> int:
    while parent[basin] != basin:
        parent[basin] = parent[parent[basin]]
        basin = parent[basin]
    return basin
