"""The `lesions` map: blood on a CT, and white-matter lesions where a FLAIR is among the scans."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy import atlas
from segfcm.anatomy.hounsfield import GAS
from segfcm.anatomy.hyperintensities import Priors, find_hyperintensities, is_flair
from segfcm.anatomy.lesions import number_lesions
from segfcm.anatomy.names import WHITE
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.kernels import to_host
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.objects import measure_objects
from segfcm.partition import Partition, Table
from segfcm.pipeline.auxiliary import Channel, all_channels, stated_contrast
from segfcm.pipeline.preprocessed import PreprocessedImage


def find_lesions(
    image: Image, prepared: PreprocessedImage, partition: Partition
) -> tuple[Floats, Table, Partition]:
    """The membership of the lesions, their table, and `partition` with their tissue put right."""
    if image.spacing is None:
        raise InputError("--lesions needs the voxel size; give it with --spacing")
    if partition.contrast == "CT":
        from segfcm.anatomy.blood import find_blood

        scan, brain = image.first_channel, partition.labels > 0
        spacing = _of_long_axes(image.spacing, image.shape)
        membership = find_blood(scan.squeeze(), brain.squeeze(), spacing).reshape(image.shape)
    else:
        scan, membership = _in_flair(image, prepared, partition)
        if WHITE in (tissues := partition.tissues or ()):
            membership, partition = _as_white_matter(membership, partition, tissues.index(WHITE))
        if prepared.atlas is None:
            note = "with no atlas, faint lesions are missed and bright cortex can pass for one"
            partition = replace(partition, warnings=(*partition.warnings, note))
    table = measure_objects(number_lesions(membership), scan, membership, geometry=image.geometry)
    return membership, table, partition


def lesion_measures(table: Table) -> dict[str, float]:
    """The total size and the count."""
    name, column = ("volume_ml", "size_ml") if "size_ml" in table else ("area_mm2", "size_mm2")
    return {f"lesion_{name}": float(table[column].sum()), "lesion_count": len(table[column])}


def _of_long_axes(spacing: Spacing, shape: tuple[int, ...]) -> Spacing:
    """The spacing of a squeezed array, so that a slice is 2-D however it was stored."""
    steps = [step for step, size in zip(spacing, shape, strict=True) if size > 1]
    if len(steps) < 2:
        raise InputError("--lesions needs a slice or a volume of brain, but the mask is one row")
    return steps


def _in_flair(
    image: Image, prepared: PreprocessedImage, partition: Partition
) -> tuple[NDArray[Any], Floats]:
    """The first scan that is a FLAIR, and the lesions in it."""
    grid = prepared.grid
    brain, spacing = grid.mask.squeeze(), _of_long_axes(grid.steps, grid.mask.shape)
    priors, white = _atlas_priors(prepared), None
    if partition.contrast == "T1" and WHITE in (tissues := partition.tissues or ()):
        white = prepared.crop(partition.labels).squeeze() == tissues.index(WHITE) + 1

    contrast = stated_contrast(image, partition.model.settings) or partition.contrast
    own = [Channel(plane) for plane in all_channels(image)]
    scans = [replace(own[0], contrast=contrast), *own[1:], *prepared.further]
    for scan, corrected in zip(scans, to_host(prepared.values), strict=True):
        mask = brain if scan.unseen is None else brain & ~prepared.crop(scan.unseen).squeeze()
        guide = white if white is not None else priors.white if priors else None
        values = prepared.crop(scan.values).squeeze()
        # Without the atlas, the field takes some of a FLAIR's weak contrast with it.
        if _passes_for_flair(scan, corrected.squeeze() if priors else values, mask, spacing, guide):
            found = find_hyperintensities(values, mask, spacing, priors, white)
            return scan.values, prepared.uncrop(found.reshape(1, *grid.mask.shape))[0]
    raise InputError(
        "--lesions needs a FLAIR or a head CT, and no scan here looks like one; add the FLAIR "
        "with --channel FILE, or give it as the input with --contrast flair"
    )


def _passes_for_flair(
    scan: Channel, values: NDArray[Any], mask: Mask, spacing: Spacing, white: NDArray[Any] | None
) -> bool:
    if scan.contrast in ("FLAIR", "T1"):  # Headers often call a FLAIR a T2, but never a T1.
        return scan.contrast == "FLAIR"
    if (subsample(scan.values.reshape(-1), 10_000) < GAS).any():  # A CT is ordered like a FLAIR.
        return False
    if white is None:
        white = Priors.from_depth(values, mask, spacing).white
    return is_flair(values, mask, white)


def _atlas_priors(prepared: PreprocessedImage) -> Priors | None:
    if prepared.atlas is None:
        return None
    mask = prepared.grid.mask
    priors = Priors(*np.zeros((2, *mask.shape), np.float32))

    def fill(planes: slice, chances: Floats) -> None:
        priors.cortex[planes][mask[planes]] = chances[:, atlas.GREY]
        priors.white[planes][mask[planes]] = chances[:, atlas.WHITE]

    prepared.atlas.warp.map_priors(atlas.atlas_volume("head"), mask, fill)
    return priors


def _as_white_matter(lesions: Floats, partition: Partition, white: int) -> tuple[Floats, Partition]:
    """Lesions look like grey matter or fluid, but their volume belongs to the cluster `white`.

    What the user drew as another tissue stays that tissue, and is no lesion.
    """
    for drawn in (partition.seeds, partition.corrections):
        if drawn is not None:
            lesions = lesions * ((drawn == 0) | (drawn == white + 1))
    labels, memberships = partition.labels.copy(), partition.memberships.copy()
    index, flat = np.flatnonzero(lesions), memberships.reshape(len(memberships), -1)
    share = lesions.reshape(-1)[index]
    flat[:, index] *= 1 - share
    flat[white, index] += share
    labels.reshape(-1)[index] = flat[:, index].argmax(axis=0) + 1
    return lesions, replace(partition, labels=labels, memberships=memberships)
