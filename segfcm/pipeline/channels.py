"""Further channels: onto the input's grid, and what to do where they have no value."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Mask
from segfcm.pipeline.auxiliary import Channel
from segfcm.pipeline.masking import missing_note
from segfcm.progress import stage


def place_channels(
    image: Image, channels: tuple[Channel, ...], mask: Mask, settings: Settings
) -> tuple[tuple[Channel, ...], Mask, list[str]]:
    """The channels as arrays that are finite in the mask; the mask that is left; and warnings."""
    placed, warnings = [], []
    for number, channel in enumerate(channels, 1):
        if isinstance(channel.scan, Image):
            from segfcm.anatomy.coregistration import register_channel

            stage("Registering")
            values = register_channel(image, channel.scan, mask)
            channel = replace(channel, scan=values, resampled=values is not channel.scan.array)
        values = channel.values
        lost = mask & ~np.isfinite(values)
        if count := int(np.count_nonzero(lost)):
            if count == np.count_nonzero(mask):
                raise InputError(f"channel {number} has no value anywhere in the mask")
            voxels, verb = (
                ("1 voxel lies", "is") if count == 1 else (f"{count:,} voxels lie", "are")
            )
            outside = f"{voxels} outside the field of view of channel {number}"
            if channel.resampled and settings.tissues == "brain":  # Its volumes must stay whole.
                predicted = _predicted(values, image, mask & ~lost, lost)
                channel = replace(channel, scan=predicted, unseen=lost)
                warnings.append(f"{outside}; the input alone decides there")
            else:
                mask = mask & ~lost
                warnings.append(
                    f"{outside}, and {verb} left at label 0"
                    if channel.resampled
                    else missing_note(count)
                )
        placed.append(channel)
    return tuple(placed), mask, warnings


def _predicted(values: NDArray[Any], image: Image, seen: Mask, lost: Mask) -> NDArray[Any]:
    """`values`, filled where `lost` with what they usually are at the input's intensity."""
    own = image.first_channel
    index = subsample(np.flatnonzero(seen), 20_000)
    pairs = np.stack([own.ravel()[index], values.ravel()[index]])
    bins = np.array_split(pairs[:, pairs[0].argsort(kind="stable")], min(32, len(index)), axis=1)
    filled = values.copy()
    filled[lost] = np.interp(own[lost], *np.transpose([np.median(each, axis=1) for each in bins]))
    return filled
