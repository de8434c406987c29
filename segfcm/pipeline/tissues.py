"""What the clusters stand for: one row for each value of the `tissues` setting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.image import Image
from segfcm.pipeline import brain
from segfcm.pipeline.classes import CLASSES
from segfcm.pipeline.preprocessed import PreprocessedImage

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
    always_present: int | None = None
    """How many tissues every such image holds, so that it can be fitted apart from its cohort."""


TISSUES = {
    "none": Tissues(),
    **dict.fromkeys(
        CLASSES, Tissues(priors=lambda image, _: image.classes.priors if image.classes else None)
    ),
    "brain": Tissues(names=brain.name_tissues, missing=brain.csf_anchor, always_present=3),
}
