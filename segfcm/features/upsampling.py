"""From values on a reduced image to the full one, with borders that follow its edges."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.formulas import ONE, ZERO, f32
from segfcm.ndimage.types import Floats, Labels
from segfcm.parallel import map_rows

_SAME_COLOUR = f32(0.05**2)
_SAME_VALUE = f32(0.05)


def follow_edges(
    values: Floats,
    labels: Labels,
    colours: NDArray[np.floating],
    side: int,
    image: Floats,
    mask: NDArray[np.bool_],
    blend: bool,
) -> Floats:
    """Spread `values`, (n, superpixels), over `image`, (channel, y, x): shape (n, y, x).

    `labels` gives the superpixel of each block of `side` x `side` pixels. Where the nine blocks
    around a pixel disagree, each is weighted by its nearness and by how well its superpixel's
    `colours` match the pixel. The pixel takes their weighted mean, or the best if not `blend`.
    """
    out = np.empty((len(values), *mask.shape), f32)
    padded = np.ascontiguousarray(np.pad(labels, 1, constant_values=-1))
    tables = [np.ascontiguousarray(table.T, f32) for table in (values, colours)]
    image = np.ascontiguousarray(image)

    def work(start: int, stop: int) -> None:
        scratch = np.empty(len(values), f32)
        _follow(*tables, padded, side, image, mask, blend, start, stop, scratch, out)

    map_rows(work, (1, len(labels), side * mask.shape[1]))
    return out


@kernel
def _follow(
    values: Floats,
    colours: Floats,
    padded: Labels,
    side: int,
    image: Floats,
    mask: NDArray[np.bool_],
    blend: bool,
    start: int,
    stop: int,
    sums: Floats,
    out: Floats,
) -> None:
    count, height, width = out.shape
    for j in range(start, stop):
        top, bottom = j * side, min((j + 1) * side, height)
        for k in range(count):
            first = out[k, top]
            for i in range(padded.shape[1] - 2):
                value = values[max(padded[j + 1, i + 1], 0), k]
                for x in range(i * side, min((i + 1) * side, width)):
                    first[x] = value
            for y in range(bottom - 1, top - 1, -1):
                row, inside = out[k, y], mask[y]
                for x in range(width):
                    value = first[x]
                    row[x] = value if inside[x] else ZERO
        for i in range(padded.shape[1] - 2):
            own, border = padded[j + 1, i + 1], False
            for block in range(9 if own >= 0 else 0):
                other = padded[j + block // 3, i + block % 3]
                if other >= 0 and other != own:
                    for k in range(count):
                        border |= abs(values[other, k] - values[own, k]) > _SAME_VALUE
            for y in range(top, bottom if border else top):
                for x in range(i * side, min((i + 1) * side, width)):
                    if not mask[y, x]:
                        continue
                    dy = f32((y - top + 0.5) / side + 0.5)
                    dx = f32((x - i * side + 0.5) / side + 0.5)
                    total, most, best = ZERO, ZERO, own
                    for k in range(count):
                        sums[k] = ZERO
                    for block in range(9):
                        other = padded[j + block // 3, i + block % 3]
                        if other < 0:
                            continue
                        gap = _SAME_COLOUR
                        for c in range(len(image)):
                            gap += (image[c, y, x] - colours[other, c]) ** 2
                        near = f32(1.5) - abs(dy - f32(block // 3))
                        near *= f32(1.5) - abs(dx - f32(block % 3))
                        weight = near / (gap * gap)
                        total += weight
                        if weight > most:
                            most, best = weight, other
                        for k in range(count):
                            sums[k] += weight * values[other, k]
                    for k in range(count):
                        out[k, y, x] = sums[k] * (ONE / total) if blend else values[best, k]
