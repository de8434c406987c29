"""`segment_blockwise`: from a large volume to its result folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np

from segfcm import io, view
from segfcm.api.auxiliary import split_arrays
from segfcm.api.job import Job, identity_of
from segfcm.api.models import with_model
from segfcm.api.record import write_record
from segfcm.api.result import Result
from segfcm.api.segment import naming
from segfcm.blockwise import blocks
from segfcm.blockwise.apply import LABELS, MEMBERSHIPS, apply_in_blocks
from segfcm.blockwise.overview import Overview
from segfcm.blockwise.sampling import fill_and_sample, raw_stand_in
from segfcm.blockwise.store import PreprocessedStore
from segfcm.config import Request, Settings, request
from segfcm.config.idle import idle_settings
from segfcm.config.keywords import Keywords
from segfcm.config.settings import MASK_WORDS
from segfcm.image import Source
from segfcm.io.folder import check_replaceable, staged
from segfcm.io.zarr import finishing_writes, open_volume
from segfcm.methods import METHODS
from segfcm.model import Model
from segfcm.parallel import limit_threads
from segfcm.partition import Cluster, Record, cluster_table
from segfcm.pipeline.adapt import fit_or_adapt
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.representations.voxels import voxel_representation
from segfcm.pipeline.run import described
from segfcm.pipeline.stages import gaussian_width
from segfcm.progress import stage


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


@dataclass(frozen=True, eq=False, kw_only=True)
class _OverviewResult(Result):
    """The result on a volume's overview, with the clusters' sizes in the `whole` volume."""

    whole: tuple[Cluster, ...]

    @property
    def clusters(self) -> tuple[Cluster, ...]:
        return self.whole


def segment_blockwise(
    image: Any,
    /,
    output: str | os.PathLike[str],
    *,
    channel_axis: Any = io.UNSET,
    **settings: Unpack[Keywords],
) -> BlockwiseResult:
    """Segment a volume of any size into OME-Zarr, block by block.

    Parameters
    ----------
    image : path or array_like
        A Zarr or OME-Zarr store, or a Zarr, dask or memory-mapped array of shape ([z,] y, x).
    output : str or Path
        The folder for the result.
    channel_axis : int or None, optional
        The axis of an array's channels.
    **settings
        As for `segfcm.segment`. `mask` may be a store or an array like `image`. A stage that
        needs the whole image is refused.

    Returns
    -------
    BlockwiseResult
        Its `labels` and `memberships` are Zarr arrays on disk.
    """
    plain, arrays = split_arrays(settings)
    found = run_blockwise(image, Path(output), request(plain), arrays, channel_axis)
    labels, memberships = (open_volume(Path(output, name)).array for name in (LABELS, MEMBERSHIPS))
    return BlockwiseResult(
        labels, memberships, found.clusters, found.model, found.settings, found.warnings
    )


def run_blockwise(
    given: Any,
    folder: Path,
    asked: Request,
    arrays: Mapping[str, Any] = {},
    channel_axis: Any = io.UNSET,
) -> Result:
    """Write the result folder. Return the result on the overview."""
    asked, given_model = with_model(asked, arrays)
    settings = asked.settings()
    blocks.check_local(settings)
    choice = {name: getattr(settings, name) for name in ("series", "volume", "spacing")}
    volume, mask = open_volume(given, channel_axis=channel_axis, **choice), None
    if settings.mask not in MASK_WORDS:
        mask = open_volume(arrays.get(settings.mask, settings.mask), channel_axis=None)
    with limit_threads(settings.threads):
        overview = Overview(volume, mask, settings)
        image = overview.coarse
        idle = idle_settings(settings, colour=image.colour, channels=image.channels)
        notes = (*overview.notes, *asked.check_effects(settings, idle))
        source = {"format": "zarr", "identity": None, "sha256": overview.sha256}
        if volume.path:
            place = Source(volume.path, (), "zarr", str(settings.series), settings.volume)
            source["identity"] = io.identity(place)
        check_replaceable(folder, identity_of(source), settings.overwrite)
        with staged(folder, identity_of(source), settings.overwrite) as scratch:
            with naming(volume.path), TemporaryDirectory(dir=scratch) as work, finishing_writes():
                store, fixed, model, record = _fit(overview, settings, given_model, Path(work))
                totals = apply_in_blocks(overview, store, fixed, model, scratch)
            stage("Writing")
            labels, auxiliary = totals.coarse_labels, AuxiliaryInputs()
            crisp = np.broadcast_to(np.float32(1), (len(model.centers), *labels.shape))
            found = described(image, (), labels, crisp, model, record, notes)
            names = (mask and mask.path, settings.model not in arrays and settings.model)
            job = Job(image, settings, auxiliary, tuple(Path(name) for name in names if name))
            whole = cluster_table(found, volume.geometry, totals.counts)
            result = _OverviewResult(**vars(found), job=job, whole=whole)
            view.write_overlay(scratch / "overlay.png", result)
            write_record(
                *(scratch, folder, job, found, result.clusters),
                input=source,
                shape=volume.shape,
                spacing=replace(image, geometry=volume.geometry).spacing,
                mean_uncertainty=totals.mean_uncertainty,
            )
    return result


def _fit(
    overview: Overview, settings: Settings, given: Model | None, work: Path
) -> tuple[PreprocessedStore, Settings, Model, Record]:
    """Preprocess into `work` and fit. The settings that come back leave nothing to a block."""
    raw, points = raw_stand_in(overview, settings, given.normalisation if given else None)
    fixed = {}
    if settings.denoise == "gaussian":
        fixed["denoise_width"] = gaussian_width(raw, settings)
    store = PreprocessedStore(overview, settings.model_copy(update=fixed), raw, work)
    image = fill_and_sample(overview, settings, store, raw, points)
    projection = given.projection if given else None
    voxels = voxel_representation(image, settings, AuxiliaryInputs(), projection)
    model, record = fit_or_adapt(voxels, given)
    fixed["mrf_strength"] = voxels.mrf_strength(model.centers)
    if METHODS[settings.method].follows_noise:
        fixed["spatial_strength"] = voxels.spatial_strength(model.plain_centers)
    return store, settings.model_copy(update=fixed), model, record
