"""Masks, label maps and painted strokes, from files or from other libraries."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.io.arrays import GIVE_SPACING
from segfcm.io.failures import refusing
from segfcm.io.objects import convert, library_of
from segfcm.io.reading import PathLike, finish, read_path
from segfcm.io.selection import Choice, SeveralImagesError


def read_labels(path: PathLike) -> Image:
    """Read a mask or a label map.

    Parameters
    ----------
    path : str or path-like
        Any input of `read`, a DICOM SEG or a 3D Slicer segmentation.

    Returns
    -------
    Image
        One channel. A palette image gives its indices. Colours are numbered in RGB order with
        black as 0, and transparent pixels are 0.

    Examples
    --------
    >>> mask = align(read_labels("mask.nii.gz"), image, nearest=True) > 0  # doctest: +SKIP
    """
    image = read_drawing(path)
    with refusing(path):
        return _as_labels(image)


def read_drawing(given: Any) -> Image:
    """Read a mask or painted strokes, before their colours are turned into numbers.

    Parameters
    ----------
    given : str, path-like or object
        Any input of `read_labels`, or an image of another library as for `from_object`.

    Returns
    -------
    Image
        A palette image gives its indices. Other colours, and any opacity, stay as they are.
    """
    library, choice = library_of(given), Choice(labels=True)
    with refusing(f"<{library} image>" if library else given):
        try:
            image = convert(given, library, choice) if library else read_path(Path(given), choice)
        except SeveralImagesError as error:  # The options that choose apply to the scan alone.
            cause = str(error).rpartition(";")[0]
            raise InputError(f"{cause}; save the one that is meant on its own") from None
        notes = tuple(note for note in image.notes if not note.endswith(GIVE_SPACING))
        return replace(finish(image, None, None), notes=notes)


def labels_from_object(given: Any) -> Any:
    """Make a mask or a label map from another library's image, as `read_labels` would.

    Parameters
    ----------
    given : object
        As for `from_object`.

    Returns
    -------
    Image or object
        An array or an `Image` comes back as it is.
    """
    if (library := library_of(given)) is None:
        return given
    image = read_drawing(given)
    with refusing(f"<{library} image>"):
        return _as_labels(image)


def _as_labels(image: Image) -> Image:
    labels = image.array
    if image.colour and (labels == labels[..., :1]).all():
        labels = labels[..., 0].copy()
    elif image.colour and labels.dtype.kind == "u" and labels.itemsize <= 2:
        codes = labels @ np.array([2**32, 2**16, 1])
        labels = np.searchsorted(np.union1d(codes, [0]), codes).astype(np.int32)
    elif image.channels > 1:
        raise InputError(f"has {image.channels} channels; a label map or mask needs one")
    if image.valid is not None and not image.medical:
        # Black strokes on a transparent layer are a mask too.
        labels = labels * image.valid if labels[image.valid].any() else image.valid.view(np.uint8)
    return replace(image, array=labels, channels=1, colour=False, valid=None, opacity=None)
