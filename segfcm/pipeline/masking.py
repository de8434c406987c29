"""Which voxels are segmented."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm import preprocess
from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.image import Image

Mask = NDArray[np.bool_]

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
    mask = given if given is not None else _found(image, channels, valid, settings)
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


def _found(
    image: Image, channels: list[NDArray[Any]], valid: Mask | None, settings: Settings
) -> Mask | None:
    if settings.mask == "none":
        return None
    grey = np.max(channels[:3], axis=0) if image.colour else channels[0]
    if settings.mask == "brain":
        ct = settings.contrast == "ct" or image.acquisition.modality == "CT"
        extract = preprocess.brain_mask_ct if ct else preprocess.brain_mask_mr
        return extract(grey, spacing=image.spacing, valid=valid)
    if settings.mask == "foreground":
        return preprocess.foreground_mask(grey, spacing=image.spacing, valid=valid)
    if not (image.medical or _is_stripped_array(image)):
        return None
    mask = preprocess.foreground_mask(grey, spacing=image.spacing, valid=valid)
    if image.channels > 1 and not image.colour:  # Dark in one channel is not empty in all.
        for channel in channels[1 : image.channels]:
            mask |= preprocess.foreground_mask(channel, spacing=image.spacing, valid=valid)
    # In a drawing with no more levels than clusters, the surround is one of the clusters.
    wanted = 2 if settings.clusters == "auto" else settings.clusters
    return mask if _has_levels(grey, mask, wanted) else None


def _is_stripped_array(image: Image) -> bool:
    """Whether a bare array is a scan whose surround was set to exactly 0."""
    array = image.array
    if image.channels > 1 or (image.source is not None and image.source.format != "npy"):
        return False
    sides = [array.take([0, -1], axis).ravel() for axis in range(array.ndim)]
    return np.mean(np.concatenate(sides) == 0) > 0.9 and _has_levels(array, array != 0, _FEW_VALUES)


def _has_levels(grey: NDArray[Any], mask: Mask, wanted: int) -> bool:
    middle = len(grey) // 2
    return any(len(np.unique(grey[part][mask[part]])) >= wanted for part in (middle, slice(None)))
