"""`segfcm info INPUT`: what a file or folder holds, and how it would be segmented."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from segfcm.cli.console import say, table
from segfcm.cli.flags import Parser, requested
from segfcm.errors import InputError

if TYPE_CHECKING:
    from segfcm.image import Image


def run(words: list[str]) -> int:
    parser = Parser("info", "Show the series, shape, spacing, range and preset of an input.")
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_settings(only=("series", "volume", "spacing", "fill_gaps"))
    flags = parser.parse_args(words)
    settings = requested(flags).settings()

    from segfcm import io

    found = io.list_series(flags.input) if settings.series is None else []
    if len(found) > 1:
        rows = [["series", "modality", "description", "shape", "volumes", "files"]]
        for each in found:
            sizes = (" x ".join(map(str, each.shape)), str(each.volumes), str(len(each.files)))
            rows.append([each.id, each.modality or "", each.description, *sizes])
        table(rows, left=3)
        say("Choose one with --series.")
        return 0
    read = partial(io.read, flags.input, **settings.reading)
    try:
        image = read()
    except InputError as several:
        if settings.volume is not None:
            raise
        image = read(volume=0)  # Any other fault is met again.
        say(f"{several}. Volume 0:")
    facts = {"series": str(found[0]) if found and found[0].modality else None, **_facts(image)}
    table([(name, fact) for name, fact in facts.items() if fact], left=2)
    for note in image.notes:
        say(f"Note: {note}")
    return 0


def _facts(image: "Image") -> dict[str, str | None]:
    import numpy as np

    from segfcm.config import request
    from segfcm.pipeline.choose import choose_preset, without_idle_colour

    values, header = image.array, image.acquisition
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    ends = f"{values.min():g} to {values.max():g} {header.unit or ''}" if values.size else "empty"
    spacing = image.spacing and " x ".join(f"{step:.4g}" for step in image.spacing) + " mm"
    choice = choose_preset(without_idle_colour(image, request({}).settings()))
    return {
        "format": image.source.format if image.source else None,
        "modality": " ".join(filter(None, (header.modality, header.contrast))),
        "shape": " x ".join(map(str, image.shape)) + f" ({', '.join('zyx'[-image.ndim :])})",
        "channels": "colour" if image.colour else str(image.channels),
        "type": str(image.array.dtype),
        "spacing": spacing or "unknown; give it with --spacing",
        "range": ends,
        "preset": f"{choice.preset}, since {choice.reason}",
    }
