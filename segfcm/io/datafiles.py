"""What NRRD and MetaImage share: voxels that lie in other files, or are written out as text."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.io.arrays import cut_off


def data_files(header: Path, field: str, rest: bytes) -> list[Path]:
    """The files that a detached header names: one, a numbered range, or a list in `rest`."""
    names = [field]
    if field.split()[0] == "LIST":
        names = [name.strip() for name in os.fsdecode(rest).splitlines() if name.strip()]
    elif numbered := re.fullmatch(r"(.*%0?\d?d.*?) +(-?\d+) +(-?\d+) +(-?\d+)(?: +\d+)?", field):
        first, last, step = map(int, numbered.groups()[1:])
        names = [numbered[1] % at for at in range(first, last + np.sign(step), step)[:100_000]]
    for name in names:
        if not (header.parent / name).is_file():
            raise InputError(f"needs its data file {name!r}; put it beside the header")
    return [header.parent / name for name in names]


def parse_voxels(text: bytes, dtype: np.dtype, count: int) -> NDArray[Any]:
    """`count` voxels that are written out as decimal numbers."""
    words = text.replace(b",", b" ").split()
    if len(words) < count:
        raise cut_off(f"it holds {len(words):,} of {count:,} values")
    return np.array(words[:count], float).astype(dtype)


def joined(parts: list[NDArray[Any]], shape: Sequence[int]) -> NDArray[Any]:
    """One array from the voxels of each data file."""
    if sum(part.size for part in parts) != math.prod(shape):
        raise cut_off("its data files do not add up to the size in the header")
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(shape)
