"""Whether a volume is a head."""

from dataclasses import dataclass

from segfcm.anatomy.placement import NoBrainError, Placement, is_deep_volume, place_atlas
from segfcm.image import Image


@dataclass(frozen=True, eq=False)
class Recognition:
    """What the atlas makes of a volume."""

    modality: str | None
    """ "MR" or "CT" if the volume is surely a head; else None."""
    reason: str
    """A clause that can follow "because"."""
    placement: Placement | None = None
    """For the run to use. With no `modality`, it means that the volume may be a head."""


def recognise_head(image: Image) -> Recognition:
    """Tell from its content whether `image` is a head, by trying the atlas on it.

    Slices, thin stacks and images of the wrong size are ruled out before any work is done.

    Parameters
    ----------
    image : Image

    Returns
    -------
    Recognition

    Examples
    --------
    >>> import numpy as np
    >>> recognise_head(Image(np.zeros((64, 64)))).modality is None
    True
    """
    if not is_deep_volume(image):
        return Recognition(None, "it is no volume deep enough to hold a head")
    try:
        placement = place_atlas(image)
    except NoBrainError:
        return Recognition(None, "the atlas of the head does not fit it")
    if not placement.sure:
        return Recognition(None, "the atlas of the head fits it only loosely", placement)
    what = "a stripped brain" if placement.stripped else "a head"
    modality = "CT" if placement.ct else "MR"
    return Recognition(modality, f"the atlas finds {what} in it, on {modality}", placement)
