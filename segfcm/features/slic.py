"""SLIC superpixels (Achanta 2012): local k-means on colour and position, then connectivity."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.formulas import f32
from segfcm.ndimage.types import Floats, Labels

_ROUNDS = 4
_COMPACTNESS = 10.0
"""The colour difference that counts as much as one superpixel's width."""


def slic(guide: Floats, mask: NDArray[np.bool_], count: int) -> Labels:
    """About `count` connected superpixels of `guide`, (3, y, x): from 0, and -1 outside `mask`."""
    height, width = mask.shape
    area = max(np.count_nonzero(mask) / count, 1)
    # In an image narrower than a superpixel, they are made longer to keep their area.
    side = max(np.sqrt(area), area / min(height, width))
    rows, columns = (np.arange(n) * max(round(n / side), 1) // n for n in mask.shape)
    labels = (rows[:, None] * (columns[-1] + 1) + columns).astype(np.int32)
    centers = np.empty((labels[-1, -1] + 1, 6), f32)
    nearest = np.empty(mask.shape, f32)
    for _ in range(_ROUNDS):
        _average(guide, mask, labels, centers)
        nearest.fill(np.inf)
        _assign(
            guide, centers, int(np.ceil(side)), f32((_COMPACTNESS / side) ** 2), nearest, labels
        )
    labels[~mask] = -1
    connected = np.full(mask.shape, -1, np.int32)
    work = np.empty((2, mask.size), np.int32)
    _connect(labels.reshape(-1), width, centers, int(area / 4), work, connected.reshape(-1))
    return connected


@kernel
def _average(guide: Floats, mask: NDArray[np.bool_], labels: Labels, centers: Floats) -> None:
    """Fill each row of `centers` with the mean colour, the mean y and x, and the size."""
    for k in range(len(centers)):
        for f in range(6):
            centers[k, f] = 0
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            if mask[y, x]:
                own = np.uint32(labels[y, x])
                for f in range(3):
                    centers[own, f] += guide[f, y, x]
                centers[own, 3] += f32(y)
                centers[own, 4] += f32(x)
                centers[own, 5] += f32(1)
    for k in range(len(centers)):
        for f in range(5):
            centers[k, f] /= max(centers[k, 5], f32(1))


@kernel
def _assign(
    guide: Floats, centers: Floats, reach: int, spatial: f32, nearest: Floats, labels: Labels
) -> None:
    height, width = labels.shape
    for k in range(len(centers)):
        if centers[k, 5] == 0:
            continue
        c0, c1, c2 = centers[k, 0], centers[k, 1], centers[k, 2]
        row, column = int(centers[k, 3] + 0.5), int(centers[k, 4] + 0.5)
        left, right = np.uint64(max(column - reach, 0)), np.uint64(min(column + reach, width))
        for y in range(max(row - reach, 0), min(row + reach, height)):
            dy, middle = f32(y) - centers[k, 3], centers[k, 4]
            for x in range(left, right):
                d0, d1, d2 = guide[0, y, x] - c0, guide[1, y, x] - c1, guide[2, y, x] - c2
                dx = f32(np.int32(x)) - middle
                distance = d0 * d0 + d1 * d1 + d2 * d2 + spatial * (dy * dy + dx * dx)
                best, label = nearest[y, x], labels[y, x]
                labels[y, x] = np.int32(k) if distance < best else label
                nearest[y, x] = min(distance, best)


@kernel
def _connect(
    labels: Labels, width: int, centers: Floats, least: int, work: Labels, out: Labels
) -> None:
    """Number the connected pieces; one under `least` joins the most alike earlier neighbour."""
    piece, origin, count = work[0], work[1], 0
    for start in range(len(labels)):
        own = labels[start]
        if own < 0 or out[start] >= 0:
            continue
        piece[0], out[start] = start, count
        size, done, host, best = 1, 0, -1, np.inf
        while done < size:
            i = piece[done]
            done += 1
            x = i % width
            for j in (i - 1 if x else -1, i + 1 if x + 1 < width else -1, i - width, i + width):
                if j < 0 or j >= len(labels):
                    continue
                if out[j] < 0:
                    if labels[j] == own:
                        piece[size], out[j] = j, count
                        size += 1
                elif out[j] != count and size < least:
                    gap = 0.0
                    for f in range(3):
                        gap += (centers[own, f] - centers[origin[out[j]], f]) ** 2
                    if gap < best:
                        host, best = out[j], gap
        if size < least and host >= 0:
            for i in range(size):
                out[piece[i]] = host
        else:
            origin[count] = own
            count += 1
