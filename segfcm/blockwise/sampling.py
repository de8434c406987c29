"""An image in memory that stands for a large volume: the volume if it is small, or patches."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise.overview import Mask, Overview
from segfcm.blockwise.patches import Points, cut_patches, most_patches, sample_points
from segfcm.blockwise.store import PreprocessedStore
from segfcm.config import Settings
from segfcm.io.zarr import Box
from segfcm.kernels import beside, to_host
from segfcm.methods import METHODS
from segfcm.model import Normalisation
from segfcm.ndimage.subsampling import subsample
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.patches import wide_side
from segfcm.pipeline.preprocess import normalise
from segfcm.pipeline.preprocessed import PreprocessedImage

_PATCH_VALUES = 1 << 26
_ITERATED_VALUES = 1 << 23  # For methods that iterate over every voxel of the patches.
_NOISE_SIDE = 6  # Noise is compared up to three voxels ahead.


def raw_stand_in(
    overview: Overview, settings: Settings, given: Normalisation | None
) -> tuple[PreprocessedImage, Points | None]:
    """The stand-in before any stage, and the voxels that its patches lie around.

    Its normalisation holds the limits and the noise, so that a block has nothing left to measure.
    """
    settings = settings.model_copy(update={"device": "cpu"})
    if overview.whole:
        return normalise(overview.coarse, settings, AuxiliaryInputs(overview.inside), given), None

    def read(box: Box) -> tuple[NDArray[Any], Mask]:
        image, mask = overview.read(box)
        return np.moveaxis(image.array.reshape(*mask.shape, -1), -1, 0), mask

    points = sample_points(overview, most_patches(overview, _NOISE_SIDE, _PATCH_VALUES))
    # An overlap would decode each neighbouring chunk for the sake of a few patches.
    values, grid, points = cut_patches(overview, read, points, _NOISE_SIDE, overlap=0)
    mask = grid.mask if overview.coarse.ndim == 3 else grid.mask[0]
    image = overview.image(np.moveaxis(values, 0, -1).reshape(*mask.shape, -1))
    return normalise(image, settings, AuxiliaryInputs(mask), given, grid), points


def stand_in(
    overview: Overview,
    settings: Settings,
    store: PreprocessedStore,
    raw: PreprocessedImage,
    points: Points | None,
) -> PreprocessedImage:
    """The stand-in after the stages, sampled at the same voxels as `raw`."""
    if points is None:
        whole = store.image(tuple(slice(0, size) for size in overview.volume.shape))
        values = np.ascontiguousarray(to_host(whole.values)[:, *raw.box])
        return replace(raw, values=beside(whole.values, values))
    side, budget = 3 + max(raw.normalisation.correlation_length, 2), _PATCH_VALUES
    if METHODS[settings.method].problem:
        side, budget = wide_side(overview.volume.shape), _ITERATED_VALUES
    used = subsample(np.arange(len(points)), most_patches(overview, side, budget))
    values, grid, _ = cut_patches(overview, store.read, points[used], side, side // 2)
    clipped = None if raw.clipped is None else raw.clipped[used]
    return PreprocessedImage(values, grid, raw.colour, raw.normalisation, clipped)
