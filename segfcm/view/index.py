"""index.html: the cases of a batch on one page, those that need a look first."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from PIL.PngImagePlugin import PngImageFile

from segfcm.errors import InputError
from segfcm.palette import palette
from segfcm.view.overlay import LABELLED_BOX
from segfcm.view.pages import render
from segfcm.view.privacy import without_names
from segfcm.view.review import Figures, review
from segfcm.view.spreadsheet import path_cell
from segfcm.view.words import measure_heading

_THUMBNAIL = (256, 104)
_MOST_COLUMNS = 4


@dataclass(frozen=True)
class IndexCase:
    """One case of a batch.

    Attributes
    ----------
    name : str
        What the page calls it.
    folder : Path
        Where its result.json and overlay.png are.
    error : str, optional
        Why it failed, if it did.
    """

    name: str
    folder: Path
    error: str | None = None


@dataclass(frozen=True)
class _Row:
    name: str
    error: str | None = None
    figures: Figures | None = None
    warnings: tuple[str, ...] = ()
    folder: str = ""
    """A relative URL."""
    page: str = ""
    crop: tuple[int, ...] = ()
    """The thumbnail's width and height, then the left, top, width and height of overlay.png."""
    fingerprint: str = ""
    """Changes with the result, so that a verdict on an earlier one does not carry over."""

    @property
    def cell(self) -> str:
        """The name as summary.csv has it."""
        return path_cell(self.name)

    def urgency(self) -> tuple[float, bool]:
        return self.figures.severity if self.figures else float("inf"), bool(self.warnings)


def write_index(output_folder: Path, cases: Iterable[IndexCase]) -> Path:
    """Write the page on which the cases of a batch are reviewed.

    Each thumbnail is a part of the case's own overlay.png, which the browser loads when it comes
    into view. No picture is decoded here.

    Parameters
    ----------
    output_folder : Path
        The batch's output folder.
    cases : iterable of IndexCase
        The finished and the failed cases.

    Returns
    -------
    Path
        `output_folder/index.html`.

    Examples
    --------
    >>> write_index(Path("out"), [IndexCase("a.png", Path("out/a.png"))])  # doctest: +SKIP
    """
    path = Path(output_folder) / "index.html"
    rows = [_row(case, path.parent) for case in sorted(cases, key=lambda case: case.name)]
    finished = [row.figures for row in rows if row.figures]
    main = review(finished)
    columns = main[0].names if main and len(main[0].names) <= _MOST_COLUMNS else ()
    measured = sorted({name for case in finished for name in case.measures})
    page = render(
        "index.html",
        rows=sorted(rows, key=_Row.urgency, reverse=True),
        columns=columns,
        colours=palette(columns),
        measures={name: measure_heading(name) for name in measured},
        unit=main[0].unit if main else None,
        thumbnail=max([60, *(row.crop[0] for row in rows if row.crop)]),
        failed=sum(row.figures is None for row in rows),
        warned=sum(bool(row.warnings) for row in rows),
        unusual=sum(bool(case.findings) for case in finished),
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
            Figures.of(record),
            tuple(without_names(text) for text in record["warnings"] if "converge" not in text),
            quote(os.fsencode(os.path.relpath(case.folder, output_folder).replace(os.sep, "/"))),
            "report.html" if "report.html" in record["outputs"] else "overlay.png",
            _crop(Path(case.folder, "overlay.png")),
            _fingerprint(case.name, record["outputs"]),
        )
    except (OSError, SyntaxError, ValueError, LookupError, TypeError):
        return _Row(case.name, "its result is missing or damaged; run the case again")


def _fingerprint(name: str, outputs: dict[str, str]) -> str:
    maps = [
        digest for file, digest in outputs.items() if file not in ("overlay.png", "report.html")
    ]
    return hashlib.sha256(json.dumps([name, sorted(maps)]).encode()).hexdigest()[:16]


def _crop(overlay: Path) -> tuple[int, ...]:
    with PngImageFile(overlay) as picture:
        box = picture.info.get(LABELLED_BOX)
        left, top, width, height = map(int, box.split()) if box else (0, 0, *picture.size)
        scale = min(_THUMBNAIL[0] / width, _THUMBNAIL[1] / height)
        return tuple(round(scale * n) for n in (width, height, -left, -top, *picture.size))
