"""Numbers and clusters as a reader wants them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from segfcm.partition import Cluster, Record

_MOST_IN_LEGEND = 15


def number(value: float, beside: float = 0.0) -> str:
    """`value` with the digits that matter in a number as large as `beside`, or as itself."""
    scale = abs(beside or value)
    if not (1e-4 <= scale < 1e12 and abs(value) < 1e12):
        return f"{value:.3g}"
    decimals = max(2 - math.floor(math.log10(scale)), 0)
    text = f"{round(value, decimals) + 0.0:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if beside and decimals else text


def percent(share: float) -> str:
    """A share from 0 to 1 in percent. One that is not 0 never reads as 0."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    """Such as "1 iteration" or "2,000 iterations"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def measure_heading(name: str) -> tuple[str, str]:
    """The heading and the unit of a measure: "lesion_volume_ml" gives "Lesion volume" and "mL"."""
    stem, _, suffix = name.rpartition("_")
    unit = {"ml": "mL", "mm2": "mm²", "percent": "%"}.get(suffix, "")
    return (stem if unit else name).replace("_", " ").capitalize(), unit


def ending(record: "Record") -> str:
    """How the fit ended."""
    steps = counted(record.iterations, "iteration")
    endings = {
        "converged": f"converged in {steps}",
        "max_iter": f"stopped at {steps}",
        "seeds": "cut out from the seeds",
    }
    return endings.get(record.stop, "a given model")


def amount(count: int, clusters: Sequence["Cluster"]) -> str:
    """The area or volume of `count` voxels; their share of the mask if the spacing is unknown."""
    share = count / max(sum(each.count for each in clusters), 1)
    if (unit := clusters[0].size_unit) is None:
        return percent(share)
    return f"{number(share * sum(each.size or 0 for each in clusters))} {unit}"


def legend_of(clusters: Sequence["Cluster"]) -> tuple[list["Cluster"], str]:
    """The clusters that a legend has room for, and a note on the rest."""
    largest = sorted(clusters, key=lambda each: -each.count)[:_MOST_IN_LEGEND]
    rest = len(clusters) - len(largest)
    return sorted(largest, key=lambda each: each.label), f"and {rest} smaller" if rest else ""
