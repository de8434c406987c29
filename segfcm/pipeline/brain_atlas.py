"""Where the atlas enters the pipeline of a head volume: mask, field, priors, centres and nuclei.

The atlas is imported only once there is a volume to place it on.
"""

from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.config.settings import MASK_WORDS
from segfcm.fcm.samples import Centers
from segfcm.grid import Grid
from segfcm.image import Image
from segfcm.kernels import Array, beside, to_host
from segfcm.model import Model
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.sample import Sample
from segfcm.progress import stage

if TYPE_CHECKING:
    from segfcm.anatomy.gain import LocalField
    from segfcm.anatomy.nuclei import Nuclei
    from segfcm.anatomy.tissues import AtlasSample
    from segfcm.anatomy.warp import Warp

MOST_OUTSIDE = 0.25
"""The share of a mask that may lie outside the skull's cavity, if its clusters are the tissues."""

# Four stages of a run ask for the same sample.
_samples: "WeakKeyDictionary[Grid, AtlasSample]" = WeakKeyDictionary()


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
    mask = intracranial_mask(image, placement) if extract else auxiliary.mask
    return replace(
        auxiliary, mask=mask, placement=placement if settings.tissues == "brain" else None
    )


def warp_of(image: PreprocessedImage, *, deep: bool = False) -> "Warp":
    """The warp of the image's placement, from the indices of its grid."""
    from segfcm.anatomy.warp import from_box

    assert image.placement is not None
    warp = image.placement.deep_warp if deep else image.placement.warp
    return warp.after(from_box(image.box))


def sample_of(image: PreprocessedImage) -> "AtlasSample":
    """What the atlas expects at some voxels of an image that has a placement."""
    from segfcm.anatomy.tissues import atlas_sample

    if image.grid not in _samples:
        assert image.placement is not None
        corner = image.placement.scan.layout.to_image[:3, 3] - [part.start for part in image.box]
        _samples[image.grid] = atlas_sample(image.grid, warp_of(image), corner.astype(int).tolist())
    return _samples[image.grid]


def local_field(image: PreprocessedImage, stack: NDArray[np.float32]) -> "LocalField | None":
    """The bias field of `stack`, the image's values, if the atlas can tell it."""
    if image.placement is None:
        return None
    from segfcm.anatomy.gain import fit_local_field
    from segfcm.anatomy.warp import from_box

    start, to_start = image.placement.gain, image.placement.to_gain @ from_box(image.box)
    return fit_local_field(stack, image.grid, sample_of(image), start, to_start)


def _guides(settings: Settings) -> bool:
    """Whether the clusters are the three tissues, and the user said nothing else of them."""
    own = settings.priors or settings.ranges or settings.seeds or settings.centers
    return settings.clusters == 3 and settings.intensity_centers and not own


def _can_guide(image: PreprocessedImage, settings: Settings) -> bool:
    placed = image.placement is not None and _guides(settings)
    return placed and sample_of(image).outside <= MOST_OUTSIDE


def priors(image: PreprocessedImage, settings: Settings) -> NDArray[np.float32] | None:
    """The atlas's prior for each tissue, from the darkest to the brightest."""
    if not _can_guide(image, settings):
        return None
    from segfcm.anatomy.tissues import tissue_levels

    sample = sample_of(image)
    levels = tissue_levels(image.at(sample.index)[:1], sample.chances)
    if levels is None:
        return None
    return priors_in_order(image, settings, levels[:, 0].argsort().tolist())


def priors_in_order(
    image: PreprocessedImage, settings: Settings, order: list[int]
) -> NDArray[np.float32]:
    """The priors of the tissues with these places in `anatomy.names.TISSUES`."""
    from segfcm.anatomy.tissues import membership_priors

    # A CT's mask ends at the bone, which the atlas cannot improve on.
    exact = settings.mask not in MASK_WORDS or bool(image.placement and image.placement.ct)
    return membership_priors(warp_of(image), image.grid, order, trust_mask=exact)


def expected_centers(sample: Sample, settings: Settings) -> Centers | None:
    """Each tissue's level where the atlas is sure of it."""
    if sample.priors is None or not _guides(settings):
        return None
    from segfcm.anatomy.tissues import levels_by_priors

    return levels_by_priors(sample.features, sample.priors, sample.weights)


def nuclei_of(image: PreprocessedImage, model: Model, clusters: list[int]) -> "Nuclei":
    """The deep nuclei, where `clusters` are those of CSF, grey and white matter."""
    from segfcm.anatomy.nuclei import find_nuclei

    stack, warp = to_host(image.values), warp_of(image, deep=True)
    return find_nuclei(stack, image.grid.mask, warp, model.levels[clusters])


def with_nuclei(image: PreprocessedImage, model: Model, memberships: Array) -> Array:
    """The memberships with those of the deep nuclei added to grey matter's."""
    if not _can_guide(image, model.settings):
        return memberships
    from segfcm.anatomy.nuclei import add_nuclei
    from segfcm.anatomy.tissues import match_clusters

    found, sample = to_host(memberships), sample_of(image)
    tissues = match_clusters(found.reshape(3, -1).take(sample.index, axis=1), sample.chances)
    if tissues is None:
        return memberships
    clusters = np.argsort(tissues).tolist()
    add_nuclei(found[clusters[1]], found[clusters[2]], nuclei_of(image, model, clusters))
    return beside(memberships, found)
