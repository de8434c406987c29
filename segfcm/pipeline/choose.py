"""The preset that an image gets when none is named: by its header, or else by its content."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from segfcm import microscopy
from segfcm.config import Request, Settings
from segfcm.config.objects import KNOWN_CLASSES, MicroscopySettings, ObjectSettings
from segfcm.config.settings import OutputSettings
from segfcm.image import Image
from segfcm.microscopy.density import has_stain_colours

if TYPE_CHECKING:
    from segfcm.anatomy.placement import Placement

_NO_OTHER = "no other preset suits it"
_HEAD_HINT = "; for the tissues of a head, add --preset brain-mr or --preset brain-ct"
_BRAIN_PRESETS = {"MR": "brain-mr", "CT": "brain-ct"}
_COLOUR_FEATURES = {"rgb", "hsv", "lab"}
_AIR = -800  # In Hounsfield units.
_SMALLEST = 32  # In pixels along each side. Less shows too little to recognise.
_FLUORESCENT = 0.25  # The median brightness of a colour picture of cells, over its highest.
# Any other setting describes a clustering of the user's own, which known classes would overrule.
_SUITS_KNOWN_CLASSES = {
    *OutputSettings.model_fields,
    *ObjectSettings.model_fields,
    *MicroscopySettings.model_fields,
    *("series", "volume", "spacing", "fill_gaps", "mask", "regions", "min_region"),
    *("m", "mrf", "mrf_strength", "corrections"),
}


class Choice(NamedTuple):
    preset: str
    reason: str
    placement: "Placement | None" = None
    """The atlas on a head that was recognised by it, which the run need not place again."""


def choose_preset(image: Image, asked: Request | None = None) -> Choice:
    """The preset for `image`, and why. The file's name never counts.

    In doubt it is `photo` for a colour picture and `scan` for all else. So it is too where
    `asked` holds settings that the recognised preset could not follow.
    """
    asked = asked or Request({})
    if image.colour and image.ndim == 2:
        general = Choice("photo", "it is a colour picture")
    else:
        general = Choice("scan", _NO_OTHER + _HEAD_HINT * image.medical)
    found = _head_by_header(image) or _trunk(image) or _head_by_atlas(image) or _micrograph(image)
    if found is None:
        return general
    if count := KNOWN_CLASSES.get(asked.settings(found.preset).tissues):
        chosen = {k for k, v in asked.chosen.items() if k != "clusters" or v not in (count, "auto")}
        if own := sorted(chosen - _SUITS_KNOWN_CLASSES):
            flag = own[0].replace("_", "-")
            return Choice(general.preset, f"--{flag} is given; without it, {found.preset} suits")
    return found


def without_idle_colour(image: Image, settings: Settings, channels: int | None = None) -> Image:
    """A colour image whose channels are equal as a grey one, unless the settings need colour.

    `channels` is how many a model expects.
    """
    per_channel = settings.channel_weights or len((settings.centers or [()])[0]) > 1
    in_colour = _COLOUR_FEATURES.intersection(settings.features) or per_channel
    if not image.colour or (in_colour if channels is None else channels >= 3):
        return image
    # A few rows settle it for nearly every colour picture.
    for part in (image.array[::16], image.array):
        if (part[..., 0] != part[..., 1]).any() or (part[..., 0] != part[..., 2]).any():
            return image
    return replace(image, array=np.ascontiguousarray(image.array[..., 0]), channels=1, colour=False)


def _head_by_header(image: Image) -> Choice | None:
    header = image.acquisition
    if header.structural_head and image.channels == 1 and header.modality in _BRAIN_PRESETS:
        return Choice(_BRAIN_PRESETS[header.modality], f"its header shows a head {header.modality}")
    return None


def _head_by_atlas(image: Image) -> Choice | None:
    header = image.acquisition
    # An MR header that names no anatomical contrast may be of diffusion, function or vessels.
    anatomical = header.modality in (None, "CT") or (header.modality == "MR" and header.contrast)
    if image.ndim == 2 or image.channels > 1 or not anatomical:
        return None
    from segfcm.anatomy.recognition import recognise_head

    head = recognise_head(image)
    if head.modality:
        return Choice(_BRAIN_PRESETS[head.modality], head.reason, head.placement)
    return None


def _trunk(image: Image) -> Choice | None:
    if image.channels > 1 or image.acquisition.modality not in (None, "CT") or _is_tiny(image):
        return None
    if not (image.array[(slice(None, None, 8),) * image.ndim].astype(float) < _AIR).any():
        return None
    from segfcm.anatomy.body import body_axis, is_trunk

    if is_trunk(image.array, spacing=image.spacing, valid=image.valid, axis=body_axis(image)):
        return Choice(
            "body-ct", "it holds Hounsfield units, and a body with lungs or a wide section"
        )
    return None


def _micrograph(image: Image) -> Choice | None:
    # SM and GM are DICOM's slide and general microscopy.
    radiology = image.acquisition.modality not in (None, "SM", "GM") or image.geometry.oriented
    if radiology or (image.channels > 1 and not image.colour) or _is_tiny(image):
        return None
    grey = image.array
    if image.colour:
        # The colours are asked first, since that needs none of SciPy, which is slow to import.
        stained = image.ndim == 2 and has_stain_colours(image.array)
        if stained and microscopy.is_stained_tissue(image.array, mask=image.valid):
            return Choice("stain", "it has the colours and the nuclei of a haematoxylin stain")
        sparse = image.array[(slice(None, None, 8),) * image.ndim].max(axis=-1)
        if not np.median(sparse) < _FLUORESCENT * sparse.max():
            return None
        grey = np.maximum(np.maximum(grey[..., 0], grey[..., 1]), grey[..., 2])
    kind = microscopy.recognise_objects(grey, mask=image.valid, spacing=image.spacing)
    if kind and kind.bright and kind.round:
        return Choice("cells", "it shows many round, bright objects on a dark ground")
    if kind and not image.colour:
        return Choice(
            "scan", _NO_OTHER + "; to lift its objects off the ground, add --preset cells"
        )
    return None


def _is_tiny(image: Image) -> bool:
    return sorted(image.shape)[-2] < _SMALLEST
