"""Matplotlib figures of one result, or of several side by side."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.fuzzy_sets import misfit
from segfcm.palette import ramp
from segfcm.view import charts
from segfcm.view.drawing import COLOURS, Slice, choose_slice
from segfcm.view.slicer import OPACITY, Slicer
from segfcm.view.viewable import Viewable
from segfcm.view.window import Window, usual_ends
from segfcm.view.words import legend_of

_CHARTS = {
    "histogram": charts.histogram,
    "convergence": charts.convergence,
    "counts": charts.counts,
}
_PICTURES: dict[str, Callable[[Slice, Axes], None]] = {
    "overlay": Slice.overlay,
    "contours": Slice.contours,
    "labels": partial(Slice.overlay, opacity=1),
    "input": Slice.input,
    "structures": Slice.structures,
}
_MAPS = ("uncertainty", "misfit", "map")
KINDS = (*_PICTURES, *_MAPS, "memberships", "stages", *_CHARTS)

_RAMP = ListedColormap(ramp() / 255)
_SIGNED = LinearSegmentedColormap.from_list("signed", [COLOURS[1], "white", COLOURS[2]])
_SPOTS = LinearSegmentedColormap.from_list("spots", [_RAMP(0.5, alpha=0), _RAMP(0.5)])
_MOST_COLUMNS = 5
_CHART_ASPECT = 1.9


def plot(
    result: Viewable,
    kind: str = "overlay",
    *,
    ax: Any = None,
    plane: str | None = None,
    index: int | None = None,
    window: Window | None = None,
    channel: int | None = None,
    opacity: float = OPACITY,
    values: ArrayLike | str | None = None,
    clusters: Sequence[int] | None = None,
    legend: bool = True,
) -> Any:
    """Draw a result with matplotlib.

    A volume is shown in three planes, unless `plane`, `index` or a single axes is given.

    Parameters
    ----------
    result : Result
        What to draw.
    kind : str
        "overlay", "contours", "labels", "input", "structures", "uncertainty", "misfit", "map",
        "memberships", "stages", "histogram", "convergence" or "counts".
    ax : Axes or array of Axes, optional
        Where to draw: as many axes as the figure has. By default a new figure is made.
    plane : str, optional
        "axial", "coronal" or "sagittal", or the array axis "z", "y" or "x".
    index : int, optional
        The slice, from 0. By default one near the middle of the mask.
    window : (float, float), optional
        The values drawn black and white, in the input's units.
    channel : int, optional
        The channel to draw in grey.
    opacity : float
        Of the labels, from 0 to 1.
    values : array_like or str, optional
        For "map": an array of the labels' shape, or a name in `result.maps`.
    clusters : sequence of int, optional
        For "memberships": the labels to draw.
    legend : bool
        Whether to add the legend or the colour bar.

    Returns
    -------
    Axes or ndarray of Axes
        An array where the figure has several.

    Examples
    --------
    >>> view.plot(result, "contours", plane="coronal", index=30)  # doctest: +SKIP
    """
    if kind not in KINDS:
        raise InputError(f"unknown kind of plot {kind!r}; choose from {', '.join(KINDS)}")
    if kind == "convergence" and not result.record.objectives:
        raise InputError("this result comes from a model or from seeds, so there is no fit to plot")
    if kind == "counts" and not result.record.count_scores:
        raise InputError("the number of clusters was given; use clusters='auto' to compare counts")
    if kind == "structures" and kind not in result.maps:
        raise InputError("this result has no structures; ask for them with maps=['structures']")
    slicer = Slicer(result, window, channel)
    if kind in _CHARTS:
        axes = _axes(ax, [_CHART_ASPECT])
        _CHARTS[kind](axes[0], slicer)
        if legend and kind == "histogram":
            axes[0].legend(fontsize="small", handlelength=1, edgecolor="none", framealpha=0.9)
        return axes[0]
    cuts = [choose_slice(slicer, plane, index, opacity)]
    if kind == "stages":
        return _stages(cuts[0], ax)
    if kind == "memberships":
        return _memberships(cuts[0], ax, clusters, legend)
    if plane is None and index is None and (ax is None or np.size(ax) > 1):
        cuts = [choose_slice(slicer, each.name, None, opacity) for each in slicer.planes]
    maps = _map_slices(cuts, kind, values) if kind in _MAPS else []
    heights = np.array([cut.plane.size(cut.scale)[1] for cut in cuts])
    fills = heights / heights.max()
    axes = _axes(ax, [cut.aspect * fill for cut, fill in zip(cuts, fills, strict=True)])
    if maps:
        _map(cuts, axes, maps, values if isinstance(values, str) else kind, legend)
    else:
        for cut, each in zip(cuts, axes, strict=True):
            _PICTURES[kind](cut, each)
        if legend and kind not in ("input", "structures"):
            _legend(cuts[0].legend(kind != "contours"), cuts[0], axes, own_figure=ax is None)
    for cut, each, fill in zip(cuts, axes, fills, strict=True):
        each.set_title(cut.caption, fontsize="medium")
        bottom, top = each.get_ylim()
        room = (bottom - top) * (1 / fill - 1) / 2  # All planes get one scale.
        each.set_ylim(bottom + room, top - room)
    return axes if len(axes) > 1 else axes[0]


def compare(
    results: Mapping[str, Viewable] | Sequence[Viewable],
    kind: str = "overlay",
    *,
    ax: Any = None,
    **options: Any,
) -> NDArray[Any]:
    """Draw several results side by side. Results on one grid show the same slice.

    Parameters
    ----------
    results : mapping of str to Result, or sequence of Result
        The keys of a mapping become titles.
    kind : str
        Any kind of `plot` that takes a single axes.
    ax : array of Axes, optional
        One axes for each result. By default a new figure is made.
    **options
        Those of `plot`.

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> view.compare({"plain": plain, "default": result}, "contours")  # doctest: +SKIP
    """
    named = results if isinstance(results, Mapping) else dict(enumerate(results, 1))
    if not named or kind in ("memberships", "stages"):
        raise InputError("compare needs at least one result, and a kind of plot with one axes")
    leader = next(iter(named.values()))
    place = options.get("plane"), options.get("index"), OPACITY
    cuts = [choose_slice(Slicer(result), *place) for result in named.values()]
    columns = math.ceil(len(named) / math.ceil(len(named) / (_MOST_COLUMNS - 1)))
    axes = _axes(ax, [_CHART_ASPECT if kind in _CHARTS else cut.aspect for cut in cuts], columns)
    for (name, result), each in zip(named.items(), axes, strict=True):
        same_grid = result.labels.shape == leader.labels.shape and np.allclose(
            result.image.affine, leader.image.affine
        )
        own = {**options, "index": cuts[0].index} if same_grid else options
        plot(result, kind, ax=each, **own)
        each.set_title(str(name), fontsize="medium", parse_math=False)
    return axes


def _axes(given: Any, aspects: list[float], columns: int | None = None) -> NDArray[Any]:
    """The given axes, or those of a new figure, as a flat array with one for each aspect."""
    if given is not None:
        if np.size(given) != len(aspects):
            raise InputError(f"this figure needs {len(aspects)} axes, but ax has {np.size(given)}")
        return np.ravel(given)
    from matplotlib import pyplot

    widths = np.clip(aspects[:columns], 0.4, 4).tolist()
    rows = math.ceil(len(aspects) / len(widths))
    height = min(3.8 if rows == 1 else 3.0, 11 / sum(widths))
    size = (sum(widths) * height + 0.7, rows * (height + 0.6))
    _, axes = pyplot.subplots(
        rows, len(widths), figsize=size, width_ratios=widths, layout="compressed", squeeze=False
    )
    for spare in axes.flat[len(aspects) :]:
        spare.remove()
    return axes.ravel()[: len(aspects)]


def _legend(handles: list[Any], cut: Slice, axes: NDArray[Any], own_figure: bool) -> None:
    """Put the legend beside a new figure, or under given axes, whose neighbours need the room."""
    style = {"frameon": False, "handlelength": 1, "fontsize": "small", "columnspacing": 1}
    if own_figure:
        figure = axes[-1].figure
        figure.set_figwidth(figure.get_figwidth() + 1.5)
        axes[-1].legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), **style)
    else:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        columns = 2 if len(handles) > 3 and cut.aspect >= 1 else 1
        axes[len(axes) // 2].legend(handles=handles, ncols=columns, **place, **style)


def _map(
    cuts: list[Slice], axes: NDArray[Any], slices: list[NDArray[Any]], label: str, legend: bool
) -> None:
    colours, ends = _SPOTS if label == "misfit" else _RAMP, (0.0, 1.0)
    inside = np.concatenate([s[cut.labels > 0] for s, cut in zip(slices, cuts, strict=True)])
    if label in ("regions", "objects"):
        slices = [np.where(each > 0, each % 15, np.nan) for each in slices]
        colours, ends, legend = ListedColormap(COLOURS[1:16]), (-0.5, 14.5), False
    elif (inside < -1e-4).any() or (inside > 1 + 1e-4).any():
        ends = tuple(usual_ends(inside.astype(float)))
    for cut, each, drawn in zip(cuts, axes, slices, strict=True):
        if label == "misfit":  # It is mostly 0, and a few spots mean nothing without the anatomy.
            cut.overlay(each, opacity=0)
        artist = cut.field(each, drawn, colours, ends)
    if legend:
        _colour_bar(artist, axes[-1], "" if label == "map" else label.replace("_", " "))


def _map_slices(cuts: list[Slice], kind: str, values: Any) -> list[NDArray[Any]]:
    slicer, result = cuts[0].slicer, cuts[0].slicer.result
    if kind == "uncertainty":
        return [result.uncertainty(cut.where) for cut in cuts]
    if kind == "misfit":
        channel_axis = -1 if result.image.channels > 1 else None
        values = misfit(result.image.array, result.memberships, channel_axis=channel_axis)
    elif isinstance(values, str) and values in result.maps:
        values = result.maps[values]
        values = values if values.ndim == result.labels.ndim else values[..., slicer.channel or 0]
    if np.shape(values) != result.labels.shape:
        names = ", ".join(result.maps) or "it has none"
        raise InputError(
            f"values must be an array of shape {result.labels.shape}, "
            f"or the name of one of the result's maps ({names})"
        )
    return [np.asarray(values)[cut.where] for cut in cuts]


def _memberships(cut: Slice, ax: Any, labels: Sequence[int] | None, legend: bool) -> NDArray[Any]:
    result = cut.slicer.result
    count = len(result.clusters)
    if labels is None:
        labels = [cluster.label for cluster in legend_of(result.clusters)[0]]
    if not len(labels) or not all(1 <= label <= count for label in labels):
        raise InputError(f"clusters must list labels from 1 to {count}, not {labels}")
    columns = math.ceil(len(labels) / math.ceil(len(labels) / _MOST_COLUMNS))
    axes = _axes(ax, [cut.aspect] * len(labels), columns)
    for label, each in zip(labels, axes, strict=True):
        artist = cut.field(each, result.memberships[label - 1][cut.where], _RAMP, (0, 1))
        each.set_title(result.clusters[label - 1].name, fontsize="medium")
    if legend:
        _colour_bar(artist, axes[columns - 1], "membership")
    return axes


def _stages(cut: Slice, ax: Any) -> NDArray[Any]:
    """Above, the image after each stage. Below, what that stage changed."""
    stages = cut.slicer.result.stages()
    axes = _axes(ax, [cut.aspect] * 2 * len(stages), max(len(stages), 2)).reshape(2, -1)
    before = None
    for (name, array), (above, below) in zip(stages.items(), axes.T, strict=True):
        after = cut.slicer.shown(array)[cut.where].reshape(*cut.labels.shape, -1).mean(axis=2)
        above.set_title(name, fontsize="medium")
        if before is None:
            cut.input(above)
            cut.stage(below, array)
            below.set_title("inside the mask", fontsize="medium")
        else:
            cut.stage(above, array)
            change = after - before
            below.set_title("change" if change.any() else "no change", fontsize="medium")
            reach = np.abs(usual_ends(change[cut.labels > 0])).max(initial=0) or 1
            _colour_bar(cut.field(below, change, _SIGNED, (-reach, reach)), below, "", under=True)
        before = after
    return axes


def _colour_bar(artist: Any, beside: Axes, label: str, *, under: bool = False) -> None:
    """A bar that is as long as the picture, whatever its aspect."""
    place = beside.inset_axes((0.1, -0.06, 0.8, 0.03) if under else (1.04, 0, 0.04, 1))
    orientation = "horizontal" if under else "vertical"
    bar = beside.figure.colorbar(artist, cax=place, label=label, orientation=orientation)
    bar.ax.tick_params(labelsize="small")
    bar.ax.spines[:].set_visible(False)
