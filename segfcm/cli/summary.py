"""What the command prints of a result."""

from typing import TYPE_CHECKING

from segfcm.cli.console import say, table
from segfcm.view.words import measure_heading

if TYPE_CHECKING:
    from segfcm.api.result import Result


def summarise(result: "Result") -> None:
    """Print the preset, the table of clusters, the measures and the warnings."""
    image, clusters, reason = result.image, result.clusters, result.job.preset_reason
    contrast = f" ({result.contrast})" if result.contrast else ""
    say(f"Preset: {result.settings.preset}{contrast}" + (f", since {reason}" if reason else ""))
    unit, total = image.acquisition.unit, sum(cluster.count for cluster in clusters)
    columns = {
        "label": [str(cluster.label) for cluster in clusters],
        "tissue": [cluster.tissue or "" for cluster in clusters],
        f"centre ({unit})" if unit else "centre": [_center(each.center) for each in clusters],
        "pixels" if image.ndim == 2 else "voxels": [f"{cluster.count:,}" for cluster in clusters],
        "share": [f"{cluster.count / total:.1%}" for cluster in clusters],
        clusters[0].size_unit or "": [_number(each.size) for each in clusters],
    }
    shown = [[title, *cells] for title, cells in columns.items() if any(cells)]
    table(list(zip(*shown, strict=True)), left=2 if result.tissues else 1)
    for name, value in result.measures.items():
        heading, unit = measure_heading(name)
        say(f"{heading}: {_number(value)} {unit}".rstrip())
    for warning in result.warnings:
        say(f"Note: {warning}")


def _center(values: tuple[float, ...]) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:4]) + ", ..." * (len(values) > 4)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.1f}" if value >= 10 else f"{value:.3g}"
