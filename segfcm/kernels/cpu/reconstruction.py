"""Morphological reconstruction by alternating raster scans (Vincent 1993)."""

import numpy as np
from numpy.typing import NDArray

from segfcm.jit import kernel
from segfcm.kernels.formulas import larger, smaller
from segfcm.ndimage.types import Floats


def reconstruct(marker: Floats, ceiling: Floats, across_slices: bool) -> Floats:
    """Dilate a (z, y, x) `marker` under `ceiling` until nothing changes."""
    marker, ceiling = (np.pad(each, 1, constant_values=-np.inf) for each in (marker, ceiling))
    pending, backward = np.ones(marker.shape[:2], bool), False
    while pending[1:-1, 1:-1].any():
        _raster_scan(
            marker, ceiling, int(across_slices), backward, pending, np.empty_like(marker[0, 0])
        )
        backward = not backward
    return marker[1:-1, 1:-1, 1:-1]


@kernel
def _raster_scan(
    marker: Floats,
    ceiling: Floats,
    reach: int,
    backward: bool,
    pending: NDArray[np.bool_],
    highest: Floats,
) -> None:
    """Dilate each `pending` row from its neighbours. If it changes, they become pending."""
    depth, height, width = marker.shape
    for turn in range((depth - 2) * (height - 2)):
        at = (depth - 2) * (height - 2) - 1 - turn if backward else turn
        z, y = at // (height - 2) + 1, at % (height - 2) + 1
        if not pending[z, y]:
            continue
        row, limit, rose = marker[z, y], ceiling[z, y], False
        for zz in range(z - reach, z + reach + 1):
            a, b, c = marker[zz, y - 1], marker[zz, y], marker[zz, y + 1]
            for x in range(width):
                earlier = highest[x] if zz > z - reach else row[x]
                highest[x] = larger(larger(a[x], b[x]), larger(c[x], earlier))
        for x in range(1, width - 1):
            near = larger(larger(highest[x - 1], highest[x]), highest[x + 1])
            rose |= smaller(near, limit[x]) > row[x]
        if rose:
            for x in range(1, width - 1):
                near = larger(larger(highest[x - 1], highest[x]), highest[x + 1])
                row[x] = smaller(larger(near, row[x - 1]), limit[x])
            for x in range(width - 2, 0, -1):
                row[x] = smaller(larger(row[x], row[x + 1]), limit[x])
            pending[z - reach : z + reach + 1, y - 1 : y + 2] = True
        pending[z, y] = False
