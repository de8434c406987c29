"""Numbers and clusters as a reader wants them."""

import math
from collections.abc import Sequence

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
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def ending(record: Record) -> str:
    """How the fit ended."""
    steps = f"{record.iterations} iteration{'s' * (record.iterations != 1)}"
    endings = {"converged": f"converged in {steps}", "max_iter": f"stopped at {steps}"}
    return endings.get(record.stop, "a given model")


def size_of(cluster: Cluster, clusters: Sequence[Cluster]) -> str:
    """The cluster's area or volume; its share of the mask where the spacing is unknown."""
    if cluster.size is None:
        return percent(cluster.count / max(sum(each.count for each in clusters), 1))
    return f"{number(cluster.size)} {cluster.size_unit}"


def legend_of(clusters: Sequence[Cluster]) -> tuple[list[Cluster], str]:
    """The clusters that a legend has room for, and a note on the rest."""
    largest = sorted(clusters, key=lambda each: -each.count)[:_MOST_IN_LEGEND]
    rest = len(clusters) - len(largest)
    return sorted(largest, key=lambda each: each.label), f"and {rest} smaller" if rest else ""
