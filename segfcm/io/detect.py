"""Recognising a file's format from its first bytes, and failing that from its name."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from segfcm.image import Format

_SIGNATURES: tuple[tuple[Format, bytes], ...] = (
    # First, because the preamble of a DICOM file may hold a TIFF header.
    ("dicom", rb".{128}DICM"),
    ("png", rb"\x89PNG\r\n\x1a\n"),
    ("jpeg", rb"\xff\xd8\xff"),
    ("tiff", rb"II[*+]\0|MM\0[*+]"),
    ("bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    ("npy", rb"\x93NUMPY"),
    ("nrrd", rb"NRRD000\d"),
    ("mha", rb"ObjectType *= *Image|NDims *="),
    ("nifti", rb".{344}n[+i]1\0|.{4}n[+i]2\0"),
    # Without a preamble: an early element of group 2 or 8, then a VR or a short length.
    ("dicom", rb"(?:[\x02\x08]\0[\0-\x18]\0|\0\x08\0[\0-\x18])(?:UL|OB|UI|CS|DA|.\0\0\0)"),
)
_EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "dicom": (".dcm", ".dicom", ".ima"),
    "nifti": (".nii", ".nii.gz"),
    "nrrd": (".nrrd", ".nhdr"),
    "mha": (".mha", ".mhd"),
    "tiff": (".tif", ".tiff"),
    "png": (".png",),
    "jpeg": (".jpg", ".jpeg"),
    "bmp": (".bmp",),
    "npy": (".npy",),
}
_APPLE_SIDECAR = b"\0\x05\x16\x07"  # "._name", which macOS leaves on drives and in archives
_ANALYZE = (b"\x5c\x01\0\0", b"\0\0\x01\x5c")
GZIP = b"\x1f\x8b"


def format_of(path: Path) -> Format | None:
    """The format of a regular file, whether or not it holds an image."""
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(_APPLE_SIDECAR):
        return None
    signatures = _SIGNATURES
    if head.startswith(GZIP):
        signatures = tuple(entry for entry in signatures if entry[0] == "nifti")
        with suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, 512)
    if head.startswith(_ANALYZE) and path.name.lower().endswith((".hdr", ".hdr.gz")):
        return "nifti"
    for name, signature in signatures:
        if re.match(signature, head, re.DOTALL):
            return name
    return _named_format(path)


def _named_format(path: Path) -> Format | None:
    name = path.name.lower()
    return next((known for known, ends in _EXTENSIONS.items() if name.endswith(ends)), None)


def sniff(path: str | os.PathLike[str]) -> Format | None:
    """The format of an image file; None for anything else, such as a DICOMDIR or a report.

    A damaged file with an image's extension gives that format, so that reading it fails loudly.
    """
    path = Path(path)
    try:
        if path.exists() and not path.is_file():
            return None
        found = format_of(path)
    except OSError:
        return _named_format(path)
    if found == "dicom":
        from segfcm.io.dicom.header import holds_image

        return found if holds_image(path) else None
    return found
