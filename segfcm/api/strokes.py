"""Seeds and corrections: from files or arrays onto the input's grid, and into a result folder."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm import io
from segfcm.config import Settings
from segfcm.config.resolve import IN_MEMORY
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.partition import Partition

_MOST_INDICES = 16


class Drawn(NamedTuple):
    """Strokes on the input's grid, and what came of reading them."""

    numbers: NDArray[np.int32]
    colours: NDArray[np.uint8] | None = None
    files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()


def load_strokes(role: str, given: Any, onto: Image) -> Drawn:
    """The `role`, "seeds" or "corrections", from a path, an image or an array."""
    drawing = _as_drawing(role, given, onto)
    files = drawing.source.files if drawing.source else ()
    notes = [f"the {role}: {note}" for note in drawing.notes]
    numbers, colours = io.align(drawing, onto, nearest=True, note=notes.append), None
    try:
        if drawing.colour or drawing.opacity is not None or _is_picture(drawing):
            from segfcm.strokes.drawings import colour_name, decode_drawing

            alpha = drawing.opacity
            opacity = None if alpha is None else np.reshape(alpha, onto.shape)
            picture = (
                _with_channels(onto.array, onto) if onto.colour or onto.channels == 1 else None
            )
            numbers, colours = decode_drawing(_with_channels(numbers, onto), picture, opacity)
            if colours is not None and role == "seeds" and len(colours):
                key = ", ".join(f"{colour_name(c)} as {k}" for k, c in enumerate(colours, 1))
                notes.append(f"the colours of the seeds are read in order: {key}")
        if numbers.shape != onto.shape or (numbers.dtype.kind == "f" and (numbers % 1 != 0).any()):
            raise InputError("must be one map of whole numbers, with 0 where nothing is drawn")
    except InputError as error:
        raise InputError(f"{files[0] if files else 'the map of ' + role}: {error}") from error
    return Drawn(numbers.astype(np.int32).clip(0), colours, files, tuple(notes))


def _as_drawing(role: str, given: Any, onto: Image) -> Image:
    if isinstance(given, Image):
        return given
    if isinstance(given, str) or io.library_of(given):
        drawing = io.read_drawing(given)
        return io.read(given) if isinstance(given, str) and _is_quantised(drawing) else drawing
    array = np.asarray(given)
    rgb = array.shape[:-1] == onto.shape and array.shape[-1] in (3, 4)
    if array.dtype.kind not in "buif" or not (rgb or array.shape == onto.shape):
        raise InputError(
            f"the {role} are {array.dtype} of shape {array.shape}, "
            f"but the image needs numbers of shape {onto.shape}"
        )
    if not rgb:
        return Image(array)
    return Image(
        array[..., :3], 3, colour=True, opacity=array[..., 3] if array.shape[-1] > 3 else None
    )


def _is_picture(drawing: Image) -> bool:
    """Whether a paint program may have saved it, and not a tool that knows of labels."""
    return drawing.source is not None and drawing.ndim == 2 and not drawing.medical


def _is_quantised(drawing: Image) -> bool:
    """Whether it may be a palette picture whose indices stand for colours, and not for labels."""
    if drawing.colour or drawing.array.dtype != np.uint8 or not _is_picture(drawing):
        return False
    counts = np.bincount(drawing.array.ravel())
    return bool(counts.argmax() > 0 or np.count_nonzero(counts) > _MOST_INDICES)


def _with_channels(array: NDArray[Any], onto: Image) -> NDArray[Any]:
    return array.reshape(*onto.shape, -1)


def write_strokes(
    scratch: Path, folder: Path, found: Partition, image: Image, settings: Settings
) -> Settings:
    """Write the strokes that would otherwise be lost, and return settings that name them.

    Those are arrays, and the files that an earlier result in `folder` wrote.
    """
    files = {}
    for role, strokes in (("seeds", found.seeds), ("corrections", found.corrections)):
        if strokes is None:
            continue
        name, given = f"drawn_{role}", getattr(settings, role)
        own = Path(given).resolve().parent == folder.resolve() and Path(given).name.startswith(name)
        if own or given.startswith(IN_MEMORY):
            path = io.write_map(scratch, name, strokes, image, kind="labels", tissues=found.tissues)
            files[role] = str(folder / path.name)
    return settings.model_copy(update=files)
