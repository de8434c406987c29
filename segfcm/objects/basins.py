"""A watershed that needs no markers: each peak keeps its basin if a deep enough dip sets it off."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.ndimage.types import Floats, Spacing

Numbers = NDArray[np.int32]


def basins(height: Floats, spacing: Spacing, share: float, depth: float) -> Numbers:
    """Number the hills of `height` from 1, highest first; voxels of height 0 stay 0.

    A peak joins a higher one unless the pass between them lies lower than it by `depth` plus
    `share` of its own height. This is the watershed by dynamics (Grimaud, 1992).
    """
    rim = [(1, 1) if length > 1 else (0, 0) for length in height.shape]
    padded = np.pad(height, rim)
    flat = padded.reshape(-1)
    index = np.flatnonzero(flat > 0)
    # NumPy sorts 16-bit keys by radix, several times faster than floats.
    keys = (flat[index] * (65535 / flat.max(initial=1e-30))).astype(np.uint16)
    offsets = np.argwhere(np.ones([1 + sum(ends) for ends in rim])) - np.array(rim)[:, 0]
    offsets = offsets[offsets.any(axis=1)]
    numbers = np.zeros(padded.shape, np.int32)
    _descend(
        flat,
        index[np.argsort(~keys, kind="stable")],
        offsets @ (np.array(padded.strides) // padded.itemsize),
        1 / np.linalg.norm(offsets * np.array(spacing), axis=1),
        float(share),
        float(depth),
        numbers.reshape(-1),
    )
    return numbers[tuple(slice(1, -1) if ends[0] else slice(None) for ends in rim)]


@kernel
def _descend(
    height: Floats,
    order: NDArray[np.intp],
    steps: NDArray[np.intp],
    nearness: NDArray[np.float64],
    share: float,
    depth: float,
    numbers: Numbers,
) -> None:
    # Basins are numbered as their peaks are met, so the larger number has the lower peak.
    parent, peak = np.zeros(len(order) + 1, np.int32), np.zeros(len(order) + 1, np.float32)
    count = 0
    for at in order:
        level, own, steepest = height[at], 0, -np.inf
        for n in range(len(steps)):
            other = numbers[at + steps[n]]
            if other == 0:
                continue
            while parent[other] != other:
                parent[other] = parent[parent[other]]
                other = parent[other]
            if own != 0 and own != other:
                lower, higher = max(own, other), min(own, other)
                if peak[lower] - level < depth + share * peak[lower]:
                    parent[lower] = own = other = higher
            slope = (height[at + steps[n]] - level) * nearness[n]
            if slope > steepest:
                own, steepest = other, slope
        if own == 0:
            count += 1
            own = parent[count] = count
            peak[count] = level
        numbers[at] = own
    final, kept = np.zeros(count + 1, np.int32), 0
    for basin in range(1, count + 1):
        if parent[basin] == basin:
            kept += 1
            final[basin] = kept
        else:
            final[basin] = final[parent[basin]]
    for at in order:
        numbers[at] = final[numbers[at]]
