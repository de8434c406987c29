"""The `lesions` map: blood on a CT, and white-matter lesions where a FLAIR is among the scans."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.hyperintensities import Priors, find_hyperintensities, is_flair
from segfcm.anatomy.lesions import number_lesions
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.types import Floats, Spacing
from segfcm.objects import measure_objects
from segfcm.partition import Partition, Table
from segfcm.pipeline.auxiliary import Channel, all_channels
from segfcm.pipeline.preprocessed import PreprocessedImage

_WHITE = "white matter"


def find_lesions(
    image: Image, prepared: PreprocessedImage, partition: Partition
) -> tuple[Floats, Table, Partition]:
    """The membership of the lesions, their table, and `partition` with their tissue put right."""
    if image.spacing is None:
        raise InputError("--lesions needs the voxel size; give it with --spacing")
    if partition.contrast == "CT":
        from segfcm.anatomy.blood import find_blood

        scan = all_channels(image)[0]
        membership = find_blood(scan, partition.labels > 0, image.spacing)
    else:
        scan, membership = _in_flair(image, prepared, partition, image.spacing)
        partition = _as_white_matter(partition, membership)
    table = measure_objects(number_lesions(membership), scan, membership, geometry=image.geometry)
    return membership, table, partition


def lesion_measures(table: Table) -> dict[str, float]:
    """The total size and the count."""
    name, column = ("volume_ml", "size_ml") if "size_ml" in table else ("area_mm2", "size_mm2")
    return {f"lesion_{name}": float(table[column].sum()), "lesion_count": len(table[column])}


def _in_flair(
    image: Image, prepared: PreprocessedImage, partition: Partition, spacing: Spacing
) -> tuple[NDArray[Any], Floats]:
    """The first scan that is a FLAIR, and the lesions in it."""
    brain = partition.labels > 0
    box = bounding_box(brain)
    atlas = None
    if prepared.placement:
        atlas = Priors(*prepared.placement.tissue_priors(brain)[1:, *box])
    own = [Channel(plane, image.acquisition.contrast) for plane in all_channels(image)]
    for channel in (*prepared.further, *own):
        values = channel.values[box]
        mask = brain[box] if channel.unseen is None else brain[box] & ~channel.unseen[box]
        priors = atlas or Priors.from_depth(values, mask, spacing)
        if channel.contrast == "FLAIR" or is_flair(values, mask, priors):
            white = None
            if partition.contrast == "T1" and partition.tissues and channel not in own:
                white = partition.labels[box] == partition.tissues.index(_WHITE) + 1
            membership = np.zeros(image.shape, np.float32)
            membership[box] = find_hyperintensities(values, mask, spacing, priors, white)
            return channel.values, membership
    raise InputError(
        "--lesions needs a FLAIR or a head CT, and no scan here is one; "
        "add the FLAIR with --channel FILE"
    )


def _as_white_matter(partition: Partition, lesions: Floats) -> Partition:
    """Lesions look like grey matter or fluid, but their volume belongs to the white matter."""
    if _WHITE not in (tissues := partition.tissues or ()):
        return partition
    labels, memberships = partition.labels.copy(), partition.memberships.copy()
    where = lesions > 0
    mixed = memberships[:, where] * (1 - lesions[where])
    mixed[tissues.index(_WHITE)] += lesions[where]
    memberships[:, where], labels[where] = mixed, mixed.argmax(axis=0) + 1
    return replace(partition, labels=labels, memberships=memberships)
