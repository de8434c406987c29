"""What the clusters stand for: one row for each value of the `tissues` setting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.image import Image
from segfcm.kernels import Array
from segfcm.model import Model
from segfcm.partition import Partition
from segfcm.pipeline import brain, brain_atlas
from segfcm.pipeline.classes import CLASSES
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.sample import Sample

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Tissues:
    """What is known of one kind of subject before its image is clustered."""

    names: Callable[[Image, Settings, Vector], brain.Names] = lambda *_: (None, None)
    """From the fitted centres in the input's units: the contrast, and a name for each label."""
    priors: Callable[[PreprocessedImage, Settings], NDArray[np.float32] | None] = lambda *_: None
    """A factor on each cluster's memberships, (clusters, z, y, x), unless the user gives priors."""
    missing: Callable[[Vector, Vector], dict[int, float]] = lambda *_: {}
    """From the centres of a free fit on one channel, and sampled values: anchors to refit with."""
    expected: Callable[[Sample, Settings], Vector | None] = lambda *_: None
    """The centres that the priors suggest. The fit starts there, and may not stray far."""
    refine: Callable[[PreprocessedImage, Model, Array], Array] = lambda *given: given[-1]
    """The memberships after `predict`, with what needs the whole image."""
    review: Callable[[Image, Settings, PreprocessedImage, Partition], Partition] = lambda *given: (
        given[-1]
    )
    """The partition after the run has checked it. It may refuse."""
    always_present: int | None = None
    """How many tissues every such image holds, so that it can be fitted apart from its cohort."""


TISSUES = {
    "none": Tissues(),
    **dict.fromkeys(
        CLASSES, Tissues(priors=lambda image, _: image.classes.priors if image.classes else None)
    ),
    "brain": Tissues(
        names=brain.name_tissues,
        priors=brain_atlas.priors,
        missing=brain.csf_anchor,
        expected=brain_atlas.expected_centers,
        refine=brain_atlas.with_nuclei,
        review=brain.review,
        always_present=3,
    ),
}
