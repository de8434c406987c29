"""An image in memory that stands for a large volume: the volume if it is small, or patches."""

from dataclasses import replace

import numpy as np

from segfcm.blockwise.blocks import boxes
from segfcm.blockwise.overview import Overview
from segfcm.blockwise.patches import PatchCutter, Points, most_patches, sample_points
from segfcm.blockwise.store import PreprocessedStore
from segfcm.config import Settings
from segfcm.io.zarr import Box
from segfcm.kernels import beside, to_host
from segfcm.methods import METHODS
from segfcm.model import Normalisation
from segfcm.ndimage.subsampling import subsample
from segfcm.parallel import map_threads
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.patches import wide_side
from segfcm.pipeline.preprocess import normalise
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.progress import counted

_PATCH_VALUES = 1 << 26
_ITERATED_VALUES = 1 << 23  # For methods that iterate over every voxel of the patches.
_NOISE_SIDE = 6  # Noise is compared up to three voxels ahead.
_BLOCKS_AT_ONCE = 2  # More would need more memory on a machine with more cores.


def raw_stand_in(
    overview: Overview, settings: Settings, given: Normalisation | None
) -> tuple[PreprocessedImage, Points | None]:
    """The stand-in before any stage, and the voxels that its patches lie around.

    Its normalisation holds the limits and the noise, so that a block has nothing left to measure.
    """
    settings = settings.model_copy(update={"device": "cpu"})
    if overview.whole:
        return normalise(overview.coarse, settings, AuxiliaryInputs(overview.inside), given), None

    points = sample_points(overview, most_patches(overview, _NOISE_SIDE, _PATCH_VALUES))
    cutter = PatchCutter(overview, points, _NOISE_SIDE)

    def cut(box: Box) -> None:
        # An overlap would decode each neighbouring chunk for the sake of a few patches.
        if len(cutter.points_in(box)):
            image, mask = overview.read(box)
            cutter.add(box, box, np.moveaxis(image.array.reshape(*mask.shape, -1), -1, 0), mask)

    parts = boxes(overview.volume.shape, overview.block)
    starts = range(0, len(parts), _BLOCKS_AT_ONCE)
    for start in counted(starts, len(starts), "pairs of blocks sampled"):
        map_threads(cut, parts[start : start + _BLOCKS_AT_ONCE])
    values, grid, points = cutter.side_by_side()
    mask = grid.mask if overview.coarse.ndim == 3 else grid.mask[0]
    image = overview.image(np.moveaxis(values, 0, -1).reshape(*mask.shape, -1))
    return normalise(image, settings, AuxiliaryInputs(mask), given, grid), points


def fill_and_sample(
    overview: Overview,
    settings: Settings,
    store: PreprocessedStore,
    raw: PreprocessedImage,
    points: Points | None,
) -> PreprocessedImage:
    """Fill `store`. Return the stand-in after the stages, sampled at the same voxels as `raw`."""
    if points is None:
        store.fill()
        whole = store.image(tuple(slice(0, size) for size in overview.volume.shape))
        values = np.ascontiguousarray(to_host(whole.values)[:, *raw.box])
        return replace(raw, values=beside(whole.values, values))
    side, budget = 3 + max(raw.normalisation.correlation_length, 2), _PATCH_VALUES
    if METHODS[settings.method].problem:
        side, budget = wide_side(overview.volume.shape), _ITERATED_VALUES
    used = subsample(np.arange(len(points)), most_patches(overview, side, budget))
    cutter = PatchCutter(overview, points[used], side)
    store.fill(cutter)
    values, grid, _ = cutter.side_by_side()
    clipped = None if raw.clipped is None else raw.clipped[used]
    return PreprocessedImage(values, grid, raw.colour, raw.normalisation, clipped)
