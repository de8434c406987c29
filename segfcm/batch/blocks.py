"""Cutting a volume into blocks, and how far each block must see past its edges."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from segfcm.config import Settings
from segfcm.errors import SettingsError
from segfcm.image import Geometry
from segfcm.io.zarr import Box

BLOCK_BYTES = 1_200_000_000
"""What the arrays of one block may take."""

_POINTWISE = {"intensity", "rgb", "hsv", "lab"}
_SMALLEST = 16
# Voxels that each stage reaches; the tests hold them to the whole-volume result.
_NLM_REACH, _MRF_REACH = 6, 8
_METHOD_REACH = {"fcm": 0, "flicm": 12, "rfcm": 22}


def check_local(settings: Settings) -> None:
    """Refuse, by name, each stage whose result at a voxel depends on the whole image."""
    whole = {
        f"--mask {settings.mask}": settings.mask in ("brain", "foreground"),
        f"--illumination {settings.illumination}": settings.illumination != "none",
        f"--method {settings.method}": settings.method == "frfcm",
        f"--format {settings.format}": settings.format != "auto",
        **{f"--features {name}": name not in _POINTWISE for name in settings.features},
        **{f"--maps {name}": name != "uncertainty" for name in settings.maps},
    }
    others = "superpixels texture_refinement regions channel ranges priors seeds report"
    whole |= {f"--{name.replace('_', '-')}": getattr(settings, name) for name in others.split()}
    if refused := [name for name, used in whole.items() if used]:
        raise SettingsError(
            f"{', '.join(refused)} cannot run block by block; turn that off, "
            "or segment a coarser level or a part that fits in memory"
        )


def halo(settings: Settings, grain: int, geometry: Geometry, ndim: int) -> int:
    """How many voxels away a value can change a label. It is even, like the blocks' origins."""
    sigma = (settings.denoise_width or 0) / min(geometry.steps(ndim))
    denoise = {"none": 0, "median": 1, "gaussian": math.ceil(3 * sigma), "nlm": _NLM_REACH * grain}
    reach = denoise[settings.denoise] + _METHOD_REACH.get(settings.method, 1)
    reach += _MRF_REACH * settings.mrf
    return reach + reach % 2


def block_shape(
    shape: Sequence[int], chunks: Sequence[int], bytes_a_voxel: int, reach: int = 0
) -> tuple[int, ...]:
    """The largest block of powers of two that fits, longer along the axes where chunks are."""
    block = np.full(len(shape), _SMALLEST)
    while (short := block < shape).any():
        grown = block.copy()
        grown[np.argmin(np.where(short, block / np.maximum(chunks, 64), np.inf))] *= 2
        if np.prod(np.minimum(grown + 2 * reach, shape)) * bytes_a_voxel > BLOCK_BYTES:
            break
        block = grown
    return tuple(block.tolist())


def boxes(shape: Sequence[int], block: Sequence[int]) -> list[Box]:
    """Boxes that tile `shape`, in memory order."""
    cuts = [
        [slice(at, min(at + step, size)) for at in range(0, size, step)]
        for size, step in zip(shape, block, strict=True)
    ]
    return list(product(*cuts))


def widened(box: Box, reach: int, shape: Sequence[int]) -> Box:
    parts = zip(box, shape, strict=True)
    return tuple(slice(max(at.start - reach, 0), min(at.stop + reach, n)) for at, n in parts)


def within(box: Box, outer: Box) -> Box:
    """`box` as an index into the array that was read from `outer`."""
    parts = zip(box, outer, strict=True)
    return tuple(slice(at.start - out.start, at.stop - out.start) for at, out in parts)


def strided(box: Box, strides: Sequence[int]) -> tuple[Box, Box]:
    """Where every `strides`-th voxel of the volume lies: in a coarse copy, and in `box`."""
    parts = list(zip(box, strides, strict=True))
    coarse = tuple(slice(-(-at.start // step), -(-at.stop // step)) for at, step in parts)
    return coarse, tuple(slice(-at.start % step, None, step) for at, step in parts)
