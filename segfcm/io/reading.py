"""The way in: find the format, call its reader, and explain every failure."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Format, Image
from segfcm.io import slices
from segfcm.io.arrays import with_spacing
from segfcm.io.detect import format_of, named_format, partner, unsupported
from segfcm.io.failures import refusing
from segfcm.io.selection import Choice, Series, pick_volume

PathLike = str | os.PathLike[str]

_MODULES = {
    "dicom": "dicom.reader",
    **dict.fromkeys(("png", "jpeg", "bmp", "picture"), "pictures"),
    **dict.fromkeys(("mgh", "minc", "parrec"), "neuroimaging"),
}
_INVERTED = (
    "The file asks to be shown inverted (MONOCHROME1 or white-is-zero). Its values are kept, so "
    "labels ascend from what looks bright to what looks dark."
)
_HEADERS = {".img": ".hdr", ".rec": ".par"}


def _read_file(path: Path, choice: Choice) -> Image:
    if not path.stat().st_size or not path.is_file():
        raise InputError("is empty; copy or export it again")
    ending = _HEADERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if ending and (header := partner(path, ending)) and format_of(header):
        path = header
    if (kind := format_of(path)) is None:
        raise InputError(
            unsupported(path)
            or "is not in a recognised image format; give DICOM, NIfTI, MGZ, MINC, PAR/REC, NRRD, "
            "MHA, TIFF, .npy or a picture"
        )
    return import_module(f"segfcm.io.{_MODULES.get(kind, kind)}").read(path, choice)


def read_path(path: Path, choice: Choice) -> Image:
    """The image in a file or folder, as its reader gives it."""
    if not path.is_dir():
        return _read_file(path, choice)
    from segfcm.io.dicom import reader, series

    if found := series.scan(series.files_in(path)):
        return reader.read_chosen(path, found, choice)
    if stacks := slices.numbered(path.iterdir()):
        return slices.read(path, stacks, choice, _read_file)
    raise InputError(
        "holds no DICOM image and no numbered slices; give one image file, or use 'segfcm batch'"
    )


def finish(image: Image, volume: int | None, spacing: Sequence[float] | None) -> Image:
    """The steps that follow every reader."""
    if image.source is None or image.source.volume is None:
        pick_volume(1, volume)
    if image.array.dtype == np.float64:
        narrow = image.array.astype(np.float32)
        if ((narrow == image.array) | np.isnan(narrow)).all():
            image = replace(image, array=narrow)
    if image.acquisition.inverted:
        image = replace(image, notes=(*image.notes, _INVERTED))
    return with_spacing(image, spacing)


def read(
    path: PathLike,
    *,
    series: str | int | None = None,
    volume: int | None = None,
    spacing: Sequence[float] | None = None,
    fill_gaps: bool = False,
) -> Image:
    """Read an image file, a folder of DICOM files or a folder of numbered slices.

    Parameters
    ----------
    path : str or path-like
        The format is recognised by content.
    series : str or int, optional
        Which of several series, by id (see `list_series`), UID or description.
    volume : int, optional
        Which of several time points, echoes or the like, from 0.
    spacing : sequence of float, optional
        Millimetres along each array axis, in place of what the file states.
    fill_gaps : bool, default False
        Interpolate the missing slices of a series instead of refusing it.

    Returns
    -------
    Image
        Real-world values of shape ([z,] y, x[, channel]), with their geometry.

    Raises
    ------
    InputError
        For anything that cannot be read correctly. It names the file, the cause and the remedy.

    Examples
    --------
    >>> read("export", series="3", volume=0).spacing  # doctest: +SKIP
    (5.0, 0.45, 0.45)
    """
    path = Path(path)
    with refusing(path):
        choice = Choice(None if series is None else str(series), volume, fill_gaps=fill_gaps)
        return finish(read_path(path, choice), volume, spacing)


def sniff(path: PathLike) -> Format | None:
    """Tell the format of an image file.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    str or None
        Such as "dicom" or "png"; None for anything else, such as a DICOMDIR or a report. A damaged
        file with an image's extension gives that format, so that reading it fails loudly.
    """
    path = Path(path)
    try:
        if path.exists() and not path.is_file():
            return None
        found = format_of(path)
    except OSError:
        return named_format(path)
    if found == "dicom":
        from segfcm.io.dicom.header import holds_image

        return found if holds_image(path) else None
    return found


def list_series(inputs: PathLike | Iterable[PathLike]) -> list[Series]:
    """List DICOM series from their headers.

    Parameters
    ----------
    inputs : path-like or iterable of path-like
        A file, a folder with its subfolders, or some files. Other formats and DICOM objects
        without an image are passed over.

    Returns
    -------
    list of Series
        Slices of another size or orientation are a series of their own, and so is a file whose
        header is damaged.

    Examples
    --------
    >>> [(series.id, series.shape) for series in list_series("export")]  # doctest: +SKIP
    [('1', (512, 512)), ('3', (32, 512, 512))]
    """
    from segfcm.io.dicom import series

    if isinstance(inputs, str | os.PathLike):
        with refusing(Path(inputs)):
            return [found for found, _ in series.scan(series.files_in(Path(inputs)))]
    files = sorted(map(Path, inputs))
    with refusing(files[0].parent if files else Path()):
        return [found for found, _ in series.scan(files)]


def read_series(
    series: Series,
    *,
    volume: int | None = None,
    spacing: Sequence[float] | None = None,
    fill_gaps: bool = False,
) -> Image:
    """Read one entry of `list_series`, opening only its own files.

    Parameters
    ----------
    series : Series
    volume, spacing, fill_gaps
        As for `read`.

    Returns
    -------
    Image
    """
    from segfcm.io.dicom.reader import read_listed

    path = Path(os.path.commonpath(series.files))
    with refusing(path):
        choice = Choice(series.id, volume, fill_gaps=fill_gaps)
        return finish(read_listed(path, series, choice), volume, spacing)
