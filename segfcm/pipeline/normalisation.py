"""Bringing each channel to float32 of about unit range, with far values clipped."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.grid import Grid
from segfcm.image import Image
from segfcm.model import Normalisation
from segfcm.parallel import map_ranges
from segfcm.preprocess.contrast import outlier_limits, usual_range

Stack = NDArray[np.float32]

_BELOW_ANY_TISSUE = -500  # HU


def normalisation_of(
    image: Image,
    volumes: list[NDArray[Any]],
    grid: Grid,
    colour: bool,
    settings: Settings,
    given: Normalisation | None,
) -> Normalisation:
    """The normalisation of `volumes`, the image's channels on `grid`, under a model's `given`."""
    modality = "CT" if settings.contrast == "ct" else None
    if given is None:
        own, relative = _measure(volumes, grid, colour, settings), _is_relative(image, settings)
        return replace(own, relative=relative, modality=image.acquisition.modality or modality)
    if given.limits is not None:
        return given
    own = _measure(volumes, grid, colour, settings)
    if given.relative:
        return replace(given, offset=own.offset, scale=own.scale, limits=own.limits)
    return replace(given, limits=own.limits)


def check_alike(given: Normalisation, modality: str | None, channels: int) -> None:
    """Refuse an image of another kind than that on which a model was fitted."""
    if len(given.scale) != channels:
        raise InputError(
            f"the model was fitted on {len(given.scale)} channels, but this has {channels}"
        )
    if given.relative and modality == "CT":
        raise InputError("is a CT, but the model is of images with no fixed scale, such as MR")
    if modality != given.modality and {modality, given.modality} <= {"CT", "MR", "PT", "US"}:
        raise InputError(
            f"has the modality {modality}, but the model was fitted on {given.modality}; "
            "fit one model for each modality"
        )


def _is_relative(image: Image, settings: Settings) -> bool:
    """Whether like images may differ in scale: MR by its gain, colour by its bit depth."""
    modality = image.acquisition.modality
    in_units = settings.window or settings.fix_centers or settings.anchors or settings.ranges
    if in_units or settings.contrast == "ct" or modality == "CT":
        return False
    if image.colour or modality == "MR" or settings.tissues == "brain" or settings.contrast:
        return True
    # NIfTI and its like do not name the modality, but air gives a CT away.
    sparse = image.array[(slice(None, None, 8),) * image.ndim]
    return (
        image.medical and modality is None and not (sparse.astype("f4") < _BELOW_ANY_TISSUE).any()
    )


def _measure(
    volumes: list[NDArray[Any]], grid: Grid, colour: bool, settings: Settings
) -> Normalisation:
    """The offset, scale and limits of each (z, y, x) channel."""
    if colour:
        top = max(float(np.max(volume, where=grid.mask, initial=0)) for volume in volumes)
        white = next((full for full in (1, 255, 4095, 65535) if top <= full), top)
        return Normalisation(
            np.zeros(3), np.full(3, float(white)), limits=np.tile([0.0, white], (3, 1))
        )
    usual = np.array([usual_range(volume, grid) for volume in volumes])
    limits = np.array(
        [
            outlier_limits(volume, grid, ends, settings.outliers)
            for volume, ends in zip(volumes, usual, strict=True)
        ]
    )
    if settings.window:
        limits[0], usual[0] = settings.window, usual[0].clip(*settings.window)
    # Illumination multiplies, so its correction needs the true zero.
    offset = usual[:, 0] if settings.illumination == "none" else np.minimum(usual[:, 0], 0)
    span = usual[:, 1] - offset
    return Normalisation(offset, np.where(span > 0, span, 1), limits=limits)


def normalised_limits(normalisation: Normalisation) -> NDArray[np.float32]:
    """The low and the high limits, (2, channels), on the scale of `normalised`."""
    assert normalisation.limits is not None
    ends = (normalisation.limits.T - normalisation.offset) / normalisation.scale
    return ends.clip(-1e6, 1e6).astype(np.float32)


def normalised(volumes: list[NDArray[Any]], grid: Grid, normalisation: Normalisation) -> Stack:
    """Clip, shift and scale each channel, in slabs that stay in the cache."""
    values = np.empty((len(volumes), *grid.mask.shape), np.float32)
    ends = normalised_limits(normalisation)
    axis = int(len(grid.mask) == 1)

    def work(start: int, stop: int) -> None:
        slab = (slice(None),) * axis + (slice(start, stop),)
        outside = ~grid.mask[slab]
        for c, volume in enumerate(volumes):
            out, exact = values[c][slab], np.result_type(volume.dtype, np.float32).type
            with np.errstate(all="ignore"):  # What overflows is clipped, or outside the mask.
                shifted = np.subtract(volume[slab], exact(normalisation.offset[c]), dtype=exact)
                np.divide(shifted, exact(normalisation.scale[c]), out=out, casting="same_kind")
            np.clip(out, *ends[:, c], out=out)
            np.copyto(out, 0, where=outside)

    length = grid.mask.shape[axis]
    map_ranges(work, length, max((1 << 18) * length // grid.mask.size, 1))
    return values
