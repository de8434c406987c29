"""Hashes that tell inputs and outputs apart without naming them."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Image, Source
from segfcm.parallel import map_threads


def digest(path: Path) -> str:
    """Hash a file, or the files under a folder.

    Parameters
    ----------
    path : Path

    Returns
    -------
    str
        A file's SHA-256, or a folder's `fingerprint`.
    """
    if path.is_dir():
        return fingerprint(file for file in path.rglob("*") if file.is_file())
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the file") from error


def fingerprint(files: Iterable[str | os.PathLike[str]]) -> str:
    """Hash the contents of some files, whatever their names and order.

    Parameters
    ----------
    files : iterable of path-like

    Returns
    -------
    str
        A SHA-256; of one file, its own.
    """
    digests = sorted(map_threads(digest, map(Path, files)))
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def content_hash(image: Image) -> str:
    """Hash what an image was made from.

    Parameters
    ----------
    image : Image

    Returns
    -------
    str
        The `fingerprint` of its files or, if it has none, the SHA-256 of its values.
    """
    if image.source and image.source.files:
        return fingerprint(image.source.files)
    return hashlib.sha256(np.ascontiguousarray(image.array).data).hexdigest()


def identity(source: Source | None) -> str | None:
    """Hash where an image came from, since the path itself may hold a patient's name.

    Parameters
    ----------
    source : Source or None

    Returns
    -------
    str or None
        None for an image that came from memory.
    """
    if source is None or source.in_memory:
        return None
    place = f"{source.path.resolve()}\0{source.series}\0{source.volume}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()
