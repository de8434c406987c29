"""SimpleITK's images in memory, to and from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segfcm.image import Acquisition, Geometry, Image, Source
from segfcm.io.acquisition import KEYWORDS, describe
from segfcm.io.arrays import LPS_TO_RAS, affine_from, assemble, check_size
from segfcm.io.padding import below_air
from segfcm.io.selection import Choice, pick_volume

_MODALITY = "0008|0060"
_MEDICAL_KEYS = {_MODALITY, "nifti_type", "Modality", "NRRD_kinds[0]"}
_DOTS_PER_INCH = (72, 96, 120, 144, 150, 180, 240, 300, 350, 600)  # ITK makes a spacing of these.


def affine_of(grid: Any) -> NDArray[np.float64]:
    """From the index to RAS, for a SimpleITK image or a reader that has read a header."""
    count = grid.GetDimension()
    steps = np.reshape(grid.GetDirection(), (count, count)) * grid.GetSpacing()
    return LPS_TO_RAS @ affine_from(steps.T, grid.GetOrigin())


def _dicom_fields(given: Any) -> dict[str, str]:
    """The attributes that ITK kept from a DICOM file, by keyword."""
    from pydicom.tag import Tag

    keys = {word: f"{Tag(word).group:04x}|{Tag(word).element:04x}" for word in KEYWORDS}
    return {
        word: given.GetMetaData(key).replace("\\", " ").strip()
        for word, key in keys.items()
        if given.HasMetaDataKey(key)
    }


def from_simpleitk(given: Any, choice: Choice, name: Path) -> Image:
    """An image from a SimpleITK image. A 2-D one that no medical file gave is a picture."""
    size, channels = given.GetSize(), given.GetNumberOfComponentsPerPixel()
    check_size(size[:3], channels)
    stored = sitk.GetArrayViewFromImage(given).reshape(-1, *size[2::-1], channels)
    samples = stored[pick_volume(len(stored), choice.volume)].copy()
    medical = len(size) > 2 or not _MEDICAL_KEYS.isdisjoint(given.GetMetaDataKeys())
    colour = channels in (3, 4) and (samples.dtype == np.uint8 or not medical)
    geometry = Geometry(affine_of(given), calibrated=True, oriented=len(size) > 2)
    if not medical and given.GetSpacing() == (1, 1):
        geometry = Geometry()
    elif not medical and round(25.4 / given.GetSpacing()[0], 1) in _DOTS_PER_INCH:
        geometry = replace(geometry, calibrated=False)
    acquisition = Acquisition()
    if given.HasMetaDataKey(_MODALITY):
        acquisition = describe(_dicom_fields(given), len(stored), colour)
    return assemble(
        samples,
        alpha=colour and channels == 4,
        colour=colour,
        valid=~below_air(samples[..., 0]) if acquisition.unit == "HU" else None,
        geometry=geometry,
        acquisition=acquisition,
        source=Source(name, (), "nifti" if medical else "picture", None, choice.volume),
    )


def to_simpleitk(maps: NDArray[Any], like: Image) -> Any:
    """A SimpleITK image of `maps` of shape (map, z, y, x); several make a vector image."""
    count = 3 if like.geometry.oriented else like.ndim
    values = np.moveaxis(maps if count == 3 else maps[:, 0], 0, -1)
    image = sitk.GetImageFromArray(values if len(maps) > 1 else values[..., 0], len(maps) > 1)
    # A picture or an array lies nowhere, and ITK gives those the identity.
    placed = like.geometry.oriented or (like.affine < 0).any()
    affine = LPS_TO_RAS @ like.affine if placed else like.affine
    spacing = np.array(like.geometry.steps(count)[::-1])
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(affine[:count, 3].tolist())
    image.SetDirection((affine[:count, :count] / spacing).ravel().tolist())
    return image
