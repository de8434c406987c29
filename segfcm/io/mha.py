"""MetaImage, attached (.mha) and detached (.mhd).

ITK reads the header. The voxels go through `streams`, because ITK takes damaged compressed data
without a word, and packs on one thread.
"""

import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import LPS_TO_RAS, assemble, check_size, cut_off
from segfcm.io.datafiles import data_files, joined, parse_voxels
from segfcm.io.itk import affine_of
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import encoding_at, interleaved, read_voxels, write_deflated

_TYPE_NAMES = {"u1": "MET_UCHAR", "u2": "MET_USHORT", "u4": "MET_UINT", "f4": "MET_FLOAT"}


def _header_text(path: Path) -> bytes:
    """The lines up to ElementDataFile, which is always the last field."""
    lines = []
    with path.open("rb") as file:
        for line in file:
            lines.append(line)
            if line.lstrip().startswith(b"ElementDataFile"):
                return b"".join(lines)
    raise cut_off("it has no whole MetaImage header")


def _field(header: bytes, names: str, default: str = "") -> str:
    """A field that says how the voxels are stored, which ITK keeps to itself."""
    found = re.findall(rf"(?m)^\s*(?:{names})\s*[=:](.*)", os.fsdecode(header))
    return found[-1].strip() if found else default


@contextmanager
def _without_error_stream() -> Iterator[None]:
    """ITK's MetaIO prints its complaints straight to the error stream."""
    with open(os.devnull, "wb") as nowhere, os.fdopen(os.dup(2), "wb") as kept:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


def _parse(header: bytes) -> Any:
    """ITK's reader with the header read. It gets a copy, since some file names make it abort."""
    if _field(header, "NDims") not in ("2", "3", "4", "5"):  # ITK trusts this number.
        raise InputError("has no NDims from 2 to 5; give a 2-D or 3-D image")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    with tempfile.TemporaryDirectory() as scratch, _without_error_stream():
        (copy := Path(scratch, "header.mhd")).write_bytes(header)
        reader.SetFileName(str(copy))
        try:
            reader.ReadImageInformation()
        except RuntimeError:
            raise InputError("has a damaged MetaImage header; copy or export it again") from None
    return reader


def _read_part(file: Path, start: int, header: bytes, dtype: np.dtype, count: int) -> NDArray[Any]:
    def flag(names: str, default: str = "False") -> bool:
        return _field(header, names, default)[:1] in ("T", "t", "1")

    dtype = dtype.newbyteorder(">" if flag("(?:BinaryData|Element)ByteOrderMSB") else "<")
    skip = int(_field(header, "HeaderSize", "0"))
    start = skip if skip > 0 else start
    if not flag("BinaryData", "True"):
        return parse_voxels(file.read_bytes()[start:], dtype, count)
    encoding = encoding_at(file, start, "zlib") if flag("CompressedData") else "raw"
    at_end = skip < 0 and encoding == "raw"
    return read_voxels(file, dtype, [count], encoding, start=start, skip=None if at_end else 0)


def read(path: Path, choice: Choice) -> Image:
    header = _header_text(path)
    reader, start = _parse(header), len(header)
    sizes, channels = reader.GetSize(), reader.GetNumberOfComponents()
    check_size(sizes[2::-1], channels)
    dtype = sitk.GetArrayFromImage(sitk.Image(1, 1, reader.GetPixelID())).dtype
    volumes = math.prod(sizes[3:])
    volume = pick_volume(volumes, choice.volume)
    files = [path]
    if (name := _field(header, "ElementDataFile")).upper() != "LOCAL":
        files, start = data_files(path, name, path.read_bytes()[start:]), 0
    count = math.prod(sizes) * channels // len(files)
    parts = [_read_part(file, start, header, dtype, count) for file in files]
    samples = joined(parts, [volumes, *sizes[2::-1], channels])[volume]
    calibrated = bool(_field(header, "ElementSpacing|ElementSize"))
    return assemble(
        samples.copy() if volumes > 1 else samples,
        colour=channels == 3 and samples.dtype == np.uint8,
        geometry=Geometry(affine_of(reader), calibrated, oriented=len(sizes) > 2),
        source=Source(path, tuple(dict.fromkeys([path, *files])), "mha", None, choice.volume),
    )


def _spell(values: NDArray[Any]) -> str:
    """Numbers as text that reads back exactly."""
    return " ".join(map(repr, (np.ravel(values) + 0.0).tolist()))


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x), several as a vector image."""
    n = 3 if like.geometry.oriented else like.ndim
    affine, spacing = LPS_TO_RAS @ like.affine, np.array(like.geometry.steps(n)[::-1])

    def header(packed_size: int) -> bytes:
        fields = {
            "ObjectType": "Image",
            "NDims": n,
            "BinaryData": True,
            "BinaryDataByteOrderMSB": False,
            "CompressedData": True,
            "CompressedDataSize": f"{packed_size:<20}",  # One width, to be filled in afterwards.
            "TransformMatrix": _spell((affine[:n, :n] / spacing).T),
            "Offset": _spell(affine[:n, 3]),
            **({"ElementSpacing": _spell(spacing)} if like.geometry.calibrated else {}),
            "DimSize": " ".join(map(str, maps.shape[:0:-1][:n])),
            "ElementNumberOfChannels": len(maps),
            "ElementType": _TYPE_NAMES[maps.dtype.str[1:]],
            "ElementDataFile": "LOCAL",
        }
        return "".join(f"{key} = {value}\n" for key, value in fields.items()).encode()

    path = stem.with_name(f"{stem.name}.mha")
    with path.open("wb") as file:
        start = file.write(header(0))
        write_deflated(file, interleaved(maps) if len(maps) > 1 else maps, "zlib")
        packed_size = file.tell() - start
        file.seek(0)
        file.write(header(packed_size))
    return path
