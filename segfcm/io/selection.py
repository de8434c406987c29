"""Choosing one image from an input that holds several series or volumes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from segfcm.errors import InputError

_LISTED = 12


class Choice(NamedTuple):
    """What the caller asks of a reader."""

    series: str | None = None
    volume: int | None = None
    labels: bool = False
    """Values are classes: a palette is not applied and slices are never blended."""
    fill_gaps: bool = False
    """Missing slices are interpolated instead of refused."""


class SeveralImagesError(InputError):
    """The input holds more than one image. The remedy follows the last semicolon."""


@dataclass(frozen=True)
class Series:
    """One stack of images, as far as the headers tell."""

    id: str
    """What `series=` takes; unique in its listing and safe as a folder name."""
    files: tuple[Path, ...] = field(default=(), repr=False)
    shape: tuple[int, ...] = ()
    """([z,] y, x) of one volume as stored; empty if the header is damaged."""
    volumes: int = 1
    number: int | None = None
    description: str = ""
    modality: str | None = None
    uid: str = field(default="", repr=False)
    key: Any = field(default=None, repr=False, compare=False)
    """How the reader finds this stack's frames in `files` again."""

    def __str__(self) -> str:
        words = (self.modality, self.description, " x ".join(map(str, self.shape)))
        return f"{self.id} ({', '.join(filter(None, words))})"


def pick_series(found: Sequence[Series], wanted: str | None, what: str = "series") -> int:
    """The index of the series that `wanted` names by id, UID or description."""
    matches = list(range(len(found)))
    if wanted is not None:
        matches = [at for at in matches if found[at].id == wanted] or [
            at
            for at, series in enumerate(found)
            if wanted.casefold() in (series.uid, series.description.casefold(), str(series.number))
        ]
    if len(matches) == 1:
        return matches[0]
    shown = [str(found[at]) for at in matches or range(len(found))]
    listing = "; ".join(shown[:_LISTED]) + (
        "; see 'segfcm info' for the rest" if len(shown) > _LISTED else ""
    )
    cause = f"holds {len(shown)} {what}" if matches else f"has no series {wanted!r}, only"
    raise SeveralImagesError(f"{cause}: {listing}; choose one with --series")


def pick_volume(count: int, wanted: int | None) -> int:
    """The index of the chosen one among `count` volumes."""
    if wanted is None and count > 1:
        raise SeveralImagesError(
            f"is 4-D, with {count} volumes (time points, echoes or the like); "
            f"choose one with --volume 0 to {count - 1}"
        )
    if not 0 <= (wanted or 0) < count:
        choices = f"0 to {count - 1}" if count > 1 else "0, or leave it out"
        raise InputError(f"has no volume {wanted}; give --volume {choices}")
    return wanted or 0
