"""NRRD, attached (.nrrd) and detached (.nhdr), as teem.sourceforge.net/nrrd/format.html has it.

ITK's reader ends the process on some file names and its writer packs on one thread, so the few
header fields are handled here, and the tests hold them to ITK.
"""

import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import assemble, check_size, millimetres
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import Encoding, interleaved, read_voxels, write_deflated
from segfcm.io.textheader import affine_from, data_files, joined, numbers, parse_voxels, spell

_TYPES = {
    "i1": "int8,signed char",
    "u1": "uint8,uchar,unsigned char",
    "i2": "int16,short,signed short",
    "u2": "uint16,ushort,unsigned short",
    "i4": "int32,int,signed int",
    "u4": "uint32,uint,unsigned int",
    "i8": "int64,longlong,long long,signed long long",
    "u8": "uint64,ulonglong,unsigned long long",
    "f4": "float",
    "f8": "double",
}
_CODES = {name: code for code, names in _TYPES.items() for name in names.split(",")}
_ENCODINGS: dict[str, Encoding] = {"raw": "raw", "gz": "gzip", "gzip": "gzip"}
_ENCODINGS |= {"bz2": "bzip2", "bzip2": "bzip2"}
_SPACES = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_GRID_KINDS = ("domain", "space", "???", "none")


class _Space(NamedTuple):
    """The world that a file's lengths are stated in."""

    name: str = "left-posterior-superior"
    unit: str = ""
    dimension: int = 3

    @property
    def signs(self) -> tuple[int, ...] | None:
        initials = "".join(word[:1] for word in self.name.split("-"))
        return _SPACES.get((initials if "-" in self.name else self.name)[:3].lower())

    @property
    def to_ras(self) -> NDArray[np.float64]:
        # Like ITK, take a space that is not the patient's as LPS.
        signs = np.array(self.signs or _SPACES["lps"])
        return np.diag([*signs * (millimetres(self.unit) or 1.0), 1.0])


def _read_fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, with no spaces in their names, and the position after them."""
    fields = {}
    with path.open("rb") as file:
        if not file.readline().startswith(b"NRRD"):
            raise InputError("has no NRRD header; check that it is what its name says")
        while line := os.fsdecode(file.readline()).strip():
            name, _, value = line.partition(": ")
            fields[name.lower().replace(" ", "")] = value.strip()
            if fields.get("datafile", "").startswith("LIST"):
                break
        return fields, file.tell()


def _read_part(file: Path, start: int, fields: dict[str, str], count: int) -> NDArray[Any]:
    name = fields["type"].lower().removesuffix("_t").replace("short int", "short")
    order = ">" if fields.get("endian", "").lower() == "big" else "<"
    dtype = np.dtype(order + _CODES[name.replace("long int", "long")])
    encoding, skip = fields["encoding"].lower(), int(fields.get("byteskip", 0))
    with file.open("rb") as stream:
        stream.seek(start)
        for _ in zip(range(int(fields.get("lineskip", 0))), stream, strict=False):
            pass
        start = stream.tell()
        if encoding in ("ascii", "text", "txt"):
            return parse_voxels(stream.read()[skip:], dtype, count)
    if encoding not in _ENCODINGS or (skip < 0 and encoding != "raw"):
        raise InputError(f"has an unusual encoding ({encoding}); save it as raw or gzip")
    if skip < 0:  # The voxels are the last bytes of the file.
        skip = file.stat().st_size - start - count * dtype.itemsize
    return read_voxels(file, dtype, [count], _ENCODINGS[encoding], start=start, skip=skip)


def _geometry(fields: dict[str, str], grid: list[int], rows: list[str]) -> tuple[Geometry, _Space]:
    units = re.findall(r'"(.*?)"', fields.get("spaceunits" if rows else "units", ""))
    unit = next((unit for unit in units if millimetres(unit)), "")
    if rows:
        steps, calibrated = np.array([numbers(rows[axis]) for axis in grid]), True
        origin = numbers(fields.get("spaceorigin", ""))
    else:
        spacings = np.array(numbers(fields.get("spacings", "nan " * 16)))[grid]
        steps, calibrated = np.diag(np.nan_to_num(spacings, nan=1)), np.isfinite(spacings).all()
        origin = np.nan_to_num(numbers(fields.get("axismins", "0 " * 16)))[grid].tolist()
    space = _Space(fields.get("space", "").removesuffix("-time"), unit, min(steps.shape[1], 3))
    affine = space.to_ras @ affine_from(steps, np.nan_to_num(origin).tolist())
    return Geometry(affine, bool(calibrated), space.signs is not None), space


def read(path: Path, choice: Choice) -> Image:
    fields, start = _read_fields(path)
    sizes = [int(size) for size in fields["sizes"].split()]
    kinds = fields.get("kinds", "domain " * len(sizes)).lower().split()
    rows = re.findall(r"\(.*?\)|none", fields.get("spacedirections", ""))
    axes = range(len(sizes))
    grid = [at for at in axes if kinds[at] in _GRID_KINDS and rows[at : at + 1] != ["none"]][:3]
    if len(grid) < 2:
        raise InputError(f"has {len(grid)} spatial axes; give a 2-D or 3-D image")
    # A list is a sequence of images wherever it stands; other kinds are a voxel's components.
    others = [
        at
        for at in axes
        if at not in grid
        and (kinds[at] in ("list", "time") or (at > grid[-1] and kinds[at] in _GRID_KINDS))
    ]
    channels = [at for at in axes if at not in grid + others]
    size, count = [sizes[at] for at in grid[::-1]], math.prod(sizes[at] for at in channels)
    check_size(size, count)
    volume = pick_volume(math.prod(sizes[at] for at in others), choice.volume)
    files = [path]
    if "datafile" in fields:
        files, start = data_files(path, fields["datafile"], path.read_bytes()[start:]), 0
    parts = [_read_part(file, start, fields, math.prod(sizes) // len(files)) for file in files]
    stored = joined(parts, sizes[::-1]).T.transpose(others + grid[::-1] + channels)
    samples = stored[np.unravel_index(volume, stored.shape[: len(others)])].reshape(*size, count)
    kind = kinds[channels[0]] if channels else ""
    colour = kind in ("rgb-color", "rgba-color", "3-color") or (count, stored.dtype) == (3, "u1")
    geometry, space = _geometry(fields, grid, rows)
    return assemble(
        samples.copy() if samples.size < stored.size else samples,
        alpha=kind == "rgba-color",
        colour=colour,
        geometry=geometry,
        source=Source(
            path, tuple(dict.fromkeys([path, *files])), "nrrd", None, choice.volume, space
        ),
    )


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x), several as a vector image, in the source's space."""
    space = like.source.native if like.source and like.source.native else _Space()
    affine, n = np.linalg.solve(space.to_ras, like.affine), space.dimension
    vector = len(maps) > 1
    lines = [
        "NRRD0004",
        f"type: {_TYPES[maps.dtype.str[1:]].split(',')[0]}",
        f"dimension: {n + vector}",
        "sizes: " + " ".join(map(str, [len(maps)] * vector + [*maps.shape[:0:-1][:n]])),
        "kinds: " + " ".join(["vector"] * vector + ["domain"] * n),
    ]
    if like.geometry.calibrated:
        steps = [f"({spell(column, ',')})" for column in affine[:n, :n].T]
        lines += [
            f"space: {space.name}" if space.signs else f"space dimension: {n}",
            "space directions: " + " ".join(["none"] * vector + steps),
            f"space origin: ({spell(affine[:n, 3], ',')})",
        ]
        lines += ["space units:" + f' "{space.unit}"' * n] if space.unit else []
    lines += ["endian: little", "encoding: gzip", "", ""]
    path = stem.with_name(f"{stem.name}.nrrd")
    with path.open("wb") as file:
        file.write("\n".join(lines).encode())
        write_deflated(file, interleaved(maps) if vector else maps)
    return path
