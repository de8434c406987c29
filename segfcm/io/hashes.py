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
    """The SHA-256 of a file, or the fingerprint of the files under a folder."""
    if path.is_dir():
        return fingerprint(file for file in path.rglob("*") if file.is_file())
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the file") from error


def fingerprint(files: Iterable[str | os.PathLike[str]]) -> str:
    """A SHA-256 of the files' contents, whatever their names and order; of one file, its own."""
    digests = sorted(map_threads(digest, map(Path, files)))
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def content_hash(image: Image) -> str:
    """The fingerprint of an image's files or, if it has none, the SHA-256 of its values."""
    if image.source and image.source.files:
        return fingerprint(image.source.files)
    return hashlib.sha256(np.ascontiguousarray(image.array).data).hexdigest()


def identity(source: Source | None) -> str | None:
    """A hash of where an image came from, since the path may hold a patient's name.

    None for an image that came from no file.
    """
    if source is None or source.in_memory:
        return None
    place = f"{source.path.resolve()}\0{source.series}\0{source.volume}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()
