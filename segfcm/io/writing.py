"""The way out: each map in the format and on the grid of the image that it belongs to."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from segfcm.image import Image

Kind = Literal["labels", "memberships", "scalar", "regions"]

_TYPES = {"labels": "<u1", "memberships": "<f4", "scalar": "<f4", "regions": "<u4"}


def _writer(like: Image, kind: Kind) -> str:
    given = like.source.format if like.source else None
    if given in ("nifti", "nrrd", "mha", "tiff", "npy"):
        return given
    if given == "dicom" or like.ndim == 3 or like.geometry.oriented:
        return "nifti"
    return "pictures" if kind == "labels" else "tiff"


def write_map(folder: Path, name: str, array: NDArray[Any], like: Image, *, kind: Kind) -> Path:
    """Write `array` as `folder/name.<extension>` and return that path.

    `array` has the shape `like.shape`. Memberships have a first axis of clusters as well, and a
    scalar map may have a last axis of channels. The same array always gives the same bytes.
    """
    maps = np.asarray(array, _TYPES[kind])
    if kind != "memberships":
        maps = maps[None] if maps.ndim == like.ndim else np.moveaxis(maps, -1, 0)
    if maps.shape[1:] != like.shape:
        raise ValueError(f"{name} has shape {array.shape}, but the image has {like.shape}")
    module = import_module(f"segfcm.io.{_writer(like, kind)}")
    return module.write(Path(folder, name), maps if like.ndim == 3 else maps[:, None], like)


def check_seg(like: Image) -> None:
    """Raise `InputError` if `write_seg` would refuse `like`. Call it before the work starts."""
    from segfcm.io.dicom.seg import check_source

    check_source(like)


def write_seg(folder: Path, labels: NDArray[Any], like: Image, names: Sequence[str]) -> Path:
    """Write `labels` as `segmentation.dcm`, a DICOM SEG on the source slices of `like`.

    `names` holds the name of label 1, 2, and so on.
    """
    from segfcm.io.dicom.seg import write

    return write(Path(folder, "segmentation.dcm"), labels, like, names)
