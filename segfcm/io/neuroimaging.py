"""nibabel's images in memory, and its other formats: FreeSurfer's MGH, MINC and Philips PAR/REC."""

import io
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.fileholders import FileHolder
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.parrec import PARRECImage

from segfcm.errors import InputError, needs_extra
from segfcm.image import Acquisition, Format, Geometry, Image, Source
from segfcm.io import nifti
from segfcm.io.arrays import assemble, check_size, cut_off, flat_axis_last
from segfcm.io.detect import format_of, partner
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import encoding_at, first_bytes, read_voxels

_MINC_AXES = ("xspace", "yspace", "zspace")


def read(path: Path, choice: Choice) -> Image:
    kind = format_of(path)
    if kind == "mgh":
        return _read_mgh(path, choice)
    if kind == "minc":
        return from_nibabel(_open_minc(path), choice, path, (path,))
    if (data := partner(path, ".rec")) is None:
        raise InputError("is a header without its .REC file; put the two side by side")
    with io.StringIO(path.read_text("latin-1")) as text, nib.openers.Opener(str(data)) as voxels:
        files = {"header": FileHolder(fileobj=text), "image": FileHolder(fileobj=voxels.fobj)}
        # The scanner stores images in no fixed order; a strict sort keeps echoes and phases apart.
        given = PARRECImage.from_file_map(files, mmap=False, strict_sort=True)
        needed = math.prod(given.header.get_rec_shape()) * given.get_data_dtype().itemsize
        if data.suffix.lower() == ".rec" and data.stat().st_size < needed:
            raise cut_off(f"{data.name} holds fewer images than the header lists")
        return from_nibabel(given, choice, path, (path, data))


def _placed_grid(header: Any, affine: Any) -> tuple[Geometry, list[int]]:
    affine, size = flat_axis_last(np.array(affine, float), header.get_data_shape())
    return Geometry(affine, calibrated=True, oriented=True), size


def _read_mgh(path: Path, choice: Choice) -> Image:
    """nibabel reads the header; `streams` reads the voxels faster, and verifies the checksum."""
    header: Any = MGHHeader(first_bytes(path, MGHHeader.template_dtype.itemsize))
    geometry, size = _placed_grid(header, header.get_affine())
    check_size(size)
    stored, volumes = header.get_data_dtype(), int(header["dims"][3])
    skip = pick_volume(volumes, choice.volume) * math.prod(size) * stored.itemsize
    skip += header.get_data_offset()
    samples = read_voxels(path, stored, (*size[::-1], 1), encoding_at(path), skip=skip)
    source = Source(path, (path,), "mgh", None, choice.volume)
    return assemble(samples, geometry=geometry, source=source)


def _open_minc(path: Path) -> Any:
    if first_bytes(path, 3) != b"CDF":
        with needs_extra("minc", "is MINC 2, which"):
            return nib.Minc2Image.from_file_map({"image": FileHolder(str(path))})
    # From memory, so that a damaged size allocates no more than the file holds.
    content = io.BytesIO(first_bytes(path, -1))
    return nib.Minc1Image.from_file_map({"image": FileHolder(fileobj=content)})


def from_nibabel(given: Any, choice: Choice, path: Path, files: tuple[Path, ...] = ()) -> Image:
    """An image from a nibabel volume, whose voxels may still be on disk."""
    if not isinstance(given, nib.spatialimages.SpatialImage):
        raise InputError(f"is a {type(given).__name__}, which has no grid of voxels; give a volume")
    kind: Format = "nifti"
    header: Any = given.header
    shape, native = given.shape, None
    if isinstance(given, nib.Minc1Image):
        return _from_minc(given, choice, Source(path, files, "minc", None, choice.volume))
    if isinstance(given, nib.Nifti1Pair):
        # A new image brings its copy of the header up to date with the affine.
        native = type(given)(given.dataobj, given.affine, header).header
        geometry, size = nifti.grid_of(native)
    elif isinstance(given, nib.AnalyzeImage):
        moved = given.affine is not None and not np.allclose(given.affine, header.get_best_affine())
        geometry, size = nifti.grid_of(header, given.affine if moved else None)
    else:
        kind = "parrec" if isinstance(given, PARRECImage) else "mgh"
        geometry, size = _placed_grid(header, given.affine)
    check_size(size, math.prod(shape[4:]))
    volume = pick_volume(math.prod(shape[3:4]), choice.volume)
    values = np.asanyarray(given.dataobj[:, :, :, volume] if len(shape) > 3 else given.dataobj)
    samples = np.array(np.moveaxis(values.T.reshape(-1, *size[::-1]), 0, -1), order="C")
    colours = len(samples.dtype.names or ())
    return assemble(
        samples.view(np.uint8) if colours else samples,
        alpha=colours == 4,
        colour=bool(colours),
        geometry=geometry,
        acquisition=Acquisition("MR" if kind == "parrec" else None),
        source=Source(path, files, kind, None, choice.volume, native),
    )


def _from_minc(given: Any, choice: Choice, source: Source) -> Image:
    """Unlike nibabel's other formats, MINC lists its axes slowest first, and names them."""
    stored = getattr(given.dataobj, "minc_file", None)
    names = getattr(stored, "_dim_names", None) or ("time", *_MINC_AXES)[-given.ndim :]
    space = [name in _MINC_AXES for name in names]
    lengths = np.array(given.shape)
    affine, size = flat_axis_last(given.affine[:, [2, 1, 0, 3]], lengths[space][::-1].tolist())
    check_size(size)
    others = lengths[np.logical_not(space)]
    chosen = iter(np.unravel_index(pick_volume(int(others.prod()), choice.volume), [*others, 1]))
    index = tuple(slice(None) if spatial else int(next(chosen)) for spatial in space)
    samples = np.array(given.dataobj[index]).reshape(*size[::-1], 1)
    return assemble(samples, geometry=Geometry(affine, True, True), source=source)
