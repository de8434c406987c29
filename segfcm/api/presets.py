"""The preset that an image gets when none is named."""

from segfcm.image import Image

_BRAIN_PRESETS = {"MR": "brain-mr", "CT": "brain-ct"}


def default_preset(image: Image) -> str:
    """The header decides, never the file name."""
    if image.colour and image.ndim == 2:
        return "photo"
    if image.acquisition.structural_head and image.channels == 1:
        return _BRAIN_PRESETS.get(image.acquisition.modality or "", "scan")
    return "scan"
