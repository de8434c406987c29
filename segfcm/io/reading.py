"""The way in: find the format, call its reader, and turn every failure into one line."""

import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.io.arrays import cut_off, with_spacing
from segfcm.io.detect import format_of
from segfcm.io.selection import Choice, Series, pick_volume

PathLike = str | os.PathLike[str]

_MODULES = {"png": "pictures", "jpeg": "pictures", "bmp": "pictures", "dicom": "dicom.reader"}


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Name `path` in any error of the block, and keep the libraries' remarks off the screen."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logging.getLogger("imagecodecs").addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImportError:
        raise
    except Exception as error:  # Parsers answer damage with every kind of exception.
        raise InputError(" ".join(f"{path}: {_explain(error)}".splitlines())) from error
    finally:
        logging.getLogger("imagecodecs").removeFilter(drop)


def _explain(error: Exception) -> str:
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "does not exist; check the path"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror}); check the path and its permissions"
    if isinstance(error, MemoryError):
        return "does not fit in memory; crop or downsample it"
    if isinstance(error, EOFError) or "truncated" in detail.lower():
        return str(cut_off(detail))
    if isinstance(error, KeyError):
        detail = f"missing or unknown: {detail}"
    return f"is damaged, incomplete or not what its name says ({detail}); copy or export it again"


def _read(path: Path, choice: Choice) -> Image:
    if path.is_dir():
        kind = "dicom"
    elif not path.stat().st_size or not path.is_file():
        raise InputError("is empty; copy or export it again")
    elif found := format_of(path):
        kind = found
    elif path.name.lower().endswith((".img", ".img.gz")) and (
        header := import_module("segfcm.io.nifti").partner(path, ".hdr")
    ):
        kind, path = "nifti", header
    else:
        raise InputError(
            "is not in a recognised image format; "
            "give DICOM, NIfTI, NRRD, MHA, TIFF, PNG, JPEG, BMP or .npy"
        )
    return import_module(f"segfcm.io.{_MODULES.get(kind, kind)}").read(path, choice)


def _finish(image: Image, volume: int | None, spacing: Sequence[float] | None) -> Image:
    if image.source and image.source.volume is None:
        pick_volume(1, volume)
    if image.array.dtype == np.float64:
        narrow = image.array.astype(np.float32)
        if ((narrow == image.array) | np.isnan(narrow)).all():
            image = replace(image, array=narrow)
    return with_spacing(image, spacing)


def read(
    path: PathLike,
    *,
    series: str | int | None = None,
    volume: int | None = None,
    spacing: Sequence[float] | None = None,
) -> Image:
    """Read an image file, or a folder of DICOM files, in real-world values.

    Where the input holds several images, `series` chooses by id (see `list_series`), UID or
    description, and `volume` by an index from 0. `spacing` is in mm, in array order.
    Raises `InputError` for anything that cannot be read correctly.
    """
    path = Path(path)
    with refusing(path):
        choice = Choice(None if series is None else str(series), volume)
        return _finish(_read(path, choice), volume, spacing)


def read_labels(path: PathLike) -> Image:
    """Read a mask or a label map, which has one channel.

    A palette image gives its indices. Colours are numbered in RGB order with black as 0, and
    transparent pixels are 0.
    """
    path = Path(path)
    with refusing(path):
        image = _finish(_read(path, Choice(labels=True)), None, None)
    labels = image.array
    if image.colour and (labels == labels[..., :1]).all():
        labels = labels[..., 0].copy()
    elif image.colour and labels.dtype.kind == "u" and labels.itemsize <= 2:
        codes = labels @ np.array([2**32, 2**16, 1])
        labels = np.searchsorted(np.union1d(codes, [0]), codes).astype(np.int32)
    elif image.channels > 1:
        raise InputError(f"{path}: has {image.channels} channels; a label map or mask needs one")
    if image.valid is not None and not image.medical:
        # Black strokes on a transparent layer are a mask too.
        labels = labels * image.valid if labels[image.valid].any() else image.valid.view(np.uint8)
    return replace(image, array=labels, channels=1, colour=False, valid=None)


def list_series(inputs: PathLike | Iterable[PathLike]) -> list[Series]:
    """The DICOM series in a file, a folder with its subfolders, or some files, from the headers.

    Slices of another size or orientation are a series of their own, and so is a file whose header
    is damaged. Other formats and DICOM objects without an image are passed over.
    """
    from segfcm.io.dicom import series

    if isinstance(inputs, str | os.PathLike):
        with refusing(Path(inputs)):
            return [found for found, _ in series.scan(series.files_in(Path(inputs)))]
    files = sorted(map(Path, inputs))
    with refusing(files[0].parent if files else Path()):
        return [found for found, _ in series.scan(files)]


def read_series(
    series: Series, *, volume: int | None = None, spacing: Sequence[float] | None = None
) -> Image:
    """Read one entry of `list_series`, opening only its own files."""
    from segfcm.io.dicom.reader import read_listed

    path = Path(os.path.commonpath(series.files))
    with refusing(path):
        return _finish(read_listed(path, series, Choice(series.id, volume)), volume, spacing)
