"""NIfTI-1, NIfTI-2 and Analyze, as one file or as an .hdr and .img pair.

nibabel reads and writes the header. The voxels go through `streams`, which is several times
faster on gzip and verifies its checksum.
"""

import io
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.fileholders import FileHolder
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import assemble, check_size, cut_off, flat_axis_last, millimetres, rescale
from segfcm.io.detect import partner
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import encoding_at, first_bytes, read_voxels, write_deflated

_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_PLACEMENT = (
    *("xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("qoffset_x", "qoffset_y", "qoffset_z", *_QUATERNION),
)
_CIFTI_INTENTS = range(3000, 3100)


def _parse(block: bytes) -> Any:
    """nibabel's header from the start of a file, with the slips of common writers mended."""
    if len(block) < nib.Nifti1Header.sizeof_hdr:
        raise cut_off("the header ends early")
    kinds = (nib.Nifti1Header, nib.Nifti2Header, nib.Spm2AnalyzeHeader)
    if (kind := next((each for each in kinds if each.may_contain_header(block)), None)) is None:
        raise InputError("has no NIfTI header; check that it is what its name says")
    header: Any = kind(block[: kind.sizeof_hdr], check=False)
    if isinstance(header, nib.Nifti1Header):
        if header["intent_code"] in _CIFTI_INTENTS:
            raise InputError("is CIFTI, which holds no grid of voxels; give a volume")
        if header["magic"] == header.single_magic:
            header["vox_offset"] = max(header["vox_offset"], header.single_vox_offset)
        header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)
        # Rounding can leave the quaternion of a half turn slightly longer than 1.
        length = max(math.hypot(*(header[name] for name in _QUATERNION)), 1)
        for name in _QUATERNION:
            header[name] = float(header[name]) / length
    header.check_fix()
    return header


def grid_of(header: Any, affine: NDArray[Any] | None = None) -> tuple[Geometry, list[int]]:
    """The geometry in mm, and the voxel counts along x, y and z.

    `affine` replaces the header's, as SPM's .mat file does for Analyze.
    """
    unit, oriented = None, affine is not None
    if isinstance(header, nib.Nifti1Header):
        unit = millimetres(nib.nifti1.unit_codes.label.get(int(header["xyzt_units"]) % 8))
        oriented = bool(header["sform_code"] or header["qform_code"])
    affine = np.array(header.get_best_affine() if affine is None else affine, float)
    affine[:3] *= unit or 1.0
    calibrated = bool(oriented or unit or any(step != 1 for step in header.get_zooms()[:3]))
    affine, size = flat_axis_last(affine, header.get_data_shape())
    return Geometry(affine, calibrated, oriented), size


def _spm_affine(header: Any, data: Path, matrix: Path) -> NDArray[Any] | None:
    """The placement in SPM's .mat file; None if the file is of another kind, such as FSL's."""
    files = {"image": FileHolder(str(data)), "mat": FileHolder(str(matrix))}
    files["header"] = FileHolder(fileobj=io.BytesIO(header.binaryblock))
    try:
        return nib.Spm2AnalyzeImage.from_file_map(files).affine if matrix.stat().st_size else None
    except Exception:  # SciPy's MATLAB reader raises many kinds.
        return None


def read(path: Path, choice: Choice) -> Image:
    header = _parse(first_bytes(path, nib.Nifti2Header.sizeof_hdr))
    is_nifti = isinstance(header, nib.Nifti1Header)
    single = is_nifti and header["magic"] == header.single_magic
    if (data := path if single else partner(path, ".img")) is None:
        raise InputError("is a header without its .img file; put the two side by side")
    files, notes, affine = {path: None, data: None}, [], None
    if not is_nifti and (matrix := partner(path, ".mat")):
        files[matrix], affine = None, _spm_affine(header, data, matrix)
        if affine is None:
            notes.append("The .mat file beside the image holds no SPM matrix, and was not used.")
    geometry, size = grid_of(header, affine)
    beyond = [*header.get_data_shape()[3:], 1]
    volumes, maps = beyond[0], math.prod(beyond[1:])
    stored, offset = header.get_data_dtype(), header.get_data_offset()
    colours = len(stored.names or ())
    check_size(size, maps * (colours or 1))
    volume = pick_volume(volumes, choice.volume)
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
        samples.view(np.uint8) if colours else rescale(samples, slope or 1.0, intercept or 0.0),
        alpha=colours == 4,
        colour=bool(colours),
        geometry=geometry,
        source=Source(path, tuple(files), "nifti", None, choice.volume, header),
        notes=tuple(notes),
    )


def _header_to_keep(like: Image, size: list[int]) -> Any:
    """The source's NIfTI header, unless the grid has been changed since it was read."""
    header = like.source.native if like.source else None
    if not isinstance(header, nib.Nifti1Header):
        return None
    geometry, stated = grid_of(header)
    return header if stated == size and np.array_equal(geometry.affine, like.affine) else None


def _place(header: Any, geometry: Geometry) -> None:
    """State a geometry as both sform and qform."""
    code = "scanner" if geometry.oriented else "aligned"
    # A qform cannot shear, and without one ITK refuses a tilted scan. This one stacks the slices
    # upright, as ITK stacks the source series.
    upright, (across, down, deep) = geometry.affine.copy(), geometry.affine[:3, :3].T
    normal = np.cross(across, down)
    upright[:3, 2] = normal * np.sign(normal @ deep) * np.linalg.norm(deep) / np.linalg.norm(normal)
    header.set_qform(upright, code)
    header.set_sform(geometry.affine, code)
    header.set_xyzt_units("mm" if geometry.calibrated else "unknown")


def _new_header(maps: NDArray[Any], like: Image) -> Any:
    """A header for `maps` of shape (map, z, y, x) that has nothing of `like` but its geometry."""
    shape = list(maps.shape[:0:-1])
    if (given := _header_to_keep(like, shape)) is not None:
        shape = list(given.get_data_shape()[:3])
    if len(maps) > 1:
        shape = [*[*shape, 1, 1][:3], len(maps)]
    large = max(shape) >= 2**15 or isinstance(given, nib.Nifti2Header)
    header: Any = (nib.Nifti2Header if large else nib.Nifti1Header)(endianness="<")
    header.set_data_shape(shape)
    header.set_data_dtype(maps.dtype)
    header.set_data_offset(header.single_vox_offset)
    if given is None:
        _place(header, like.geometry)
        return header
    header["pixdim"][:4] = given["pixdim"][:4]
    for name in _PLACEMENT:
        header[name] = given[name]
    return header


def to_nibabel(maps: NDArray[Any], like: Image) -> Any:
    """The nibabel image that `write` would save."""
    header = _new_header(maps, like)
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(
        maps.T.reshape(header.get_data_shape(), order="F"), header.get_best_affine(), header
    )


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x) as a gzipped file, the maps along the fourth axis."""
    _new_header(maps, like).write_to(start := io.BytesIO())
    path = stem.with_name(f"{stem.name}.nii.gz")
    with path.open("wb") as file:
        write_deflated(file, [start.getvalue(), *maps])
    return path
