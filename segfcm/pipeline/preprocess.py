"""The first half of the pipeline: mask, normalise, then run the chosen stages."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from segfcm.config import Settings
from segfcm.config.features import POINTWISE_FEATURES
from segfcm.config.settings import MASK_WORDS
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.grid import Grid
from segfcm.image import Image
from segfcm.kernels import on_device
from segfcm.model import Normalisation
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.subsampling import subsample
from segfcm.pipeline.auxiliary import AuxiliaryInputs, all_channels
from segfcm.pipeline.channels import place_channels
from segfcm.pipeline.masking import choose_mask
from segfcm.pipeline.normalisation import (
    check_alike,
    normalisation_of,
    normalised,
    normalised_limits,
)
from segfcm.pipeline.preprocessed import PreprocessedImage, as_volume
from segfcm.pipeline.stages import STEPS, chosen_stages
from segfcm.preprocess.noise import measure_noise
from segfcm.progress import stage


def preprocess(
    image: Image,
    settings: Settings,
    auxiliary: AuxiliaryInputs,
    given: Normalisation | None = None,
    watch: Callable[[str, PreprocessedImage], None] = lambda name, image: None,
) -> PreprocessedImage:
    """Run all that comes before the features. `watch` sees the image after each stage.

    `given` is the normalisation of a model. If it holds limits and noise, nothing is measured.
    """
    prepared = normalise(image, settings, auxiliary, given)
    watch("input", prepared)
    for name, chosen in chosen_stages(settings).items():
        stage(STEPS[name].doing)
        prepared = chosen.run(prepared, settings)
        watch(STEPS[name].done, prepared)
    return prepared


def normalise(
    image: Image,
    settings: Settings,
    auxiliary: AuxiliaryInputs,
    given: Normalisation | None = None,
    grid: Grid | None = None,
) -> PreprocessedImage:
    """Mask, crop and normalise. With a `grid` of the image's size, take that and do not crop."""
    stage("Masking")
    if given is not None:
        check_alike(given, image.acquisition.modality, image.channels + len(auxiliary.channels))
    mask, warnings = choose_mask(image, all_channels(image), auxiliary.mask, settings)
    further, mask, notes = place_channels(image, auxiliary.channels, mask, settings)
    box = (slice(None),) * 3 if grid else bounding_box(as_volume(mask))
    steps = (1.0, *image.geometry.steps(image.ndim))[-3:]
    grid = grid or Grid(np.ascontiguousarray(as_volume(mask)[box]), steps)
    volumes = [as_volume(channel)[box] for channel in all_channels(image, further)]
    colour = image.colour and not auxiliary.channels
    normalisation = normalisation_of(image, volumes, grid, colour, settings, given)
    values = on_device(settings.device).upload(normalised(volumes, grid, normalisation))
    if normalisation.noise is None:
        noise, length = measure_noise(values, grid)
        noise = noise * normalisation.scale
        normalisation = replace(normalisation, noise=noise, correlation_length=length)
    prepared = PreprocessedImage(
        values,
        grid,
        colour,
        normalisation,
        box=box,
        shape=image.shape,
        further=further,
        warnings=(*warnings, *notes),
    )
    if auxiliary.placement and auxiliary.deep_warp:
        from segfcm.anatomy.on_grid import AtlasOnGrid

        # A CT's mask ends at the bone, which the atlas cannot improve on.
        exact = settings.mask not in MASK_WORDS or auxiliary.placement.ct
        atlas = AtlasOnGrid(auxiliary.placement, auxiliary.deep_warp, grid, box, trust_mask=exact)
        prepared = replace(prepared, atlas=atlas)
    if given is None:
        _require_distinct_values(prepared, settings)
    if colour or given is normalisation:  # A block of a large volume is never sampled.
        return prepared
    low, high = normalised_limits(normalisation)[..., None]
    sampled = prepared.at(grid.sample)
    return replace(prepared, clipped=((sampled <= low) | (sampled >= high)).any(axis=0))


def _require_distinct_values(image: PreprocessedImage, settings: Settings) -> None:
    """Filters invent values between those of the input, and clusters of those mean nothing."""
    asked = 2 if settings.clusters == "auto" else settings.clusters
    needed = asked if POINTWISE_FEATURES.issuperset(settings.features) else 2
    for index in (subsample(image.grid.sample, 2000), None):
        values = image.at(np.flatnonzero(image.grid.mask) if index is None else index)
        distinct = 0
        while distinct < needed and values.size:
            values = values[:, (values != values[:, :1]).any(axis=0)]
            distinct += 1
        if distinct == needed:
            return
    raise TooFewValuesError(distinct, needed)
