"""The maps that a run makes on request: one row of `OUTPUTS` each."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import SettingsError
from segfcm.image import Image
from segfcm.partition import Partition, Table
from segfcm.pipeline.auxiliary import AuxiliaryInputs, all_channels
from segfcm.pipeline.objects import cutout_of, objects_of
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.progress import stage


class Run(NamedTuple):
    """What a map can be computed from."""

    image: Image
    settings: Settings
    auxiliary: AuxiliaryInputs
    preprocessed: PreprocessedImage
    partition: Partition
    """With the maps of the earlier rows."""


@dataclass(frozen=True, eq=False)
class Product:
    """A map on the input's grid, and what comes with it."""

    array: NDArray[Any]
    tables: dict[str, Table] = field(default_factory=dict)
    measures: dict[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    revised: Partition | None = None
    """The partition, if the map changes its labels."""


class Output(NamedTuple):
    compute: Callable[[Run], Product]
    kind: Any
    """How `io.write_map` stores it."""
    pointwise: bool = False
    """It depends on a voxel's own memberships alone, so it can be made in blocks."""
    reads_priors: bool = False
    """It needs the atlas's priors, which a run otherwise frees before its peak of memory."""


def _bias_field(run: Run) -> Product:
    image = run.preprocessed
    assert image.field is not None
    return Product(image.like_input(image.field * image.grid.mask))


def _corrected(run: Run) -> Product:
    image = run.preprocessed
    raw = np.stack(
        [image.crop(each) for each in all_channels(run.image, image.further)], dtype="f4"
    )
    zero = image.normalisation.offset.astype(np.float32)[:, None, None, None]
    corrected = raw if image.field is None else (raw - zero) / image.field + zero
    return Product(image.like_input(np.where(image.grid.mask, corrected, 0)))


def _lesions(run: Run) -> Product:
    from segfcm.pipeline.lesions import find_lesions, lesion_measures

    stage("Finding lesions")
    membership, table, revised = find_lesions(run.image, run.preprocessed, run.partition)
    return Product(membership, {"lesions": table}, lesion_measures(table), revised=revised)


def _structures(run: Run) -> Product:
    from segfcm.pipeline.brain_maps import structures_of

    structures, tables, warnings = structures_of(run.image, run.preprocessed, run.partition)
    return Product(structures, tables, warnings=warnings)


def _fractions(run: Run) -> Product:
    from segfcm.pipeline.brain_maps import fractions_of

    return Product(fractions_of(run.preprocessed, run.partition))


def _regions(run: Run) -> Product:
    from segfcm.refine.regions import region_map

    return Product(region_map(run.partition.labels, run.settings))


OUTPUTS = {
    "lesions": Output(_lesions, "scalar"),
    "structures": Output(_structures, "labels", reads_priors=True),
    "fractions": Output(_fractions, "memberships", reads_priors=True),
    "bias_field": Output(_bias_field, "scalar"),
    "corrected": Output(_corrected, "scalar"),
    "uncertainty": Output(lambda run: Product(run.partition.uncertainty()), "scalar", True),
    "regions": Output(_regions, "regions"),
    "objects": Output(
        lambda run: Product(*objects_of(run.partition, run.image, run.settings)), "regions"
    ),
    "cutout": Output(lambda run: Product(cutout_of(run.partition, run.settings)), "labels"),
}
"""By the map's name. It is asked for in `maps`, or by a setting of that name."""


def wanted_outputs(settings: Settings) -> dict[str, Output]:
    """The rows that the settings ask for."""
    if "bias-field" in settings.maps and settings.illumination == "none":
        raise SettingsError("there is no bias field to write; add --illumination bias-field")
    if settings.tissues != "brain" and (maps := {"structures", "fractions"} & {*settings.maps}):
        raise SettingsError(
            f"--maps {min(maps)} is for a brain; add --preset brain-mr or --preset brain-ct"
        )
    if settings.lesions and settings.tissues != "brain":
        raise SettingsError("--lesions is for a brain; add --preset brain-mr or --preset brain-ct")
    return {
        name: output
        for name, output in OUTPUTS.items()
        if name.replace("_", "-") in settings.maps or getattr(settings, name, None)
    }


def with_outputs(run: Run) -> Partition:
    """The run's partition with each map that the settings ask for."""
    partition = run.partition
    for name, output in wanted_outputs(run.settings).items():
        product = output.compute(run._replace(partition=partition))
        partition = product.revised or partition
        partition = replace(
            partition,
            maps=partition.maps | {name: product.array},
            tables=partition.tables | product.tables,
            measures=partition.measures | product.measures,
            warnings=partition.warnings + product.warnings,
        )
    return partition
