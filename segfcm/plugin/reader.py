"""Opening any file, series or result folder that segfcm reads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_warning
from numpy.typing import NDArray

from segfcm import Image, InputError, io
from segfcm.io import folder
from segfcm.io.arrays import with_spacing
from segfcm.io.selection import SeveralImagesError
from segfcm.plugin.layers import (
    RECORD,
    STROKES,
    LayerData,
    image_layers,
    placement,
    result_layers,
    stroke_layer,
)

_NO_MAPS = ("labels", "memberships", "overlay", "segmentation", "cutout", "fractions")


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """napari's hook: the function that opens `path`, or None if it is nothing that we read."""
    if not isinstance(path, str):
        return None
    place = Path(path)
    if folder.load_record(_record_of(place)):
        return read_result
    return read_image if place.is_dir() or io.sniff(place) else None


def _record_of(path: Path) -> Path:
    return path if path.suffix == ".json" else path / folder.RECORD if path.is_dir() else Path()


def read_image(path: str) -> list[LayerData]:
    """The layers of an image: of each of its series, and of the first of its volumes."""
    name = Path(path).name
    if only := _read_single(Path(path)):
        images = {name: only}
    else:
        series = io.list_series(path)
        images = {f"{name}, {each}": io.read_series(each, volume=0) for each in series}
        images = images or {name: io.read(path, volume=0)}
        if not series or any(each.volumes > 1 for each in series):
            show_warning(f"{name} holds several volumes; only the first is opened")
    for note in {note for image in images.values() for note in image.notes}:
        show_warning(f"{name}: {note}")
    return [layer for title, image in images.items() for layer in image_layers(image, title)]


def read_result(path: str) -> list[LayerData]:
    """The layers of a result folder, with its strokes. The input is no part of it."""
    record_file = _record_of(Path(path))
    record = folder.load_record(record_file)
    assert record is not None
    files = {name.partition(".")[0]: record_file.with_name(name) for name in record["outputs"]}
    labels = with_spacing(io.read_labels(files["labels"]), record["spacing"])
    place, tissues = placement(labels), [cluster["tissue"] for cluster in record["clusters"]]
    maps = {
        name: io.read(file, volume=0).array
        for name, file in files.items()
        if name not in _NO_MAPS and io.sniff(file)
    }
    strokes = {role: maps.pop(f"drawn_{role}") for role in STROKES if f"drawn_{role}" in maps}
    memberships = _read_memberships(files["memberships"], len(tissues))
    layers = result_layers(labels.array, list(memberships), maps, tissues, place)
    layers += [stroke_layer(role, drawn, tissues, place) for role, drawn in strokes.items()]
    for _, options, _ in layers:
        options["metadata"][RECORD] = record_file
    return layers


def _read_single(path: Path) -> Image | None:
    """The image at `path`; None if it holds several."""
    try:
        return io.read(path)
    except InputError as error:
        if isinstance(error.__cause__, SeveralImagesError):
            return None
        raise


def _read_memberships(file: Path, clusters: int) -> NDArray[Any]:
    """Shape (clusters, [z,] y, x), whether the format keeps them as channels, volumes or slices."""
    if image := _read_single(file):
        return np.moveaxis(image.array, -1, 0) if image.channels > 1 else image.array
    return np.array([io.read(file, volume=k).array for k in range(clusters)])
