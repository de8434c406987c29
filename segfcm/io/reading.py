"""The way in: find the format or the library, call its reader, and explain every failure."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Format, Image
from segfcm.io import slices
from segfcm.io.arrays import GIVE_SPACING, UNSET, from_array, with_spacing
from segfcm.io.detect import format_of, named_format, partner, unsupported
from segfcm.io.failures import refusing
from segfcm.io.selection import Choice, Series, SeveralImagesError, pick_volume

PathLike = str | os.PathLike[str]

_MODULES = {
    "dicom": "dicom.reader",
    **dict.fromkeys(("png", "jpeg", "bmp", "picture"), "pictures"),
    **dict.fromkeys(("mgh", "minc", "parrec"), "neuroimaging"),
}
# For each library, the module and the function that take its objects.
_LIBRARIES = {
    "SimpleITK": ("itk", "from_simpleitk"),
    "nibabel": ("neuroimaging", "from_nibabel"),
    "pydicom": ("dicom.reader", "from_pydicom"),
    "PIL": ("pictures", "from_pillow"),
    "xarray": ("labelled", "from_xarray"),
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


def _read(path: Path, choice: Choice) -> Image:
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


def _finish(image: Image, volume: int | None, spacing: Sequence[float] | None) -> Image:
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
        return _finish(_read(path, choice), volume, spacing)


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
            image = _convert(given, library, choice) if library else _read(Path(given), choice)
        except SeveralImagesError as error:  # The options that choose apply to the scan alone.
            cause = str(error).rpartition(";")[0]
            raise InputError(f"{cause}; save the one that is meant on its own") from None
        notes = tuple(note for note in image.notes if not note.endswith(GIVE_SPACING))
        return replace(_finish(image, None, None), notes=notes)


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


def library_of(given: Any) -> str | None:
    """Name the imaging library that an object, or a list of DICOM data sets, belongs to.

    Parameters
    ----------
    given : object

    Returns
    -------
    str or None
        "SimpleITK", "nibabel", "pydicom", "PIL" or "xarray"; None for anything else.
    """
    listed = isinstance(given, list | tuple) and len(given) > 0
    packages = {
        kind.__module__.partition(".")[0] for kind in type(given[0] if listed else given).__mro__
    }
    return next(
        (name for name in (["pydicom"] if listed else _LIBRARIES) if name in packages), None
    )


def _convert(given: Any, library: str, choice: Choice, channel_axis: Any = UNSET) -> Image:
    module, function = _LIBRARIES[library]
    convert = getattr(import_module(f"segfcm.io.{module}"), function)
    extra = [channel_axis] if library == "xarray" else []
    return convert(given, choice, Path(f"<{library} image>"), *extra)


def from_object(
    given: Any,
    *,
    series: str | int | None = None,
    volume: int | None = None,
    spacing: Sequence[float] | None = None,
    fill_gaps: bool = False,
    channel_axis: int | None = UNSET,
) -> Image:
    """Make an image from an array or from another library's image, as `read` would from its file.

    Parameters
    ----------
    given : object
        A SimpleITK, nibabel or Pillow image, a pydicom data set or a list of them, an xarray
        DataArray, an `Image`, or anything that `from_array` takes.
    series, volume, spacing, fill_gaps
        As for `read`.
    channel_axis : int or None, optional
        As for `from_array`. Only an array needs it.

    Returns
    -------
    Image
        With the object's geometry, palette and channels. The object is not changed.

    Examples
    --------
    >>> import nibabel
    >>> from_object(nibabel.Nifti1Image(np.ones((4, 5, 6)), np.diag([1, 2, 3, 1]))).spacing
    (3.0, 2.0, 1.0)
    """
    if isinstance(given, Image):
        with refusing("the image"):
            return with_spacing(given, spacing)
    if (library := library_of(given)) is None:
        return from_array(given, spacing=spacing, channel_axis=channel_axis)
    choice = Choice(None if series is None else str(series), volume, fill_gaps=fill_gaps)
    with refusing(f"<{library} image>"):
        return _finish(_convert(given, library, choice, channel_axis), volume, spacing)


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
        return _finish(read_listed(path, series, choice), volume, spacing)
