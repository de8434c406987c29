"""A volume larger than memory: fit on a sample, then apply the model block by block."""

import os
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from segfcm import io, pipeline, view
from segfcm.api import Job, Result
from segfcm.api.guidance import split_arrays
from segfcm.api.models import with_model_settings
from segfcm.api.saving import identity_of, write_record
from segfcm.batch import blocks, volume_fit
from segfcm.batch.countdown import counted, quiet
from segfcm.batch.survey import Survey
from segfcm.config import Request, Settings, request
from segfcm.config.settings import MASK_WORDS
from segfcm.errors import InputError
from segfcm.image import Source
from segfcm.io.folder import check_replaceable, staged
from segfcm.io.zarr import Volume, create_map, open_volume
from segfcm.palette import palette
from segfcm.parallel import limit_threads
from segfcm.partition import Cluster, Model
from segfcm.pipeline import Guidance
from segfcm.progress import stage

_LABELS, _MEMBERSHIPS = "labels.zarr", "memberships.zarr"
_CHUNK = {2: 1024, 3: 128}
_COARSEST_LEVEL = 512


@dataclass(frozen=True, eq=False)
class BlockwiseResult:
    """A segmentation on disk. Its arrays are Zarr arrays: index them to read a part."""

    labels: Any
    memberships: Any
    """Shape (clusters, *labels.shape)."""
    clusters: tuple[Cluster, ...]
    model: Model = field(repr=False)
    settings: Settings = field(repr=False)
    warnings: tuple[str, ...]


def segment_blockwise(
    volume: Any, output: str | os.PathLike[str], *, channel_axis: Any = io.UNSET, **settings: Any
) -> BlockwiseResult:
    """Segment a volume of any size into the folder `output`, as OME-Zarr.

    `volume` is the path of a Zarr or OME-Zarr store, or a Zarr, dask or memory-mapped array of
    shape ([z,] y, x) with channels along `channel_axis`. `mask` may be one as well. The other
    keywords are those of `segfcm.segment`; a stage that needs the whole image is refused.
    """
    plain, arrays = split_arrays(settings)
    return run_blockwise(volume, Path(output), request(plain), arrays, channel_axis)


def run_blockwise(
    given: Any,
    folder: Path,
    asked: Request,
    arrays: dict[str, Any] | None = None,
    channel_axis: Any = io.UNSET,
) -> BlockwiseResult:
    """`segment_blockwise`, for settings that are already checked."""
    settings = with_model_settings(asked).settings()
    blocks.check_local(settings)
    choice = {name: getattr(settings, name) for name in ("series", "volume", "spacing")}
    volume, mask = open_volume(given, channel_axis=channel_axis, **choice), None
    if settings.mask not in MASK_WORDS:
        mask = open_volume((arrays or {}).get(settings.mask, settings.mask), channel_axis=None)
    with limit_threads(settings.threads):
        survey = Survey(volume, mask, settings)
        source = {"format": "zarr", "identity": None, "sha256": survey.sha256}
        if volume.path:
            place = Source(volume.path, (), "zarr", str(settings.series), settings.volume)
            source["identity"] = io.identity(place)
        check_replaceable(folder, identity_of(source), settings.overwrite)
        try:
            fitted, fixed = volume_fit.fit(survey, settings)
        except InputError as error:
            raise type(error)(f"{volume.path or 'the array'}: {error}") from error
        with staged(folder, identity_of(source), settings.overwrite) as scratch:
            labels, counts, doubt = _apply(survey, fixed, fitted.model, scratch)
            read = tuple(Path(name) for name in (mask and mask.path, settings.model) if name)
            job = Job(survey.overview, settings, Guidance(), read)
            result = Result(**vars(fitted) | {"labels": labels}, job=job)
            # The coarse copy is drawn, under the sizes of the whole volume.
            vars(result)["clusters"] = fitted.describe(volume.geometry, counts)
            stage("Writing")
            view.write_overlay(scratch / "overlay.png", result)
            whole = {"shape": volume.shape, "mean_uncertainty": doubt}
            whole["spacing"] = replace(survey.overview, geometry=volume.geometry).spacing
            write_record(scratch, folder, source, result, whole)
    labels, memberships = (open_volume(folder / name).array for name in (_LABELS, _MEMBERSHIPS))
    return BlockwiseResult(
        labels, memberships, result.clusters, fitted.model, settings, fitted.warnings
    )


def _apply(
    survey: Survey, settings: Settings, model: Model, folder: Path
) -> tuple[Any, list[int], float]:
    """Write the maps. Returns the coarse copy's labels, the counts and the mean uncertainty."""
    volume, clusters = survey.volume, len(model.centers)
    shape = volume.shape
    reach = blocks.halo(settings, model.calibration.grain, volume.geometry, len(shape))
    maps_at_once = 3 * (volume.channels + model.centers.shape[1]) + 4 * clusters
    block = blocks.block_shape(shape, volume.chunks, 4 * maps_at_once, reach)
    chunks = [min(size, _CHUNK[len(shape)]) for size in block]
    pyramid = _label_pyramid(folder / _LABELS, volume, chunks, clusters)
    (memberships,) = create_map(folder / _MEMBERSHIPS, volume, "f4", chunks, channels=clusters)
    doubts = []
    if "uncertainty" in settings.maps:
        doubts = create_map(folder / "uncertainty.zarr", volume, "f4", chunks)
    coarse, counts, doubt = np.zeros(survey.overview.shape, np.uint8), np.zeros(clusters), 0.0
    parts = blocks.boxes(shape, block)
    for box in counted(parts, len(parts), "blocks"):
        image, mask = survey.read(outer := blocks.widened(box, reach, shape))
        if not mask[core := blocks.within(box, outer)].any():
            continue
        with quiet():
            part = pipeline.partition(image, settings, Guidance(mask), model)
        part = replace(part, labels=part.labels[core], memberships=part.memberships[:, *core])
        pyramid[0][box], memberships[:, *box] = part.labels, part.memberships
        for array in doubts:
            array[box] = part.uncertainty()
        there, here = blocks.strided(box, survey.strides.tolist())
        coarse[there] = part.labels[here]
        counts += (own := [each.count for each in part.describe(image.geometry)])
        doubt += part.mean_uncertainty() * sum(own)
        del part
    for finer, coarser in pairwise(pyramid):
        for box in blocks.boxes(coarser.shape, block):
            coarser[box] = finer[tuple(slice(2 * at.start, 2 * at.stop, 2) for at in box)]
    return coarse, counts.astype(int).tolist(), float(doubt / counts.sum())


def _label_pyramid(path: Path, like: Volume, chunks: list[int], clusters: int) -> list[Any]:
    colours = [
        {"label-value": label, "rgba": [*palette()[label].tolist(), 255]}
        for label in range(1, clusters + 1)
    ]
    levels = 1 + ((max(like.shape) - 1) // _COARSEST_LEVEL).bit_length()
    described = {"image-label": {"colors": colours}}
    return create_map(path, like, "u1", chunks, levels=levels, attributes=described)
