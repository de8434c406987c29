"""A head volume's result held against the atlas: the tissues' names, its volume, and doubts."""

from dataclasses import replace

import numpy as np

from segfcm.anatomy import plausibility
from segfcm.anatomy.names import TISSUES
from segfcm.anatomy.placement import NoBrainError, Placement
from segfcm.anatomy.tissues import contrast_of, match_clusters
from segfcm.config import Settings
from segfcm.image import Image
from segfcm.ndimage.boxes import flat_indices
from segfcm.partition import Partition
from segfcm.pipeline.auxiliary import stated_contrast
from segfcm.pipeline.brain_atlas import MOST_OUTSIDE
from segfcm.pipeline.preprocessed import PreprocessedImage


def review(
    image: Image, settings: Settings, prepared: PreprocessedImage, partition: Partition
) -> Partition:
    """Name the clusters and add warnings. Refuse what is no brain, if the mask is the atlas's."""
    assert prepared.atlas is not None
    placement, sample = prepared.atlas.placement, prepared.atlas.sample
    doubts = plausibility.placement_doubts(placement, image.geometry.oriented)
    index = flat_indices(prepared.grid.places(sample.index), prepared.box, prepared.shape)
    memberships = partition.memberships.reshape(len(partition.memberships), -1).take(index, axis=1)
    shares = {}
    if sample.outside > MOST_OUTSIDE:
        partition = replace(partition, tissues=None)
        doubts += ["much of the mask is no brain, so the clusters have no names; try --mask brain"]
    elif len(memberships) == 3 and (tissues := match_clusters(memberships, sample.chances)):
        names = tuple(TISSUES[tissue] for tissue in tissues)
        contrast, notes = _contrast(image, settings, placement, names, partition)
        partition, doubts = replace(partition, tissues=names, contrast=contrast), doubts + notes
        sizes = np.bincount(partition.labels.take(index), minlength=4)[1:]
        shares = dict(zip(names, (sizes / sizes.sum()).tolist(), strict=True))
        if contrast in ("T1", "T2"):
            doubts += plausibility.quality_doubts(prepared.at(sample.index)[0], sample)
    elif len(memberships) == 3:
        partition = replace(partition, tissues=None)
        doubts += ["the clusters are not the three tissues, so they have no names"]

    measures = {}
    if settings.mask == "brain":
        ml = prepared.grid.count * image.geometry.voxel_size(3) / 1000 if image.spacing else None
        if cause := plausibility.impossibility(placement, shares, ml):
            raise NoBrainError(f", as {cause}")
        doubts += plausibility.tissue_doubts(shares)
        if ml and not placement.stripped:  # Stripping takes away the fluid around the brain.
            measures["intracranial_volume_ml"] = ml
    warnings = (*partition.warnings, *doubts)
    return replace(partition, measures=partition.measures | measures, warnings=warnings)


def _contrast(
    image: Image,
    settings: Settings,
    placement: Placement,
    names: tuple[str, ...],
    partition: Partition,
) -> tuple[str | None, list[str]]:
    """The contrast that the scan shows, and a note if the user gave another."""
    stated = stated_contrast(image, settings)
    if placement.ct:
        return "CT", []
    if plausibility.is_infant(placement):  # Before myelination, grey and white are reversed.
        return stated, []
    seen = contrast_of(names, partition.centers[:, 0])
    if seen is None:
        return None, ["the tissues' intensities are in an order that no usual contrast has"]
    if seen == stated or {seen, stated} == {"T2", "PD"}:
        return stated, []
    note = (
        f"the tissues are not in the order of --contrast {settings.contrast}; the atlas named them"
    )
    return seen, [note] * bool(settings.contrast)
