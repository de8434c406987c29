"""A folder of numbered pictures as one volume, as micro-CT scanners and microscopes export it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import check_size, lacks_depth
from segfcm.io.detect import format_of
from segfcm.io.failures import explain
from segfcm.io.interpolation import onto_even_grid
from segfcm.io.selection import Choice, Series, pick_series
from segfcm.parallel import map_threads

_PICTURES = ("tiff", "png", "jpeg", "bmp", "picture")


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]+", path.name)]


def numbered(files: Iterable[Path]) -> list[list[Path]]:
    """Each set of two or more pictures whose names differ in their numbers alone, in order."""
    alike = defaultdict(list)
    for file in files:
        if _numbers(file) and file.is_file() and format_of(file) in _PICTURES:
            alike[file.parent, re.sub("[0-9]+", "#", file.name)].append(file)
    return [sorted(group, key=_numbers) for _, group in sorted(alike.items()) if len(group) > 1]


def _positions(files: list[Path]) -> np.ndarray:
    """Each file's index in the stack, from the number that runs through the names."""
    columns = [column for column in zip(*map(_numbers, files), strict=True) if len({*column}) > 1]
    if len(columns) != 1 or len(set(columns[0])) < len(files):
        raise InputError(
            f"holds pictures that no single number puts in order ({files[0].name} to "
            f"{files[-1].name}); give each stack a folder of its own, or use 'segfcm batch'"
        )
    offsets = np.array([number - columns[0][0] for number in columns[0]])
    return offsets // np.gcd.reduce(offsets)


def read(
    path: Path, stacks: list[list[Path]], choice: Choice, read_file: Callable[[Path, Choice], Image]
) -> Image:
    """One of the `stacks` in the folder `path`, whose slices `read_file` reads."""
    listing = [
        Series(str(at), description=re.sub("[0-9]+", "#", files[0].name), shape=(len(files),))
        for at, files in enumerate(stacks, 1)
    ]
    chosen = pick_series(listing, choice.series, "stacks of numbered pictures")
    files = stacks[chosen]
    positions = _positions(files)
    gaps = np.flatnonzero(np.diff(positions) > 1)
    if len(gaps) and (not choice.fill_gaps or positions[-1] >= 2 * len(files)):
        before, after = files[gaps[0] : gaps[0] + 2]
        raise InputError(
            f"has a gap between {before.name} and {after.name}; add the missing slices, "
            "interpolate a few with --fill-gaps, or use 'segfcm batch' for separate pictures"
        )

    def read_slice(file: Path) -> Image:
        try:
            return read_file(file, Choice(labels=choice.labels))
        except Exception as error:
            raise InputError(f"its file {file.name} {explain(error)}") from error

    first = read_slice(files[0])
    check_size((positions[-1] + 1, *first.shape), first.channels)
    planes = [first, *map_threads(read_slice, files[1:])]
    for file, plane in zip(files, planes, strict=True):
        if plane.ndim != 2 or plane.array.shape != first.array.shape:
            raise InputError(
                f"holds pictures that are no slices of one shape ({file.name} is "
                f"{plane.array.shape}); use 'segfcm batch' for separate images"
            )
    values = np.stack([plane.array for plane in planes])
    valid = None
    if any(plane.valid is not None for plane in planes):
        opaque = np.ones(first.shape, bool)
        valid = np.stack([opaque if plane.valid is None else plane.valid for plane in planes])
    notes = [f"{len(files)} numbered pictures were stacked as one volume."]
    notes += [lacks_depth(first.spacing)] if first.spacing else []
    if len(gaps):
        values, valid = onto_even_grid(
            values, valid, positions, blend=not (choice.labels or first.colour)
        )
        notes.append(f"{len(values) - len(files)} missing slice(s) were interpolated.")
    series = listing[chosen].id if len(stacks) > 1 else None
    source = Source(path, tuple(files), "slices", series)
    return replace(
        first,
        array=values,
        valid=valid,
        opacity=None,
        geometry=Geometry(),
        source=source,
        notes=tuple(notes),
    )
