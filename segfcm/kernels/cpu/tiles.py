"""Cache-sized tiles with a halo, so that a filter's loops are long, flat and free of bounds."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_threads

_VOLUME_TILE, _PLANE_TILE = (32, 48, 256), (1, 128, 1024)


def filter_tiles(
    volumes: Sequence[Floats],
    mask: NDArray[np.bool_],
    halo: NDArray[np.intp],
    work: Callable[..., Floats],
    out: Floats,
) -> None:
    """Fill `out`, (z, y, x), with `work(strides, *flat tiles)` inside `mask` and 0 outside.

    A tile is NaN outside the mask and the volume, and reaches `halo` voxels past its core.
    """
    # Tiles are about equal, since a thin last one would be mostly halo.
    counts = np.maximum(np.divide(mask.shape, _VOLUME_TILE if halo[0] else _PLANE_TILE).round(), 1)
    size = np.ceil(mask.shape / counts).astype(int).tolist()

    def one(corner: tuple[int, ...]) -> None:
        region = tuple(slice(at, at + side) for at, side in zip(corner, size, strict=True))
        out[region] = 0
        box = bounding_box(mask[region])
        if box[0].start == box[0].stop:
            return
        start = np.add(corner, [part.start for part in box])
        stop = np.add(corner, [part.stop for part in box])
        origin = start - halo
        low, high = np.maximum(origin, 0), np.minimum(stop + halo, mask.shape)
        tiles = np.full((len(volumes), *(stop + halo - origin)), np.nan, np.float32)
        source, core = _between(low, high), _between(start, stop)
        target = _between(low - origin, high - origin)
        for tile, volume in zip(tiles, volumes, strict=True):
            np.copyto(tile[target], volume[source], where=mask[source])
        strides = np.array(tile.strides) // tile.itemsize
        done = work(strides, *tiles.reshape(len(tiles), -1)).reshape(tile.shape)
        np.copyto(out[core], done[_between(halo, stop - origin)], where=mask[core])

    corners = (range(0, length, side) for length, side in zip(mask.shape, size, strict=True))
    map_threads(one, product(*corners))


def _between(start: NDArray[np.intp], stop: NDArray[np.intp]) -> tuple[slice, ...]:
    return tuple(map(slice, start, stop))
