"""NIfTI-1, NIfTI-2 and Analyze. nibabel handles the header; the voxels are streamed."""

import io
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import assemble, check_size, cut_off, rescale
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import encoding_at, read_voxels, write_deflated

_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by unit code; an unknown unit is taken as mm
_GEOMETRY_FIELDS = (
    *("pixdim", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def _read_header(path: Path) -> Any:
    with (igzip.open if encoding_at(path) == "gzip" else open)(path, "rb") as file:
        block = file.read(540)
    if len(block) < 348:
        raise cut_off("the header ends early")
    for kind in (nib.Nifti1Header, nib.Nifti2Header, nib.Spm2AnalyzeHeader):
        if kind.may_contain_header(block):
            return kind(block[: kind.sizeof_hdr])
    raise InputError("has no NIfTI header; check that it is what its name says")


def _geometry(header: Any) -> tuple[Geometry, list[int]]:
    """The geometry, and the voxel counts along x, y and z. One slice gets its flat axis last."""
    size = [*header.get_data_shape(), 1, 1][:3]
    affine, unit, oriented = header.get_best_affine(), 0, False
    if isinstance(header, nib.Nifti1Header):
        unit = int(header["xyzt_units"]) % 8
        oriented = bool(header["sform_code"] or header["qform_code"])
    affine[:3] *= _MILLIMETRES.get(unit, 1.0)
    order = [0, 1, 2]
    if size[2] > 1 and 1 in size:
        order.append(order.pop(size.index(1)))
    affine, size = affine[:, [*order, 3]], [size[axis] for axis in order]
    if size[2] == 1 and not affine[:3, 2].any():
        affine[:3, 2] = _normal(affine)
    calibrated = bool(oriented or unit or (header["pixdim"][1:4] != 1).any())
    return Geometry(affine, calibrated, oriented), size


def _normal(affine: NDArray[np.float64]) -> NDArray[np.float64]:
    normal = np.cross(affine[:3, 0], affine[:3, 1])
    return normal / np.linalg.norm(normal)


def partner(path: Path, extension: str) -> Path | None:
    """The other file of an .hdr and .img pair."""
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    endings = (end for plain in (extension, f"{extension}.gz") for end in (plain, plain.upper()))
    return next((file for end in endings if (file := path.with_name(stem + end)).is_file()), None)


def read(path: Path, choice: Choice) -> Image:
    header = _read_header(path)
    single = isinstance(header, nib.Nifti1Header) and b"+" in header["magic"].item()
    if (data := path if single else partner(path, ".img")) is None:
        raise InputError("is a header without its .img file; put the two side by side")
    geometry, size = _geometry(header)
    volumes, *more = (*header.get_data_shape()[3:], 1)
    stored = header.get_data_dtype()
    colours, maps = len(stored.names or ()), math.prod(more)
    check_size(size, maps * (colours or 1))
    volume = pick_volume(volumes, choice.volume)
    offset = max(header.get_data_offset(), header.single_vox_offset if single else 0)
    encoding = encoding_at(data) if single or data.suffix.lower() == ".gz" else "raw"
    step = math.prod(size) * stored.itemsize
    if encoding == "raw" and data.stat().st_size < offset + step * volumes * maps:
        raise cut_off("it holds fewer voxels than its header says")
    if maps > 1:  # The fifth axis holds the components of a vector.
        every = read_voxels(data, stored, (maps, volumes, *size[::-1]), encoding, skip=offset)
        samples = np.moveaxis(every[:, volume], 0, -1)
    else:
        samples = read_voxels(data, stored, (*size[::-1], 1), encoding, skip=offset + volume * step)
    slope, intercept = header.get_slope_inter()
    return assemble(
        samples.view(np.uint8) if colours else rescale(samples, slope or 1, intercept or 0),
        alpha=colours == 4,
        colour=bool(colours),
        geometry=geometry,
        source=Source(path, tuple({path: 0, data: 0}), "nifti", None, choice.volume, header),
    )


def _place(header: Any, geometry: Geometry) -> None:
    """State `geometry` in a new header."""
    code = "scanner" if geometry.oriented else "aligned"
    header.set_sform(geometry.affine, code)
    # A qform cannot shear. Without one ITK refuses a tilted scan; this one stacks the slices
    # upright, as ITK stacks the source series.
    upright, normal = geometry.affine.copy(), _normal(geometry.affine)
    upright[:3, 2] = normal * np.copysign(geometry.steps(3)[0], normal @ upright[:3, 2])
    header.set_qform(upright, code)
    header.set_xyzt_units("mm" if geometry.calibrated else "unknown")


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x) under a fresh header, so that only geometry is kept."""
    given = like.source.native if like.source else None
    if isinstance(given, nib.AnalyzeHeader):
        geometry, size = _geometry(given)
        if not np.array_equal(geometry.affine, like.affine) or maps.shape[:0:-1] != tuple(size):
            given = None
    else:
        given = None
    shape = given.get_data_shape()[:3] if given is not None else maps.shape[:0:-1]
    if len(maps) > 1:
        shape = (*(*shape, 1, 1)[:3], len(maps))
    wide = isinstance(given, nib.Nifti2Header) or max(shape) >= 2**15
    header = nib.Nifti2Header() if wide else nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(maps.dtype)
    if isinstance(given, nib.Nifti1Header):
        for name in _GEOMETRY_FIELDS:
            header[name] = given[name]
        header["pixdim"][4:] = 1
        header["xyzt_units"] = given["xyzt_units"]
    else:
        _place(header, like.geometry)
    header.set_slope_inter(1, 0)
    header.write_to(block := io.BytesIO())
    path = stem.with_name(f"{stem.name}.nii.gz")
    with path.open("wb") as file:
        write_deflated(file, [block.getvalue(), *maps])
    return path
