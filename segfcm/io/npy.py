"""NumPy's .npy."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Image, Source
from segfcm.io.arrays import assemble, check_size
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import read_voxels


def read(path: Path, choice: Choice) -> Image:
    with path.open("rb") as whole, io.BytesIO(whole.read(2**16)) as file:
        old = npy_format.read_magic(file) == (1, 0)
        parse = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, fortran, dtype = parse(file)
        start = file.tell()
    if dtype.kind not in "biuf" or len(shape) not in (2, 3, 4):
        raise InputError(f"holds {dtype} of shape {shape}; save a 2-D or 3-D array of numbers")
    # The file names no axes. A last axis this short is channels, as in every picture library.
    has_channels = len(shape) > 2 and shape[-1] <= 4
    check_size(shape)
    array = read_voxels(path, dtype, shape[::-1] if fortran else shape, "raw", start=start)
    samples = array.T if fortran else array
    samples = samples if has_channels else samples[..., None]
    if samples.ndim == 5:
        samples = samples[pick_volume(len(samples), choice.volume)]
    channels, flat = samples.shape[-1], samples.ndim == 3
    image = assemble(
        samples,
        alpha=flat and channels == 4 and samples.dtype in (np.uint8, np.uint16),
        source=Source(path, (path,), "npy", None, choice.volume if len(shape) == 4 else None),
        notes=(f"The last axis was taken as {channels} channels.",) if channels > 1 else (),
    )
    return replace(image, colour=flat and image.channels == 3)


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x) with the axes of `like`, the maps first if several."""
    path = stem.with_name(f"{stem.name}.npy")
    np.save(path, maps.reshape((len(maps), *like.shape) if len(maps) > 1 else like.shape))
    return path
