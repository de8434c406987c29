"""The whole pipeline for one image in memory: preprocess, sample, fit, predict."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.image import Image
from segfcm.kernels import Array, to_host
from segfcm.model import Model
from segfcm.partition import Partition, Record
from segfcm.pipeline import strokes
from segfcm.pipeline.adapt import fit_or_adapt
from segfcm.pipeline.auxiliary import AuxiliaryInputs, Channel, all_channels
from segfcm.pipeline.brain_atlas import with_atlas
from segfcm.pipeline.classes import with_classes
from segfcm.pipeline.outputs import Run, wanted_outputs, with_outputs
from segfcm.pipeline.predict import on_input_grid, predict
from segfcm.pipeline.preprocess import preprocess
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations import represent
from segfcm.pipeline.representations.base import Representation
from segfcm.pipeline.tissues import TISSUES

_MEASURED_VOXELS, _FEW_VOXELS = 100_000, 500


def partition(
    image: Image, settings: Settings, auxiliary: AuxiliaryInputs, given: Model | None = None
) -> Partition:
    """Segment `image`. With a `given` model, apply that instead of fitting."""
    outputs = wanted_outputs(settings)  # It refuses what cannot be made, before the work.
    road = _cut_out if strokes.marks_one_object(settings, auxiliary.seeds) else _fit_and_predict
    prepared, model, record, memberships = road(image, settings, auxiliary, given)
    memberships = TISSUES[settings.tissues].refine(prepared, model, memberships)
    if prepared.atlas and not any(output.reads_priors for output in outputs.values()):
        prepared.atlas.forget()
    labels, memberships = on_input_grid(memberships, prepared)
    names = prepared.classes.names if prepared.classes else None
    found = described(
        image, prepared.further, labels, memberships, model, record, prepared.warnings, names
    )
    found = TISSUES[settings.tissues].review(image, settings, prepared, found)
    found = strokes.with_strokes(found, prepared, auxiliary)
    found = with_outputs(Run(image, settings, auxiliary, prepared, found))
    # Corrections and lesions change labels after the centres were measured.
    return found if found.labels is labels else _with_measured_centers(found, image)


def _fit_and_predict(
    image: Image, settings: Settings, auxiliary: AuxiliaryInputs, given: Model | None
) -> tuple[PreprocessedImage, Model, Record, Array]:
    prepared, representation = source_of(image, settings, auxiliary, given)
    model, record = fit_or_adapt(representation, given)
    return prepared, model, record, predict(representation, model)


def _cut_out(
    image: Image, asked: Settings, auxiliary: AuxiliaryInputs, given: Model | None
) -> tuple[PreprocessedImage, Model, Record, Array]:
    settings = strokes.for_cutting(asked)
    if strokes.needs_no_fit(asked):
        prepared = preprocess(image, settings, auxiliary)
        memberships = strokes.cut_object(prepared, auxiliary)
        model = strokes.model_of_cut(prepared, settings, memberships)
        return prepared, model, Record(stop="seeds"), memberships
    prepared, model, record, fitted = _fit_and_predict(image, settings, auxiliary, given)
    return prepared, model, record, strokes.cut_object(prepared, auxiliary, fitted)


def source_of(
    image: Image, settings: Settings, auxiliary: AuxiliaryInputs, given: Model | None = None
) -> tuple[PreprocessedImage, Representation]:
    """The image ready to be sampled and predicted; with a `given` model, in that one's space."""
    auxiliary = with_atlas(image, settings, auxiliary)
    prepared = preprocess(image, settings, auxiliary, given.normalisation if given else None)
    prepared = with_classes(image, prepared, settings)
    return prepared, represent(prepared, settings, auxiliary, given.projection if given else None)


def described(
    image: Image,
    further: tuple[Channel, ...],
    labels: NDArray[np.uint8],
    memberships: NDArray[np.float32],
    model: Model,
    record: Record,
    warnings: tuple[str, ...] = (),
    known_names: tuple[str, ...] | None = None,
) -> Partition:
    """The partition with these maps: its centres measured, and its tissues named."""
    settings, centers = model.settings, model.input_centers
    contrast, tissues = TISSUES[settings.tissues].names(image, settings, centers)
    if known_names:  # A tissue that is absent has no centre to report.
        tissues, centers = known_names, np.full_like(centers, np.nan)
    warnings = (*image.notes, *warnings, *record.warnings)
    found = labels, memberships, centers, model, record, contrast, tissues
    channels = tuple(channel.values for channel in further)
    partition = Partition(*found, warnings=warnings, further_channels=channels)
    return _with_measured_centers(partition, image)


def _with_measured_centers(partition: Partition, image: Image) -> Partition:
    """Replace the centre of each label that has voxels by their median, or their mean colour.

    A fitted centre is of the denoised, corrected and clipped image, which the user never sees.
    """
    if partition.model.settings.fix_centers:
        return partition
    labels, centers = partition.labels, partition.centers.copy()
    channels = [*all_channels(image), *partition.further_channels]
    middle: Any = np.mean if image.colour else np.median
    step = max(round((labels.size / _MEASURED_VOXELS) ** (1 / labels.ndim)), 1)
    spread = (slice(None, None, step),) * labels.ndim
    few_labels = labels[spread].ravel()
    few_values = [channel[spread].ravel() for channel in channels]
    for label, center in enumerate(centers, 1):
        index = np.flatnonzero(few_labels == label)
        values = [each[index] for each in few_values]
        if len(index) < _FEW_VOXELS and step > 1:
            members = labels == label
            values = [channel[members] for channel in channels]
        if len(values[0]):
            center[:] = [middle(each.astype(float)) for each in values]
    return replace(partition, centers=centers)


def stage_images(
    image: Image, settings: Settings, auxiliary: AuxiliaryInputs, model: Model
) -> dict[str, NDArray[np.float32]]:
    """The image after each preprocessing stage, in its own units and layout; 0 outside the mask."""
    seen = {}

    def watch(name: str, now: PreprocessedImage) -> None:
        values = now.normalisation.to_input(np.moveaxis(to_host(now.values), 0, -1))
        seen[name] = now.like_input(np.moveaxis(values.astype(np.float32), -1, 0) * now.grid.mask)

    preprocess(image, settings, with_atlas(image, settings, auxiliary), model.normalisation, watch)
    return seen
