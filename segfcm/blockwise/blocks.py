"""Cutting a volume into blocks, and how far each block must see past its edges."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from segfcm.config import Settings
from segfcm.config.features import POINTWISE_FEATURES
from segfcm.errors import SettingsError
from segfcm.io.zarr import Box
from segfcm.methods import METHODS
from segfcm.pipeline.masking import MASKS
from segfcm.pipeline.outputs import wanted_outputs
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations.voxels import MRF_REACH
from segfcm.pipeline.stages import chosen_stages

BLOCK_BYTES = 1_200_000_000
"""What the arrays of one block may take."""

_SMALLEST = 16
_NEED_THE_WHOLE = "superpixels texture_refinement channel ranges priors seeds corrections report"


def check_local(settings: Settings) -> None:
    """Refuse, by name, each stage whose result at a voxel depends on the whole image."""
    whole = {
        f"--mask {settings.mask}": settings.mask in MASKS and not MASKS[settings.mask].in_blocks,
        **{
            f"--{name} {getattr(settings, name)}": stage.reach is None
            for name, stage in chosen_stages(settings).items()
        },
        f"--tissues {settings.tissues}": settings.tissues != "none",
        f"--method {settings.method}": METHODS[settings.method].reach is None,
        f"--format {settings.format}": settings.format != "auto",
        **{f"--features {name}": name not in POINTWISE_FEATURES for name in settings.features},
        **{
            f"--{name.replace('_', '-')}": getattr(settings, name)
            for name in _NEED_THE_WHOLE.split()
        },
    }
    for name, output in wanted_outputs(settings).items():
        flag = f"--{name}" if name in Settings.model_fields else f"--maps {name.replace('_', '-')}"
        whole[flag] = not output.pointwise
    if refused := [name for name, used in whole.items() if used]:
        raise SettingsError(
            f"{', '.join(refused)} cannot run block by block; turn that off, "
            "or segment a coarser level or a part that fits in memory"
        )


def stage_reach(settings: Settings, image: PreprocessedImage) -> int:
    """How many voxels away a value can change a preprocessed one, in an image like this."""
    reaches = (stage.reach for stage in chosen_stages(settings).values())
    return _even(sum(reach(image, settings) for reach in reaches if reach))


def cluster_reach(settings: Settings) -> int:
    """How many voxels away a preprocessed value can change a membership."""
    mrf = MRF_REACH if settings.mrf and settings.mrf_strength != 0 else 0
    method = 0 if settings.spatial_strength == 0 else METHODS[settings.method].reach or 0
    return _even(method + mrf)


def _even(reach: int) -> int:
    """Blocks start at even voxels, so that a chequerboard has the same colours in each."""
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
