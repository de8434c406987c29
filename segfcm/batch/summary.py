"""The rows of a batch, and summary.csv."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]
"""A case's cells by column."""

_FIRST = ("case", "status", "error", "warnings", "seconds", "preset", "clusters")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER_OR_DATE = re.compile(
    r"(?i)true|false|(?:[\W\d]|[et]\b|[et](?=\d)|[ap]m\b"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+)*+"
)


def row_of(name: str, record: dict[str, Any], notes: Sequence[str]) -> Row:
    """The row of a finished case, from its result.json."""
    clusters = record["clusters"]
    row = blank_row(name, "ok") | {
        "warnings": " | ".join([*notes, *record["warnings"]]),
        "preset": record["settings"]["preset"],
        "clusters": len(clusters),
        "center_unit": record["unit"],
        "size_unit": clusters[0]["size_unit"],
    }
    for cluster in clusters:
        center = cluster["center"]
        cells = {**cluster, "center": center[0] if len(center) == 1 else center}
        for column in ("tissue", "center", "count", "size"):
            row[f"{column}_{cluster['label']}"] = cells[column]
    return row | {"mean_uncertainty": record["mean_uncertainty"]}


def blank_row(name: str, status: str, error: str = "") -> Row:
    return dict.fromkeys(_FIRST) | {"case": name, "status": status, "error": error, "warnings": ""}


def score_cells(labels: Any, truth: Any, spacing: tuple[float, ...] | None) -> Row:
    """The scores of a case. Those of one class carry its value in the truth."""
    from segfcm.metrics import score

    scores = score(labels, truth, spacing=spacing)
    overall = ("mean_dice", "rand_index", "covering", "variation_of_information")
    cells = {name: getattr(scores, name) for name in overall}
    for each in scores.classes:
        cells |= {f"dice_{each.truth}": each.dice, f"hausdorff95_{each.truth}": each.hausdorff95}
    return cells


def write_summary(path: Path, rows: Sequence[Row]) -> None:
    """Write the rows so that a spreadsheet shows names as they are and runs none as a formula."""
    used = dict.fromkeys(key for row in rows for key, value in row.items() if value is not None)
    columns = [*_FIRST, *sorted((key for key in used if key not in _FIRST), key=_column_order)]
    # Excel needs the byte order mark to take the file as UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(columns)
        for row in rows:
            name = row["case"]
            if not name[0].isalnum() or _NUMBER_OR_DATE.fullmatch(name):
                name = f"./{name}"  # The same path, and plainly text.
            table.writerow([name, *(_cell(row.get(column)) for column in columns[1:])])


def _column_order(column: str) -> tuple[int, int, float]:
    kind, _, number = column.rpartition("_")
    kinds = ("tissue", "center", "count", "size", "dice", "hausdorff95")
    if kind not in kinds:
        return 1, 0, 0
    place = kinds.index(kind)
    return 2 * (place > 3), place, math.inf if number == "unit" else int(number)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
