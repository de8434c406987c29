"""Predicting a large volume block by block, into OME-Zarr."""

from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise import blocks
from segfcm.blockwise.overview import Overview
from segfcm.blockwise.store import PreprocessedStore
from segfcm.config import Settings
from segfcm.io.zarr import Volume, create_map
from segfcm.model import Model
from segfcm.palette import palette
from segfcm.partition import Partition, Record
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.outputs import Run, wanted_outputs, with_outputs
from segfcm.pipeline.predict import on_input_grid, predict
from segfcm.pipeline.representations import represent
from segfcm.progress import counted, quiet

LABELS, MEMBERSHIPS = "labels.zarr", "memberships.zarr"

_CHUNK = {2: 1024, 3: 128}
_COARSEST_LEVEL = 512


class Totals(NamedTuple):
    """What is kept in memory of the blocks."""

    coarse_labels: NDArray[np.uint8]
    """On the overview's grid."""
    counts: list[int]
    mean_uncertainty: float


def apply_in_blocks(
    overview: Overview, store: PreprocessedStore, settings: Settings, model: Model, folder: Path
) -> Totals:
    """Write the maps into `folder`. The settings must give the strengths."""
    reach, auxiliary = blocks.cluster_reach(settings), AuxiliaryInputs()
    volume, clusters = overview.volume, len(model.centers)
    maps_at_once = volume.channels + 3 * model.centers.shape[1] + 4 * clusters
    block = blocks.block_shape(volume.shape, volume.chunks, 4 * maps_at_once, reach)
    chunks = [min(size, _CHUNK[len(volume.shape)]) for size in block]
    pyramid = _label_pyramid(folder / LABELS, volume, chunks, clusters)
    (soft,) = create_map(folder / MEMBERSHIPS, volume, "f4", chunks, channels=clusters)
    maps = {
        name: create_map(folder / f"{name}.zarr", volume, "f4", chunks)[0]
        for name in wanted_outputs(settings)
    }
    coarse = np.zeros(overview.coarse.shape, np.uint8)
    counts, uncertainty = np.zeros(clusters, int), 0.0
    parts = blocks.boxes(volume.shape, block)
    for box in counted(parts, len(parts), "blocks"):
        outer = blocks.widened(box, reach, volume.shape)
        prepared, core = store.image(outer), blocks.within(box, outer)
        if not prepared.grid.mask.reshape(prepared.shape)[core].any():
            continue
        with quiet():
            found = predict(represent(prepared, settings, auxiliary, model.projection), model)
        labels, found = on_input_grid(found, prepared)
        part = Partition(labels[core], found[:, *core], model.input_centers, model, Record())
        pyramid[0][box], soft[:, *box] = part.labels, part.memberships
        part = with_outputs(Run(overview.coarse, settings, auxiliary, prepared, part))
        for name, array in part.maps.items():
            maps[name][box] = array
        there, here = blocks.strided(box, overview.strides.tolist())
        coarse[there] = part.labels[here]
        own = [np.count_nonzero(part.labels == label) for label in range(1, clusters + 1)]
        counts += own
        uncertainty += part.mean_uncertainty() * sum(own)
        del prepared, found, part  # Or two blocks would be in memory at once.
    for finer, coarser in pairwise(pyramid):
        for box in blocks.boxes(coarser.shape, block):
            coarser[box] = finer[tuple(slice(2 * at.start, 2 * at.stop, 2) for at in box)]
    return Totals(coarse, counts.tolist(), float(uncertainty / counts.sum()))


def _label_pyramid(path: Path, like: Volume, chunks: list[int], clusters: int) -> list[Any]:
    colours = [
        {"label-value": label, "rgba": [*palette()[label].tolist(), 255]}
        for label in range(1, clusters + 1)
    ]
    levels = 1 + ((max(like.shape) - 1) // _COARSEST_LEVEL).bit_length()
    described = {"image-label": {"colors": colours}}
    return create_map(path, like, "u1", chunks, levels=levels, attributes=described)
