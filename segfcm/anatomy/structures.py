"""The brain's structures: the scan says which tissue a voxel is, and the atlas where it belongs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy import atlas
from segfcm.anatomy.atlas import atlas_volume
from segfcm.anatomy.kernels import Bytes
from segfcm.anatomy.names import RIGHT_OF, STRUCTURE_NAMES, Structure
from segfcm.anatomy.nuclei import Nuclei
from segfcm.anatomy.warp import Warp, from_box, slab_depth
from segfcm.ndimage.types import Mask
from segfcm.parallel import map_ranges


def _table(pairs: dict[Any, int]) -> Bytes:
    table = np.arange(256, dtype=np.uint8)
    table[list(pairs)] = list(pairs.values())
    return table


_ON_THE_RIGHT = _table(RIGHT_OF)
_CORTEX_OF = _table(
    {
        Structure.CEREBRAL_WHITE: Structure.CEREBRAL_CORTEX,
        Structure.CEREBELLAR_WHITE: Structure.CEREBELLAR_CORTEX,
    }
)


def label_structures(tissues: Bytes, warp: Warp, deep_warp: Warp, nuclei: Nuclei) -> Bytes:
    """FreeSurfer's number for each voxel of (z, y, x) `tissues`: 1 CSF, 2 grey, 3 white matter."""
    found, mask = np.zeros(tissues.shape, np.uint8), tissues > 0
    _label(tissues, mask, np.zeros_like(mask), warp, found)
    box, middle = deep_warp.reach(atlas_volume("deep"), mask)
    nuclear = np.zeros_like(mask)
    shares = nuclei.memberships
    nuclear.put(nuclei.priors.voxels, shares[atlas.THALAMUS :].sum(axis=0) > shares[atlas.GREY])
    if middle.any():
        _label(tissues[box], middle, nuclear[box], deep_warp.after(from_box(box)), found[box])
    return found


def _label(tissues: Bytes, where: Mask, nuclear: Mask, warp: Warp, out: Bytes) -> None:
    regions = atlas_volume("regions")
    depth, height, width = shape = regions.layers.shape[:3]
    last = np.array(shape, np.float32)[:, None] - 1

    def work(start: int, stop: int) -> None:
        kept = where[start:stop]
        places = warp.places(kept, regions, start)
        z, y, x = (places.clip(0, last) + 0.5).astype(np.int32)
        layers = regions.layers.reshape(depth * height * width, 3)
        part, space, nucleus = layers.take((z * height + y) * width + x, axis=0).T
        tissue = tissues[start:stop][kept]
        grey = np.where(nuclear[start:stop][kept] & (nucleus > 0), nucleus, _CORTEX_OF.take(part))
        numbers = np.where(tissue == 1, space, np.where(tissue == 2, grey, part))
        right = places[2] > (width - 1) / 2
        out[start:stop][kept] = np.where(right, _ON_THE_RIGHT.take(numbers), numbers)

    map_ranges(work, len(where), slab_depth(where.shape))


def structure_table(structures: Bytes, voxel_ml: float | None) -> dict[str, NDArray[Any]]:
    """The columns of volumes.csv. Every structure has a row, so that tables line up."""
    numbers = np.array([*STRUCTURE_NAMES])
    counts = np.bincount(structures[structures > 0], minlength=256)[numbers]
    table = {"label": numbers, "structure": np.array([*STRUCTURE_NAMES.values()]), "voxels": counts}
    return table if voxel_ml is None else table | {"volume_ml": counts * voxel_ml}
