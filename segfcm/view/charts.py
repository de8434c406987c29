"""Charts of a result: the histogram, the convergence and the choice of a cluster count."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from segfcm.view.drawing import COLOURS
from segfcm.view.slicer import Slicer
from segfcm.view.window import sample_index, usual_ends
from segfcm.view.words import ending, legend_of, number

_BINS = 96
_LUMA = (0.2126, 0.7152, 0.0722)


def histogram(ax: Axes, slicer: Slicer) -> None:
    """The input's values inside the mask, stacked by label, with a line at each centre."""
    result = slicer.result
    where = sample_index(result.labels, 500_000)
    labels = result.labels[where]
    values, labels = slicer.values[where][labels > 0].astype(float), labels[labels > 0]
    if slicer.channel is None:
        values, centers, name = values @ _LUMA, result.centers[:, :3] @ _LUMA, "lightness"
    else:
        centers = result.centers[:, slicer.channel]
        name = "intensity" if slicer.channels == 1 else f"channel {slicer.channel}"
    ends = np.append(usual_ends(values), centers[np.isfinite(centers)])
    low, width = ends.min() - 0.05 * np.ptp(ends), 1.1 * np.ptp(ends) / _BINS or 1
    bins = _BINS
    if (values % 1 == 0).all():  # Bins that hold unequal numbers of levels would look like a comb.
        low, bins = np.floor(low) - 0.5, int(_BINS * width / np.ceil(width)) + 2
        width = np.ceil(width)
    edges, below = low + width * np.arange(bins + 1), np.zeros(bins)
    listed = legend_of(result.clusters)[0]
    for cluster, center in zip(result.clusters, centers, strict=True):
        if np.isnan(center):  # A tissue that is absent.
            continue
        above = below + 100 * np.histogram(values[labels == cluster.label], edges)[0] / len(values)
        label = (
            f"{cluster.name}, centre {number(center, np.ptp(ends))}" if cluster in listed else None
        )
        colour = slicer.colours[cluster.label] / 255
        ax.stairs(above, edges, baseline=below, fill=True, color=colour, label=label)
        if label:
            ax.axvline(center, color="0.25", linewidth=1, linestyle="--")
        below = above
    _dress(ax, f"{name} ({slicer.unit})" if slicer.unit else name, "share of the mask (%)")
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1.25 * below.max()))


def convergence(ax: Axes, slicer: Slicer) -> None:
    """The objective at each iteration."""
    record = slicer.result.record
    ax.plot(range(1, record.iterations + 1), record.objectives, ".-", color=COLOURS[1])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(useOffset=False)
    ax.set_title(ending(record), fontsize="medium")
    _dress(ax, "iteration", "objective")


def counts(ax: Axes, slicer: Slicer) -> None:
    """The score of each number of clusters that was tried."""
    scores, chosen = slicer.result.record.count_scores, len(slicer.result.centers)
    ax.plot(list(scores), list(scores.values()), ".-", color=COLOURS[1])
    ax.axvline(chosen, color="0.25", linewidth=1, linestyle="--")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_title(f"{chosen} clusters chosen", fontsize="medium")
    _dress(ax, "clusters", "score (the least wins)")


def _dress(ax: Axes, across: str, up: str) -> None:
    ax.set(xlabel=across, ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
