"""An image in memory that stands for a large volume, and what is measured on it for all blocks."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise import blocks
from segfcm.blockwise.overview import Mask, Overview
from segfcm.blockwise.patches import cut_patches
from segfcm.config import Settings
from segfcm.image import Image
from segfcm.kernels import to_host
from segfcm.methods import METHODS
from segfcm.model import Normalisation
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.patches import wide_side
from segfcm.pipeline.preprocess import preprocess
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.stages import STEPS, gaussian_width
from segfcm.preprocess.noise import measure_noise
from segfcm.progress import quiet

_PATCH_VALUES = 1 << 26
_ITERATED_VALUES = 1 << 23  # For methods that iterate over every voxel of the patches.
_NOISE_SIDE = 6  # Noise is compared up to three voxels ahead.


def stand_in(
    overview: Overview, settings: Settings, given: Normalisation | None
) -> tuple[PreprocessedImage, Settings]:
    """The preprocessed volume if it is small, or else patches of it.

    With its normalisation and the settings that come back, a block has nothing left to measure.
    """
    raw = _measured(overview, settings, given)
    normalisation = raw.normalisation
    if settings.denoise == "gaussian":
        settings = settings.model_copy(update={"denoise_width": gaussian_width(raw, settings)})
    if overview.whole:
        return preprocess(
            overview.coarse, settings, AuxiliaryInputs(overview.inside), given
        ), settings

    def preprocessed(image: Image, mask: Mask) -> NDArray[np.float32]:
        with quiet():
            block = preprocess(image, settings, AuxiliaryInputs(mask), normalisation)
        return block.uncrop(to_host(block.values))

    side, budget = 3 + max(normalisation.correlation_length, 2), _PATCH_VALUES
    if METHODS[settings.method].problem:
        side, budget = wide_side(overview.volume.shape), _ITERATED_VALUES
    reach = blocks.stage_reach(settings, raw)
    values, grid, middles = cut_patches(overview, side, budget, preprocessed, reach)
    assert normalisation.limits is not None
    low, high = normalisation.limits.T
    clipped = None if raw.colour else ((middles <= low) | (middles >= high)).any(axis=1)
    return PreprocessedImage(values, grid, raw.colour, normalisation, clipped), settings


def _measured(
    overview: Overview, settings: Settings, given: Normalisation | None
) -> PreprocessedImage:
    """The normalised stand-in. Patches show the noise, and which far values form a structure."""
    no_stages = settings.model_copy(update=dict.fromkeys(STEPS, "none") | {"device": "cpu"})
    if overview.whole:
        return preprocess(overview.coarse, no_stages, AuxiliaryInputs(overview.inside), given)

    def channels(image: Image, mask: Mask) -> NDArray[np.float32]:
        return np.moveaxis(image.array.reshape(*mask.shape, -1), -1, 0)

    values, grid, _ = cut_patches(overview, _NOISE_SIDE, _PATCH_VALUES, channels)
    mask = grid.mask if overview.coarse.ndim == 3 else grid.mask[0]
    image = overview.image(np.moveaxis(values, 0, -1).reshape(*mask.shape, -1))
    image = replace(image, colour=overview.coarse.colour)
    raw = preprocess(image, no_stages, AuxiliaryInputs(mask), given)
    assert raw.normalisation.limits is not None
    # The noise is measured again, at the voxels that a run in memory would take.
    np.clip(values.T, *raw.normalisation.limits.T, out=values.T)
    noise, length = measure_noise(values, grid)
    measured = replace(raw.normalisation, noise=noise, correlation_length=length)
    return replace(raw, normalisation=measured)
