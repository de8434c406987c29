"""Recognising a file's format from its first bytes, and failing that from its name."""

import re
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from segfcm.image import Format
from segfcm.io.bounded import BoundedFile

GZIP = b"\x1f\x8b"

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
    # Version 1, three sizes, a number of frames and a data type.
    ("mgh", rb"\0\0\0\x01(?:\0\0(?!\0\0)..){4}\0\0\0[\0\x01\x03\x04\x0a]"),
    ("minc", rb"CDF[\x01\x02].{0,200}[xyz]space"),
    ("parrec", rb"# === DATA DESCRIPTION FILE"),
    # Without a preamble: an early element of group 2 or 8, then a VR or a short length.
    ("dicom", rb"(?:[\x02\x08]\0[\0-\x18]\0|\0\x08\0[\0-\x18])(?:UL|OB|UI|CS|DA|.\0\0\0)"),
)
_GZIPPED = ("nifti", "mgh", "minc")
_EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "dicom": (".dcm", ".dicom", ".ima"),
    "nifti": (".nii", ".nii.gz"),
    "mgh": (".mgh", ".mgz", ".mgh.gz"),
    "minc": (".mnc", ".mnc.gz"),
    "nrrd": (".nrrd", ".nhdr"),
    "mha": (".mha", ".mhd"),
    "tiff": (".tif", ".tiff"),
    "png": (".png",),
    "jpeg": (".jpg", ".jpeg"),
    "bmp": (".bmp",),
    "picture": (".webp", ".gif", ".avif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"),
    "npy": (".npy",),
}
_UNSUPPORTED = {
    "a HEIF picture; save it as JPEG or PNG": ".heic .heif",
    "a JPEG XL picture; save it as PNG": ".jxl",
    "a high-dynamic-range picture; save it as TIFF": ".exr",
    "a camera's raw file; develop it to TIFF": ".cr3 .raf .rw2 .orf .crw",
    "in a microscope's own format; export it as OME-TIFF": (
        ".czi .nd2 .lif .oib .oif .oir .vsi .ims .dv .zvi .mrxs .dm3 .dm4"
    ),
    "an MRC volume; export it as TIFF or NIfTI": ".mrc .mrcs",
    "a volume that segfcm does not read; convert it to NIfTI": ".brik .mif .gipl .vti .aim .isq",
    "a video; export its frames as pictures": ".mp4 .mov .avi .mkv .webm",
}
# Pillow knows these by sight, but cannot decode them without another program.
_NOT_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
_APPLE_SIDECAR = b"\0\x05\x16\x07"  # "._name", which macOS leaves on drives and in archives
_ANALYZE = (b"\x5c\x01\0\0", b"\0\0\x01\x5c")


def format_of(path: Path) -> Format | None:
    """The format of a regular file, whether or not it holds an image."""
    with BoundedFile(path) as file:
        head = file.read(4096)
        if head.startswith(_APPLE_SIDECAR):
            return None
        signatures = _SIGNATURES
        if head.startswith(GZIP):
            signatures = tuple(entry for entry in signatures if entry[0] in _GZIPPED)
            with suppress(zlib.error):
                head = zlib.decompressobj(31).decompress(head, 512)
        if head.startswith(_ANALYZE) and path.name.lower().endswith((".hdr", ".hdr.gz")):
            return "nifti"
        for name, signature in signatures:
            if re.match(signature, head, re.DOTALL):
                return name
        if head.startswith(b"\x89HDF") and b"minc-2.0" in head:
            return "minc"
        return "picture" if open_picture(file, path.suffix) else named_format(path)


def named_format(path: Path) -> Format | None:
    """The format that a file's extension promises."""
    name = path.name.lower()
    return next((known for known, ends in _EXTENSIONS.items() if name.endswith(ends)), None)


def unsupported(path: Path) -> str | None:
    """Why a file that is an image by its extension is not read; None for any other file."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return next((f"is {why}" for why, ends in _UNSUPPORTED.items() if suffix in ends.split()), None)


def open_picture(file: IO[bytes], extension: str) -> Any:
    """The Pillow image in `file`, not yet decoded; None if Pillow does not know the format.

    Unlike `PIL.Image.open`, it takes a 200-megapixel photograph, and it tries a format that has
    no signature only on a file with that format's extension.
    """
    import PIL.Image

    file.seek(0)
    head = file.read(16)
    for load_plugins in (PIL.Image.preinit, PIL.Image.init):  # The first loads the usual five.
        load_plugins()
        for name, (opener, accepts) in list(PIL.Image.OPEN.items()):
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                named = PIL.Image.EXTENSION.get(extension.lower()) == name
                if name not in _NOT_PICTURES and (accepts(head) if accepts else named):
                    file.seek(0)
                    return opener(file, "")
    return None


def partner(path: Path, extension: str) -> Path | None:
    """The other file of a pair, such as the .img of an .hdr, in either case and maybe gzipped."""
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    upper = extension.upper()
    endings = (extension, upper, f"{extension}.gz", f"{upper}.gz", f"{upper}.GZ")
    return next((file for end in endings if (file := path.with_name(stem + end)).is_file()), None)
