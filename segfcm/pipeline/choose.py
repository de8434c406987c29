"""The preset that an image gets when none is named."""

from typing import NamedTuple

from segfcm.image import Image

_BRAIN_PRESETS = {"MR": "brain-mr", "CT": "brain-ct"}


class Choice(NamedTuple):
    preset: str
    reason: str


def choose_preset(image: Image) -> Choice:
    """The header decides, never the file name."""
    header = image.acquisition
    if image.colour and image.ndim == 2:
        return Choice("photo", "it is a colour picture")
    if header.structural_head and image.channels == 1 and header.modality in _BRAIN_PRESETS:
        return Choice(_BRAIN_PRESETS[header.modality], f"its header shows a head {header.modality}")
    hint = "; for the tissues of a head, add --preset brain-mr or --preset brain-ct"
    return Choice("scan", "no other preset suits it" + hint * image.medical)
