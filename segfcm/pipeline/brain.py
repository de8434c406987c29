"""What intensity alone says of the brain's tissues, for slices and others that have no atlas."""

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.names import CSF, GREY, WHITE
from segfcm.config import Settings
from segfcm.image import Image
from segfcm.partition import Partition
from segfcm.pipeline.auxiliary import stated_contrast
from segfcm.pipeline.preprocessed import PreprocessedImage

Names = tuple[str | None, tuple[str, ...] | None]

_ASCENDING = {
    "T1": (CSF, GREY, WHITE),
    "T2": (WHITE, GREY, CSF),
    "PD": (WHITE, GREY, CSF),
    "FLAIR": (CSF, WHITE, GREY),
    "CT": (CSF, WHITE, GREY),
}
_HOUNSFIELD = ((-10, 22), (20, 37), (30, 52))


def name_tissues(image: Image, settings: Settings, centers: NDArray[np.float64]) -> Names:
    """The contrast and one name a cluster, if the clusters must be the three tissues."""
    contrast = stated_contrast(image, settings)
    levels = np.sort(centers[:, 0])
    names: tuple[str, ...] = _ASCENDING.get(contrast or "", ())
    if contrast == "CT":
        usual = all(low <= at <= high for at, (low, high) in zip(levels, _HOUNSFIELD, strict=False))
        dense = (levels[3:] > _HOUNSFIELD[-1][1]).all()
        names = names + ("hyperdense",) * (len(levels) - 3) if usual and dense else ()
    if len(names) != len(levels):
        return contrast, None
    return contrast, tuple(names[rank] for rank in centers[:, 0].argsort().argsort())


def review(
    image: Image, settings: Settings, prepared: PreprocessedImage, partition: Partition
) -> Partition:
    """The partition as the atlas sees it, if there is one."""
    if prepared.atlas is None:
        return partition
    from segfcm.pipeline import brain_review

    return brain_review.review(image, settings, prepared, partition)


def csf_anchor(levels: NDArray[np.float64], values: NDArray[np.float64]) -> dict[int, float]:
    """Where to hold CSF in an MR whose three fitted `levels` do not include it; else nothing.

    A tight mask or a young brain leaves so little CSF that its cluster goes to the voxels between
    grey and white matter. CSF is on the side to which `values` reach further past the levels:
    under half as bright as white matter in a T1, and about twice as bright in a T2.
    """
    if len(levels) != 3:
        return {}
    low, high = np.quantile(values, [0.001, 0.999])
    darkest, brightest = min(levels), max(levels)
    if darkest * brightest > low * high:
        level = max(0.4 * brightest, low)
        return {1: level} if darkest > max(0.47 * brightest, level) else {}
    level = min(2 * darkest, high)
    return {3: level} if brightest < min(1.6 * darkest, level) else {}
