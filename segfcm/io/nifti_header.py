"""The fields of a NIfTI-1, NIfTI-2 or Analyze header that say what and where the voxels are.

Importing nibabel, which imports pydicom in turn, takes longer than reading a 1 mm head and
writing its labels. The tests hold this module to nibabel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.io.arrays import cut_off

Header = NDArray[Any]
"""A structured array with no axes."""

# Each field's type and offset in NIfTI-1, then in NIfTI-2.
_FIELDS = {
    "size": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S8", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scaling": (("2f4", 112), ("2f8", 176)),
    "units": (("u1", 123), ("i4", 500)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_SIZES = (348, 540)
_MAGICS = (b"n+1", b"n+2\0\r\n\x1a\n")
_GEOMETRY = ("units", "qform_code", "sform_code", "quatern", "qoffset", "srow")
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_TYPES |= {1024: "i8", 1280: "u8", 32: "c8", 1792: "c16", 128: "u1,u1,u1", 2304: "u1,u1,u1,u1"}
_MILLIMETRES = {1: 1e3, 2: 1.0, 3: 1e-3}


def _layout(version: int, order: str) -> np.dtype:
    formats, offsets = zip(*(places[version] for places in _FIELDS.values()), strict=True)
    spec: Any = {"names": list(_FIELDS), "formats": formats, "offsets": offsets}
    return np.dtype(spec | {"itemsize": _SIZES[version]}).newbyteorder(order)


def parse(block: bytes) -> Header:
    """The header at the start of a file."""
    if len(block) < _SIZES[0]:
        raise cut_off("the header ends early")
    for order in "<>":
        if (size := np.frombuffer(block, f"{order}i4", 1)[0]) in _SIZES:
            header = np.frombuffer(block, _layout(_SIZES.index(size), order), 1).reshape(())
            if 1 <= header["dim"][0] <= 7:
                return header
    raise InputError("has no NIfTI header; check that it is what its name says")


def is_nifti(header: Header) -> bool:
    """False for Analyze, which has no orientation or units."""
    return header["magic"].item()[:3] in (b"n+1", b"ni1", b"n+2", b"ni2")


def shape_of(header: Header) -> list[int]:
    """The voxel counts along x, y, z, time and any further axes."""
    return header["dim"][1 : header["dim"][0] + 1].tolist()


def stored_type(header: Header) -> np.dtype:
    if (code := int(header["datatype"])) not in _TYPES:
        raise InputError(f"has the unusual data type {code}; save it as integers or floats")
    return np.dtype(_TYPES[code]).newbyteorder(header.dtype["size"].byteorder)


def scaling(header: Header) -> tuple[float, float]:
    """Slope and intercept. A slope of 0 or NaN means that there are none."""
    slope, intercept = np.nan_to_num(header["scaling"], posinf=0, neginf=0).tolist()
    return (slope, intercept) if slope else (1.0, 0.0)


def placement(header: Header) -> tuple[NDArray[np.float64], bool, bool]:
    """The affine in mm, as nibabel chooses it, and whether it is calibrated and oriented."""
    nifti, affine = is_nifti(header), np.eye(4)
    steps = np.abs(header["pixdim"][1:4], dtype=float)
    steps[steps == 0] = 1
    oriented = True
    if nifti and 1 <= header["sform_code"] <= 5:
        affine[:3] = header["srow"]
    elif nifti and 1 <= header["qform_code"] <= 5:
        steps[2] *= -1 if header["pixdim"][0] == -1 else 1
        affine[:3, :3], affine[:3, 3] = _rotation(header["quatern"]) * steps, header["qoffset"]
    else:
        size = np.array([*shape_of(header), 1, 1][:3])
        centre, oriented = (size - 1) / 2, False
        origin = np.frombuffer(header.tobytes(), header.dtype["datatype"], 3, 253)
        if not nifti and origin.any() and (np.abs(origin) < 2 * size).all():
            centre = origin - 1  # SPM keeps it in a spare field, counted from 1.
        steps[len(shape_of(header)) :] = 1
        affine[:3, :3] = np.diag(steps * [-1, 1, 1])
        affine[:3, 3] = -affine[:3, :3] @ centre
    unit = _MILLIMETRES.get(int(header["units"]) % 8) if nifti else None
    affine[:3] *= unit or 1.0
    return affine, bool(oriented or unit or (steps != 1).any()), oriented


def _rotation(vector: NDArray[Any]) -> NDArray[np.float64]:
    """The rotation of the unit quaternion with this vector part."""
    b, c, d = v = vector.astype(float)
    square = 1 - v @ v
    a = np.sqrt(square) if square > 3 * np.finfo(vector.dtype).eps else 0.0  # else a half turn
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    return np.eye(3) + 2 * (a * cross + cross @ cross) / (a * a + v @ v)


def _quaternion(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """The inverse of `_rotation`: the quaternion is the leading eigenvector of this matrix."""
    skew, trace = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]], np.trace(rotation)
    matrix = np.block([[trace, skew], [skew[:, None], rotation + rotation.T - trace * np.eye(3)]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return quaternion[1:] * np.copysign(1, quaternion[0])


def new(shape: list[int], dtype: np.dtype, like: Header | None) -> Header:
    """A single-file header with nothing but the geometry of `like`, if that is given."""
    version = int(max(shape) >= 2**15 or (like is not None and like["size"] == _SIZES[1]))
    layout = _layout(version, "<")
    header = np.frombuffer(bytearray(layout.itemsize), layout).reshape(())
    header["size"], header["vox_offset"] = layout.itemsize, layout.itemsize + 4
    header["magic"], header["scaling"], header["pixdim"] = _MAGICS[version], (1, 0), 1
    header["dim"] = [len(shape), *shape, *[1] * (7 - len(shape))]
    header["datatype"] = next(code for code, name in _TYPES.items() if name == dtype.str[1:])
    header["bitpix"] = 8 * dtype.itemsize
    if like is not None:
        header["pixdim"][:4] = like["pixdim"][:4]
        for name in _GEOMETRY:
            header[name] = like[name]
    return header


def place(header: Header, affine: NDArray[np.float64], calibrated: bool, oriented: bool) -> None:
    """State an affine in mm as both sform and qform."""
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    axes = affine[:3, :3] / steps
    header["pixdim"][:4] = np.sign(np.linalg.det(axes)), *steps
    # A qform cannot shear, and without one ITK refuses a tilted scan. This one stacks the slices
    # upright, as ITK stacks the source series.
    axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
    header["quatern"], header["qoffset"] = _quaternion(axes), affine[:3, 3]
    header["srow"], header["units"] = affine[:3], 2 if calibrated else 0
    header["qform_code"] = header["sform_code"] = 1 if oriented else 2  # scanner, or aligned
