"""Where the atlas enters the pipeline of a head volume: mask, field, priors, centres and nuclei.

The atlas is imported only once there is a volume to place it on.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.fcm.samples import Centers
from segfcm.image import Image
from segfcm.kernels import Array, beside, to_host
from segfcm.model import Model
from segfcm.parallel import Deferred
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.sample import Sample
from segfcm.progress import stage

if TYPE_CHECKING:
    from segfcm.anatomy.gain import LocalField
    from segfcm.anatomy.nuclei import Nuclei
    from segfcm.anatomy.on_grid import AtlasOnGrid

MOST_OUTSIDE = 0.25
"""The share of a mask that may lie outside the skull's cavity, if its clusters are the tissues."""


def with_atlas(image: Image, settings: Settings, auxiliary: AuxiliaryInputs) -> AuxiliaryInputs:
    """`auxiliary` with the atlas placed, and with its mask if the settings ask for the brain.

    If the user chose the mask, a volume that the atlas does not fit well is segmented without it.
    """
    extract = settings.mask == "brain" and auxiliary.mask is None
    if image.ndim == 2 or not (extract or settings.tissues == "brain"):
        return replace(auxiliary, placement=None)
    from segfcm.anatomy.cavity import intracranial_mask
    from segfcm.anatomy.placement import NoBrainError, is_deep_volume, place_atlas

    if not is_deep_volume(image):
        return auxiliary
    stage("Placing the atlas")
    try:
        placement = auxiliary.placement or place_atlas(image)
    except NoBrainError:
        if extract:
            raise
        return auxiliary
    if not (extract or placement.sure):
        return auxiliary
    if settings.contrast == "ct":
        placement = replace(placement, ct=True)
    if settings.tissues != "brain":
        return replace(auxiliary, mask=intracranial_mask(image, placement), placement=None)
    deep_warp = Deferred(placement.deep_warp)
    if _guides(settings):
        deep_warp.start()  # Masking and normalising leave threads idle.
    mask = intracranial_mask(image, placement) if extract else auxiliary.mask
    return replace(auxiliary, mask=mask, placement=placement, deep_warp=deep_warp)


def local_field(
    image: PreprocessedImage, settings: Settings, stack: NDArray[np.float32]
) -> "LocalField | None":
    """The bias field of `stack`, the image's values, if the atlas can tell it."""
    if (atlas := image.atlas) is None:
        return None
    from segfcm.anatomy.gain import fit_local_field

    if _guiding_atlas(image, settings):
        atlas.read_ahead()  # The fits of the field and of the centres leave threads idle.
    return fit_local_field(stack, image.grid, atlas.sample, atlas.placement.gain, atlas.to_gain)


def _guides(settings: Settings) -> bool:
    """Whether the clusters are the three tissues, and the user said nothing else of them."""
    own = settings.priors or settings.ranges or settings.seeds or settings.centers
    return settings.clusters == 3 and settings.intensity_centers and not own


def _guiding_atlas(image: PreprocessedImage, settings: Settings) -> "AtlasOnGrid | None":
    atlas = image.atlas
    return atlas if atlas and _guides(settings) and atlas.sample.outside <= MOST_OUTSIDE else None


def priors(image: PreprocessedImage, settings: Settings) -> NDArray[np.float32] | None:
    """The atlas's prior for each tissue, from the darkest to the brightest."""
    if (atlas := _guiding_atlas(image, settings)) is None:
        return None
    from segfcm.anatomy.tissues import tissue_levels

    levels = tissue_levels(image.at(atlas.sample.index)[:1], atlas.sample.chances)
    if levels is None:
        return None
    return atlas.priors(levels[:, 0].argsort().tolist())


def expected_centers(sample: Sample, settings: Settings) -> Centers | None:
    """Each tissue's level where the atlas is sure of it."""
    if sample.priors is None or not _guides(settings):
        return None
    from segfcm.anatomy.tissues import levels_by_priors

    return levels_by_priors(sample.features, sample.priors, sample.weights)


def nuclei_of(image: PreprocessedImage, model: Model, clusters: list[int]) -> "Nuclei":
    """The deep nuclei, where `clusters` are those of CSF, grey and white matter."""
    from segfcm.anatomy.nuclei import find_nuclei

    assert image.atlas is not None
    known = image.atlas.nuclei
    return find_nuclei(image.at(known.voxels), known, model.levels[clusters])


def with_nuclei(image: PreprocessedImage, model: Model, memberships: Array) -> Array:
    """The memberships with those of the deep nuclei added to grey matter's."""
    if (atlas := _guiding_atlas(image, model.settings)) is None:
        return memberships
    from segfcm.anatomy.nuclei import add_nuclei
    from segfcm.anatomy.tissues import match_clusters

    found, sample = to_host(memberships), atlas.sample
    tissues = match_clusters(found.reshape(3, -1).take(sample.index, axis=1), sample.chances)
    if tissues is None:
        return memberships
    clusters = np.argsort(tissues).tolist()
    add_nuclei(found[clusters[1]], found[clusters[2]], nuclei_of(image, model, clusters))
    return beside(memberships, found)
