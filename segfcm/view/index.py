"""index.html: the cases of a batch on one page, those that need a look first."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from PIL.PngImagePlugin import PngImageFile

from segfcm.errors import InputError
from segfcm.view.overlay import LABELLED_BOX
from segfcm.view.pages import render
from segfcm.view.privacy import without_names
from segfcm.view.review import Measures, review

_THUMBNAIL = (256, 104)
_MOST_COLUMNS = 4


@dataclass(frozen=True)
class IndexCase:
    """One case of a batch."""

    name: str
    folder: Path
    """Where its result.json and overlay.png are."""
    error: str | None = None


@dataclass(frozen=True)
class _Row:
    name: str
    error: str | None = None
    measures: Measures | None = None
    warnings: tuple[str, ...] = ()
    folder: str = ""
    """A relative URL."""
    page: str = ""
    crop: tuple[int, ...] = ()
    """The thumbnail's width and height, then the left, top, width and height of overlay.png."""

    def urgency(self) -> tuple[float, bool]:
        return self.measures.severity if self.measures else float("inf"), bool(self.warnings)


def write_index(output_folder: Path, cases: Iterable[IndexCase]) -> Path:
    """Write `index.html` into a batch's output folder, and return its path.

    Each thumbnail is a part of the case's own overlay.png, which the browser loads when it comes
    into view. No picture is decoded here.
    """
    path = Path(output_folder) / "index.html"
    rows = [_row(case, path.parent) for case in sorted(cases, key=lambda case: case.name)]
    main = review([row.measures for row in rows if row.measures])
    page = render(
        "index.html",
        rows=sorted(rows, key=_Row.urgency, reverse=True),
        columns=main[0].names if main and len(main[0].names) <= _MOST_COLUMNS else (),
        unit=main[0].unit if main else None,
        thumbnail=max([60, *(row.crop[0] for row in rows if row.crop)]),
        failed=sum(row.measures is None for row in rows),
        unusual=sum(bool(row.measures and row.measures.findings) for row in rows),
    ).encode("utf-8", "replace")
    try:
        (scratch := path.with_name(".segfcm-index")).write_bytes(page)
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); check the disk") from error
    return path


def _row(case: IndexCase, output_folder: Path) -> _Row:
    if case.error is not None:
        return _Row(case.name, without_names(case.error.removeprefix(f"{case.name}: ")))
    try:
        record = json.loads(Path(case.folder, "result.json").read_bytes())
        return _Row(
            case.name,
            None,
            Measures.of(record),
            tuple(without_names(text) for text in record["warnings"] if "converge" not in text),
            quote(os.fsencode(os.path.relpath(case.folder, output_folder).replace(os.sep, "/"))),
            "report.html" if "report.html" in record["outputs"] else "overlay.png",
            _crop(Path(case.folder, "overlay.png")),
        )
    except (OSError, SyntaxError, ValueError, LookupError, TypeError):
        return _Row(case.name, "its result is missing or damaged; run the case again")


def _crop(overlay: Path) -> tuple[int, ...]:
    with PngImageFile(overlay) as picture:
        box = picture.info.get(LABELLED_BOX)
        left, top, width, height = map(int, box.split()) if box else (0, 0, *picture.size)
        scale = min(_THUMBNAIL[0] / width, _THUMBNAIL[1] / height)
        return tuple(round(scale * n) for n in (width, height, -left, -top, *picture.size))
