"""NIfTI-1, NIfTI-2 and Analyze, as one file or as an .hdr and .img pair."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io import nifti_header as fields
from segfcm.io.arrays import assemble, check_size, cut_off, rescale
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import encoding_at, read_voxels, write_deflated


def _geometry(header: fields.Header) -> tuple[Geometry, list[int]]:
    """The geometry, and the voxel counts along x, y and z. One slice gets its flat axis last."""
    size, order = [*fields.shape_of(header), 1, 1][:3], [0, 1, 2]
    affine, calibrated, oriented = fields.placement(header)
    if size[2] > 1 and 1 in size:
        order.append(order.pop(size.index(1)))
    affine, size = affine[:, [*order, 3]], [size[axis] for axis in order]
    if size[2] == 1 and not affine[:3, 2].any():
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return Geometry(affine, calibrated, oriented), size


def partner(path: Path, extension: str) -> Path | None:
    """The other file of an .hdr and .img pair."""
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    endings = (end for plain in (extension, f"{extension}.gz") for end in (plain, plain.upper()))
    return next((file for end in endings if (file := path.with_name(stem + end)).is_file()), None)


def read(path: Path, choice: Choice) -> Image:
    with (igzip.open if encoding_at(path) == "gzip" else open)(path, "rb") as file:
        header = fields.parse(file.read(540))
    single = header["magic"].item().startswith(b"n+")
    if (data := path if single else partner(path, ".img")) is None:
        raise InputError("is a header without its .img file; put the two side by side")
    geometry, size = _geometry(header)
    beyond = [*fields.shape_of(header)[3:], 1]
    volumes, maps = beyond[0], math.prod(beyond[1:])
    stored = fields.stored_type(header)
    colours = len(stored.names or ())
    check_size(size, maps * (colours or 1))
    volume = pick_volume(volumes, choice.volume)
    offset = max(int(header["vox_offset"]), header.itemsize + 4 if single else 0)
    encoding = encoding_at(data) if single or data.suffix.lower() == ".gz" else "raw"
    step = math.prod(size) * stored.itemsize
    if encoding == "raw" and data.stat().st_size < offset + step * volumes * maps:
        raise cut_off("it holds fewer voxels than its header says")
    if maps > 1:  # The fifth axis holds the components of a vector.
        every = read_voxels(data, stored, (maps, volumes, *size[::-1]), encoding, skip=offset)
        samples = np.moveaxis(every[:, volume], 0, -1)
    else:
        samples = read_voxels(data, stored, (*size[::-1], 1), encoding, skip=offset + volume * step)
    files = (path,) if single else (path, data)
    return assemble(
        samples.view(np.uint8) if colours else rescale(samples, *fields.scaling(header)),
        alpha=colours == 4,
        colour=bool(colours),
        geometry=geometry,
        source=Source(path, files, "nifti", None, choice.volume, header.tobytes()),
    )


def _header_to_keep(like: Image, size: list[int]) -> fields.Header | None:
    """The source's header, unless the grid has been changed since it was read."""
    if like.source is None or like.source.format != "nifti":
        return None
    geometry, stated = _geometry(header := fields.parse(like.source.native))
    same = stated == size and np.array_equal(geometry.affine, like.affine)
    return header if same and fields.is_nifti(header) else None


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x) under a fresh header, so that only geometry is kept."""
    shape = list(maps.shape[:0:-1])
    if (given := _header_to_keep(like, shape)) is not None:
        shape = fields.shape_of(given)[:3]
    if len(maps) > 1:
        shape = [*[*shape, 1, 1][:3], len(maps)]
    header = fields.new(shape, maps.dtype, given)
    if given is None:
        fields.place(header, like.affine, like.geometry.calibrated, like.geometry.oriented)
    path = stem.with_name(f"{stem.name}.nii.gz")
    with path.open("wb") as file:
        write_deflated(file, [header.tobytes() + bytes(4), *maps])  # Four zeros: no extensions.
    return path
