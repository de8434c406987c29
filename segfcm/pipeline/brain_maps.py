"""The `structures` and `fractions` maps."""

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.fractions import mixing_fractions
from segfcm.anatomy.names import TISSUES
from segfcm.anatomy.nuclei import add_nuclei
from segfcm.anatomy.structures import label_structures, structure_table
from segfcm.anatomy.tissues import LEAN
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.kernels import to_host
from segfcm.partition import Partition, Table
from segfcm.pipeline.brain_atlas import nuclei_of
from segfcm.pipeline.preprocessed import PreprocessedImage, as_volume


def _tissues_of(prepared: PreprocessedImage, partition: Partition) -> list[int] | None:
    """Each cluster's place in `TISSUES`, if they are those three and the atlas is placed."""
    if prepared.atlas is None or sorted(partition.tissues or ()) != sorted(TISSUES):
        return None
    return [TISSUES.index(name) for name in partition.tissues or ()]


def structures_of(
    image: Image, prepared: PreprocessedImage, partition: Partition
) -> tuple[NDArray[np.uint8], dict[str, Table], tuple[str, ...]]:
    """The map in FreeSurfer's numbers, the table of volumes, and warnings."""
    atlas, tissues = prepared.atlas, _tissues_of(prepared, partition)
    if atlas is None or tissues is None:
        raise InputError(
            "--maps structures needs a head volume that the atlas fits, in three clusters that "
            "are its tissues; slices and stacks thinner than 70 mm have no structures"
        )
    nuclei = nuclei_of(prepared, partition.model, np.argsort(tissues).tolist())
    labels = np.array([0, *np.add(tissues, 1)], np.uint8)[prepared.crop(partition.labels)]
    found = label_structures(labels, atlas.warp, atlas.deep_warp, nuclei)
    table = structure_table(found, image.geometry.voxel_size(3) / 1000 if image.spacing else None)
    note = "the image states no orientation, so the structures' left and right may be swapped"
    return (
        prepared.uncrop(found[None])[0],
        {"volumes": table},
        (note,) * (not image.geometry.oriented),
    )


def fractions_of(prepared: PreprocessedImage, partition: Partition) -> NDArray[np.float32]:
    """The share of each voxel that each cluster fills, by the first channel."""
    fractions = mixing_fractions(to_host(prepared.values)[0], partition.model.levels[:, 0])
    if prepared.atlas and (tissues := _tissues_of(prepared, partition)):
        # What intensity gives to a tissue that cannot be there goes by the memberships.
        possible = prepared.atlas.priors(tissues)
        fractions *= np.minimum(possible / (1 - LEAN), 1, out=possible)
        del possible  # It is as large as the result.
        rest = (1 - fractions.sum(axis=0)).clip(0)
        for fraction, membership in zip(fractions, partition.memberships, strict=True):
            fraction += rest * as_volume(membership)[prepared.box]
        clusters = np.argsort(tissues).tolist()
        nuclei = nuclei_of(prepared, partition.model, clusters)
        add_nuclei(fractions[clusters[1]], fractions[clusters[2]], nuclei)
    fractions *= prepared.grid.mask
    return prepared.uncrop(fractions)
