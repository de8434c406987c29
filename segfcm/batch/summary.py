"""The rows of a batch, and summary.csv."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segfcm.view.spreadsheet import path_cell, text_cell

Row = dict[str, Any]
"""A case's cells by column."""

_FIRST = ("case", "status", "error", "warnings", "seconds", "preset", "clusters")
_NUMBERED = re.compile(r"(tissue|center|count|size|share|dice|hausdorff95)_(-?\d+|unit)")
_SCORES = ("mean_dice", "rand_index", "covering", "variation_of_information")
_ORDER = (
    *("subject", "session", "tissue", "center", "count", "size", "share", "mean_uncertainty"),
    None,  # The measures and the columns by tissue, in order of name.
    *(*_SCORES, "dice", "hausdorff95"),
)
_SIZE_COLUMNS = {"mL": "volume_ml", "mm²": "area_mm2"}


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
    total = max(sum(cluster["count"] for cluster in clusters), 1)
    by_tissue = Counter[str]()  # Several clusters may have one name.
    for cluster in clusters:
        center, share = cluster["center"], cluster["count"] / total
        cells = {**cluster, "center": center[0] if len(center) == 1 else center, "share": share}
        for column in ("tissue", "center", "count", "size", "share"):
            row[f"{column}_{cluster['label']}"] = cells[column]
        if cluster["tissue"]:
            tissue = re.sub(r"\W+", "_", cluster["tissue"].lower())
            if cluster["size_unit"]:
                by_tissue[f"{tissue}_{_SIZE_COLUMNS[cluster['size_unit']]}"] += cluster["size"]
            by_tissue.update({f"{tissue}_voxels": cluster["count"], f"{tissue}_share": share})
    return row | {
        "mean_uncertainty": record["mean_uncertainty"],
        **record.get("measures", {}),
        **by_tissue,
    }


def blank_row(name: str, status: str, error: str = "") -> Row:
    """The row of a case that has no result, with the subject and session that its name gives."""
    row = dict.fromkeys(_FIRST) | {"case": name, "status": status, "error": error, "warnings": ""}
    for column, entity in (("subject", "sub"), ("session", "ses")):
        # With its "sub-", a label such as 007 stays text, and matches participants.tsv.
        if found := re.findall(rf"(?:^|[/_])({entity}-[A-Za-z0-9+]+)(?=[/_.]|$)", name):
            row[column] = found[-1]
    return row


def score_cells(labels: Any, truth: Any, spacing: tuple[float, ...] | None) -> Row:
    """The scores of a case. Those of one class carry its value in the truth."""
    from segfcm.metrics import score

    scores = score(labels, truth, spacing=spacing)
    cells = {name: getattr(scores, name) for name in _SCORES}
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
            cells = (_cell(row.get(column)) for column in columns[1:])
            table.writerow([path_cell(row["case"]), *cells])


def _column_order(column: str) -> tuple[int, float, str]:
    if numbered := _NUMBERED.fullmatch(column):
        kind, number = numbered.groups()
        return _ORDER.index(kind), math.inf if number == "unit" else int(number), ""
    return _ORDER.index(column if column in _ORDER else None), 0, column


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    return text_cell(value) if isinstance(value, str) else value
