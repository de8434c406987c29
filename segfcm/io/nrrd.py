"""NRRD, attached (.nrrd) and detached (.nhdr).

pynrrd reads the header. The voxels go through `streams`, which is several times faster on gzip and
verifies its checksum. The format is defined at teem.sourceforge.net/nrrd/format.html.
"""

import io
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import nrrd
import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import affine_from, assemble, check_size, millimetres
from segfcm.io.datafiles import data_files, joined, parse_voxels
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import Encoding, interleaved, read_voxels, write_deflated

Header = dict[str, Any]

_ENCODINGS: dict[str, Encoding] = {"raw": "raw", "gz": "gzip", "gzip": "gzip"}
_ENCODINGS |= {"bz2": "bzip2", "bzip2": "bzip2"}
_SPACES = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
_GRID_KINDS = ("domain", "space", "???", "none")
_SEGMENT_KEY = re.compile(r"Segment\d+_(?:ID|Layer|LabelValue):=")


class _Space(NamedTuple):
    """The world that a file's lengths are stated in."""

    name: str = "left-posterior-superior"
    units: tuple[str, ...] = ()
    dimension: int = 3

    @property
    def signs(self) -> tuple[int, ...] | None:
        initials = "".join(word[:1] for word in self.name.split("-"))
        return _SPACES.get((initials if "-" in self.name else self.name)[:3].lower())

    @property
    def to_ras(self) -> NDArray[np.float64]:
        # Like ITK, take a space that is not the patient's as LPS.
        signs = np.array(self.signs or _SPACES["lps"])
        return np.diag([*signs * _lengths(self.units, 3), 1.0])


def _lengths(units: Any, count: int) -> NDArray[np.float64]:
    """The first `count` units in mm. A missing one is that of the others, or else mm."""
    known = [millimetres(unit) for unit in [*units, *[""] * count][:count]]
    return np.array([length or next(filter(None, known), 1.0) for length in known])


def _read_header(path: Path) -> tuple[Header, int]:
    """The fields, with no spaces in their names, and the position after them."""
    with path.open("rb") as file:
        lines = [file.readline(16).decode("latin-1")]
        # pynrrd would drop a file name's accents, and stumble over what the format also allows:
        # capitals, spaces inside a vector, and a list of files.
        while line := os.fsdecode(file.readline()).strip():
            name, _, value = line.partition(": ")
            if _SEGMENT_KEY.match(line):
                lines.append(line)
            elif value and ":=" not in name:
                if name.lower().startswith(("space", "measurement")):
                    value = re.sub(r"\s+(?=[^(]*\))", "", value)
                lines.append(f"{name.lower()}: {value}")
                if re.match("data ?file: +LIST", lines[-1]):
                    break
        header = nrrd.read_header(lines)
        return {name.replace(" ", ""): value for name, value in header.items()}, file.tell()


def _stored_type(header: Header) -> np.dtype:
    """pynrrd's reading of the type's many names, which it shows on an empty array."""
    empty = {"dimension": 1, "sizes": np.zeros(1, int), "encoding": "raw"}
    kind = {"type": header["type"].lower(), "endian": header.get("endian", "little").lower()}
    return nrrd.read_data(empty | kind, io.BytesIO()).dtype


def _read_part(file: Path, start: int, header: Header, count: int) -> NDArray[Any]:
    dtype, encoding = _stored_type(header), header["encoding"].lower()
    skip = header.get("byteskip", 0)
    with file.open("rb") as stream:
        stream.seek(start)
        for _ in zip(range(header.get("lineskip", 0)), stream, strict=False):
            pass
        start = stream.tell()
        if encoding in ("ascii", "text", "txt"):
            return parse_voxels(stream.read()[skip:], dtype, count)
    if encoding not in _ENCODINGS:
        raise InputError(f"has an unusual encoding ({encoding}); save it as raw or gzip")
    skip = None if skip == -1 else skip
    return read_voxels(file, dtype, [count], _ENCODINGS[encoding], start=start, skip=skip)


def _directions(header: Header) -> list[NDArray[np.float64] | None]:
    """Each axis' step in space; None for one that has none."""
    rows = header.get("spacedirections", [None] * len(header["sizes"]))
    return [None if row is None or np.isnan(row).all() else np.asarray(row) for row in rows]


def _is_length(unit: str) -> bool:
    """False for units such as "pixel". A file that names none is taken to be in mm."""
    return not unit or bool(millimetres(unit))


def _geometry(header: Header, grid: list[int]) -> tuple[Geometry, _Space]:
    name = header.get("space", "").removesuffix("-time")
    if "spacedirections" not in header:
        affine, calibrated = _axis_aligned(header, grid)
        space = _Space(name, (), len(grid))
        return Geometry(space.to_ras @ affine, calibrated, space.signs is not None), space
    steps = np.array([_directions(header)[axis] for axis in grid])
    dimension = min(steps.shape[1], 3)
    units = tuple(header.get("spaceunits", ())[:dimension])
    # ITK names no space in a 4-D file, but its directions are LPS as always.
    space = _Space(name or ("" if dimension < 3 else _Space().name), units, dimension)
    affine = space.to_ras @ affine_from(steps, np.nan_to_num(header.get("spaceorigin", [])))
    return Geometry(affine, all(map(_is_length, units)), dimension == 3), space


def _axis_aligned(header: Header, grid: list[int]) -> tuple[NDArray[np.float64], bool]:
    """The affine of a file that describes each axis on its own, and whether it is calibrated."""

    def per_axis(*names: str, default: Any = np.nan) -> NDArray[Any]:
        stated = next((header[name] for name in names if name in header), None)
        return np.array([default] * len(header["sizes"]) if stated is None else stated)[grid]

    # Without "node", an axis' ends are the outer edges of its first and last voxel.
    edges = np.array([kind != "node" for kind in per_axis("centerings", default="cell")])
    low, spacings = per_axis("axismins"), per_axis("spacings")
    spanned = (per_axis("axismaxs") - low) / (per_axis("sizes") - 1 + edges)
    spacings = np.where(np.isfinite(spacings), spacings, spanned)
    units = per_axis("units", default="").tolist()
    calibrated = np.isfinite(spacings).all() and all(map(_is_length, units))
    lengths = _lengths(units, len(grid))
    origin = np.nan_to_num(low + edges * spacings / 2) * lengths
    steps = np.where(np.isfinite(spacings), spacings * lengths, 1)
    return affine_from(np.diag(steps), origin), bool(calibrated)


def _merge_layers(layers: NDArray[Any], header: Header) -> tuple[NDArray[Any], tuple[str, ...]]:
    """One label map from the layers in which 3D Slicer keeps overlapping segments, and notes."""
    count = len({name.partition("_")[0] for name in header if name.startswith("Segment")})
    # Before version 4.11, each segment was a layer of its own.
    places = [
        (int(header.get(f"Segment{at}_Layer", at)), int(header.get(f"Segment{at}_LabelValue", 1)))
        for at in range(count)
    ]
    distinct = len({value for _, value in places}) == count
    merged, overlap = np.zeros((*layers.shape[:-1], 1), np.uint16), 0
    for number, (layer, value) in enumerate(places, 1):
        inside = layers[..., layer] == value
        overlap += int(np.count_nonzero(merged[inside]))
        merged[inside] = value if distinct else number
    note = f"Segments overlap in {overlap:,} voxels, which went to the later segment."
    return merged, (note,) * bool(overlap)


def read(path: Path, choice: Choice) -> Image:
    header, start = _read_header(path)
    sizes = header["sizes"].tolist()
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
    axes, rows = range(len(sizes)), _directions(header)
    spatial = [row is not None or "spacedirections" not in header for row in rows]
    grid = [at for at in axes if kinds[at] in _GRID_KINDS and spatial[at]][:3]
    if len(grid) < 2:
        raise InputError(f"has {len(grid)} spatial axes; give a 2-D or 3-D image")
    # A list is a sequence of images wherever it stands; other kinds are a voxel's components.
    layered = choice.volume is None and any(name.startswith("Segment0_") for name in header)
    others = [
        at
        for at in axes
        if at not in grid
        and not layered
        and (kinds[at] in ("list", "time") or (at > grid[-1] and kinds[at] in _GRID_KINDS))
    ]
    channels = [at for at in axes if at not in grid + others]
    size, count = [sizes[at] for at in grid[::-1]], math.prod(sizes[at] for at in channels)
    check_size(size, count)
    volume = pick_volume(math.prod(sizes[at] for at in others), choice.volume)
    files = [path]
    if "datafile" in header:
        files, start = data_files(path, header["datafile"], path.read_bytes()[start:]), 0
    parts = [_read_part(file, start, header, math.prod(sizes) // len(files)) for file in files]
    stored = joined(parts, sizes[::-1]).T.transpose(others + grid[::-1] + channels)
    samples = stored[np.unravel_index(volume, stored.shape[: len(others)])].reshape(*size, count)
    notes: tuple[str, ...] = ()
    if layered and count > 1:
        samples, notes = _merge_layers(samples, header)
    kind = kinds[channels[0]] if channels else ""
    bytes_of_three = (samples.shape[-1], samples.dtype) == (3, "u1")
    geometry, space = _geometry(header, grid)
    return assemble(
        samples.copy() if others else samples,
        alpha=kind == "rgba-color",
        colour=kind in ("rgb-color", "rgba-color", "3-color") or bytes_of_three,
        geometry=geometry,
        source=Source(
            path, tuple(dict.fromkeys([path, *files])), "nrrd", None, choice.volume, space
        ),
        notes=notes,
    )


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x), several as a vector image, in the source's space."""
    space = like.source.native if like.source and like.source.native else _Space()
    if not all(map(_is_length, space.units)) and like.geometry.calibrated:  # by --spacing
        space = space._replace(units=())
    affine, n = np.linalg.solve(space.to_ras, like.affine) + 0.0, space.dimension
    vector = len(maps) > 1
    lines = [
        "NRRD0004",
        f"type: {'float' if maps.dtype.kind == 'f' else maps.dtype.name}",
        f"dimension: {n + vector}",
        "sizes: " + " ".join(map(str, [len(maps)] * vector + [*maps.shape[:0:-1][:n]])),
        "kinds: " + " ".join(["vector"] * vector + ["domain"] * n),
    ]
    if like.geometry.calibrated or space.units:
        lines += [
            f"space: {space.name}" if space.signs else f"space dimension: {n}",
            "space directions: " + "none " * vector + nrrd.format_matrix(affine[:n, :n].T),
            f"space origin: {nrrd.format_vector(affine[:n, 3])}",
        ]
    if space.units:
        lines.append("space units: " + " ".join(f'"{unit}"' for unit in space.units))
    lines += ["endian: little", "encoding: gzip", "", ""]
    path = stem.with_name(f"{stem.name}.nrrd")
    with path.open("wb") as file:
        file.write("\n".join(lines).encode())
        write_deflated(file, interleaved(maps) if vector else maps)
    return path
