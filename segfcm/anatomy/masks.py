"""The brain mask of a bare array: by the atlas in a volume, and by morphology in a slice."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.cavity import intracranial_mask
from segfcm.anatomy.placement import is_deep_volume, place_atlas
from segfcm.image import Geometry, Image
from segfcm.ndimage.types import Mask, Spacing
from segfcm.preprocess.mask_inputs import on_plane_or_volume, usable


@on_plane_or_volume
def brain_mask_mr(
    array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
) -> Mask:
    """The brain and the fluid around it in an MR of the head.

    Parameters
    ----------
    array : ndarray of shape ([z,] y, x)
        In any orientation. A volume may have any contrast; a slice must be T1, T2 or FLAIR.
    spacing : sequence of float, optional
        The size of a voxel in mm. Without it, the head is taken to be an adult's.
    valid : bool array, optional
        False on padding.

    Returns
    -------
    mask : bool array shaped like `array`
        A scan that is already stripped comes through whole.

    Raises
    ------
    InputError
        If no brain is found.

    Examples
    --------
    >>> mask = brain_mask_mr(image.array, spacing=image.spacing)  # doctest: +SKIP
    """
    return _brain_mask(array, spacing, valid, ct=False)


@on_plane_or_volume
def brain_mask_ct(
    array: NDArray[Any], *, spacing: Spacing | None = None, valid: Mask | None = None
) -> Mask:
    """The contents of the skull in a head CT, with any bleed or calcification.

    Parameters
    ----------
    array : ndarray of shape ([z,] y, x)
        In Hounsfield units, and in any orientation.
    spacing : sequence of float, optional
        The size of a voxel in mm. Without it, the head is taken to be an adult's.
    valid : bool array, optional
        False on padding.

    Returns
    -------
    mask : bool array shaped like `array`
        A scan that is already stripped comes through whole.

    Raises
    ------
    InputError
        If no brain is found.

    Examples
    --------
    >>> mask = brain_mask_ct(image.array, spacing=image.spacing)  # doctest: +SKIP
    """
    return _brain_mask(array, spacing, valid, ct=True)


def _brain_mask(array: NDArray[Any], spacing: Spacing | None, valid: Mask | None, ct: bool) -> Mask:
    geometry = Geometry() if spacing is None else Geometry.from_spacing(tuple(spacing))
    image, known = Image(array, geometry=geometry, valid=valid), usable(array, valid)
    if is_deep_volume(image):
        mask = intracranial_mask(image, replace(place_atlas(image), ct=ct))
    elif ct:
        from segfcm.anatomy.slices.ct import mask_ct_slices

        mask = mask_ct_slices(array, spacing, known)
    else:
        from segfcm.anatomy.slices.mr import mask_mr_slices

        mask = mask_mr_slices(array, spacing, known)
    return np.logical_and(mask, known, out=mask)
