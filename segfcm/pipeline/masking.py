"""Which voxels are segmented."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm import preprocess
from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.ndimage.boxes import border
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Mask

_FEW_VALUES = 16


def choose_mask(
    image: Image, channels: list[NDArray[Any]], given: Mask | None, settings: Settings
) -> tuple[Mask, list[str]]:
    """The mask, in the image's shape, and warnings. Padding and NaN are always outside."""
    valid, warnings = image.valid, []
    for channel in channels:
        if channel.dtype.kind == "f" and not (finite := np.isfinite(channel)).all():
            lost = ~finite if given is None else given & ~finite
            if count := np.count_nonzero(lost if valid is None else lost & valid):
                warnings.append(missing_note(int(count)))
            valid = finite if valid is None else valid & finite
    if valid is not None and not valid.any():
        raise InputError("every voxel is NaN, padding or transparent; nothing is left to segment")
    mask = given if given is not None else MASKS[settings.mask].find(image, valid, settings)
    if mask is None:
        mask = np.ones(image.shape, bool)
    if valid is not None:
        mask = mask & valid
    if not mask.any():
        raise InputError("the mask is empty; give another with --mask, or use --mask none")
    return mask, warnings


def missing_note(count: int) -> str:
    voxels = "1 voxel is" if count == 1 else f"{count:,} voxels are"
    return f"{voxels} NaN, infinite or missing, and left at label 0"


def mask_threshold(values: NDArray[Any]) -> tuple[float, list[str]]:
    """The value above which a given mask is inside, and a note if that is not 0."""
    if values.dtype == bool:
        return 0, []
    inside = values[values > 0]
    if not len(inside) or (top := float(inside.max())) == inside.min():
        return 0, []
    levels = np.unique(subsample(inside, 100_000))
    # A label map has a few whole values, or many with gaps. A probability map fills its range.
    whole = (levels % 1 == 0).all()
    if whole and not (top <= 255 and len(levels) > 32 and _fades(values, top)):
        return 0, []
    return top / 2, [f"the mask holds probabilities; voxels above {top / 2:g} are inside"]


def _fades(values: NDArray[Any], top: float) -> bool:
    """Whether levels change from voxel to voxel, as in a soft mask, unlike an atlas's regions."""
    between = (values > 0) & (values < top)
    return bool((values[..., 1:] != values[..., :-1])[between[..., 1:]].mean() > 0.5)


def _grey(image: Image) -> NDArray[Any]:
    if image.channels == 1:
        return image.array
    return image.array.max(axis=-1) if image.colour else image.array[..., 0]


def _brain(image: Image, valid: Mask | None, settings: Settings) -> Mask:
    ct = settings.contrast == "ct" or image.acquisition.modality == "CT"
    extract = preprocess.brain_mask_ct if ct else preprocess.brain_mask_mr
    return extract(_grey(image), spacing=image.spacing, valid=valid)


def _foreground(image: Image, valid: Mask | None, settings: Settings) -> Mask:
    return preprocess.foreground_mask(_grey(image), spacing=image.spacing, valid=valid)


def _body(image: Image, valid: Mask | None, settings: Settings) -> Mask:
    from segfcm.anatomy.body import body_axis, body_mask

    return body_mask(_grey(image), spacing=image.spacing, valid=valid, axis=body_axis(image))


def _field(image: Image, valid: Mask | None, settings: Settings) -> Mask:
    from segfcm.microscopy.field import field_of_view

    return field_of_view(image.array, channel_axis=-1 if image.channels > 1 else None)


def _automatic(image: Image, valid: Mask | None, settings: Settings) -> Mask | None:
    if not (image.medical or _is_stripped_array(image)):
        return None
    mask = _foreground(image, valid, settings)
    if image.channels > 1 and not image.colour:  # Dark in one channel is not empty in all.
        for channel in np.moveaxis(image.array, -1, 0)[1:]:
            mask |= preprocess.foreground_mask(channel, spacing=image.spacing, valid=valid)
    # In a drawing with no more levels than clusters, the surround is one of the clusters.
    wanted = 2 if settings.clusters == "auto" else settings.clusters
    return mask if _has_levels(_grey(image), mask, wanted) else None


class MaskRule(NamedTuple):
    find: Callable[[Image, Mask | None, Settings], Mask | None]
    """From the image and its valid voxels, the mask; None for every voxel."""
    in_blocks: bool = False


MASKS = {
    "auto": MaskRule(_automatic, in_blocks=True),
    "body": MaskRule(_body),
    "brain": MaskRule(_brain),
    "field": MaskRule(_field),
    "foreground": MaskRule(_foreground),
    "none": MaskRule(lambda *_: None, in_blocks=True),
}
"""The words that the `mask` setting takes in place of a file."""


def _is_stripped_array(image: Image) -> bool:
    """Whether a bare array is a scan whose surround was set to exactly 0."""
    array = image.array
    if image.channels > 1 or (image.source is not None and image.source.format != "npy"):
        return False
    return np.mean(border(array) == 0) > 0.9 and _has_levels(array, array != 0, _FEW_VALUES)


def _has_levels(grey: NDArray[Any], mask: Mask, wanted: int) -> bool:
    middle = len(grey) // 2
    return any(len(np.unique(grey[part][mask[part]])) >= wanted for part in (middle, slice(None)))
