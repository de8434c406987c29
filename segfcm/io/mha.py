"""MetaImage, attached (.mha) and detached (.mhd). The tests hold it to ITK; see `nrrd` for why."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import LPS_TO_RAS, assemble, check_size, cut_off
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import encoding_at, interleaved, read_voxels, write_deflated
from segfcm.io.textheader import affine_from, data_files, joined, numbers, parse_voxels, spell

_CODES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"}
_CODES |= {"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8"}
_CODES |= {"FLOAT": "f4", "DOUBLE": "f8"}
_SYNONYMS = {
    **dict.fromkeys(("Position", "Origin"), "Offset"),
    **dict.fromkeys(("Rotation", "Orientation"), "TransformMatrix"),
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def _read_fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields and the position after them."""
    fields = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields:
            if not (line := file.readline()):
                raise cut_off("it has no whole MetaImage header")
            name, _, value = map(str.strip, os.fsdecode(line).partition("="))
            fields[_SYNONYMS.get(name, name)] = value
        return fields, file.tell()


def _read_part(file: Path, start: int, fields: dict[str, str], count: int) -> NDArray[Any]:
    def flag(name: str, default: str = "False") -> bool:
        return fields.get(name, default)[:1] in ("T", "t", "1")

    code = _CODES[fields["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")]
    dtype = np.dtype((">" if flag("BinaryDataByteOrderMSB") else "<") + code)
    skip = int(fields.get("HeaderSize", 0))
    start = skip if skip > 0 else start
    if not flag("BinaryData", "True"):
        return parse_voxels(file.read_bytes()[start:], dtype, count)
    if flag("CompressedData"):
        return read_voxels(file, dtype, [count], encoding_at(file, start, "zlib"), start=start)
    if skip < 0:  # The voxels are the last bytes of the file.
        start = max(start, file.stat().st_size - count * dtype.itemsize)
    return read_voxels(file, dtype, [count], "raw", start=start)


def read(path: Path, choice: Choice) -> Image:
    fields, start = _read_fields(path)
    sizes = [int(size) for size in fields["DimSize"].split()][: int(fields["NDims"])]
    n, channels = len(sizes), int(fields.get("ElementNumberOfChannels", 1))
    if n < 2:
        raise InputError("has one axis; give a 2-D or 3-D image")
    check_size(sizes[2::-1], channels)
    volumes = math.prod(sizes[3:])
    volume = pick_volume(volumes, choice.volume)
    files = [path]
    if (name := fields["ElementDataFile"]).upper() != "LOCAL":
        files, start = data_files(path, name, path.read_bytes()[start:]), 0
    count = math.prod(sizes) * channels // len(files)
    parts = [_read_part(file, start, fields, count) for file in files]
    samples = joined(parts, [volumes, *sizes[2::-1], channels])[volume]
    spacing = numbers(fields.get("ElementSpacing", fields.get("ElementSize", "")))[:n]
    directions = np.reshape(numbers(fields.get("TransformMatrix", "")) or np.eye(n), (n, n))
    steps = directions * np.reshape(spacing or np.ones(n), (n, 1))
    affine = LPS_TO_RAS @ affine_from(steps, numbers(fields.get("Offset", "")))
    return assemble(
        samples.copy() if volumes > 1 else samples,
        colour=channels == 3 and samples.dtype == np.uint8,
        geometry=Geometry(affine, calibrated=bool(spacing), oriented=n > 2),
        source=Source(path, tuple(dict.fromkeys([path, *files])), "mha", None, choice.volume),
    )


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x), several as a vector image."""
    n = 3 if like.geometry.oriented else like.ndim
    affine, spacing = LPS_TO_RAS @ like.affine, np.array(like.geometry.steps(n)[::-1])
    name = next(name for name, code in _CODES.items() if code == maps.dtype.str[1:])

    def header(packed_size: int) -> bytes:
        fields = {
            "ObjectType": "Image",
            "NDims": n,
            "BinaryData": True,
            "BinaryDataByteOrderMSB": False,
            "CompressedData": True,
            "CompressedDataSize": f"{packed_size:<20}",  # One width, to be filled in afterwards.
            "TransformMatrix": spell((affine[:n, :n] / spacing).T),
            "Offset": spell(affine[:n, 3]),
            **({"ElementSpacing": spell(spacing)} if like.geometry.calibrated else {}),
            "DimSize": " ".join(map(str, maps.shape[:0:-1][:n])),
            "ElementNumberOfChannels": len(maps),
            "ElementType": f"MET_{name}",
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
