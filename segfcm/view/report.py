"""One result as HTML: report.html, and what a notebook shows."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from segfcm.anatomy.names import STRUCTURE_NAMES
from segfcm.config import Settings
from segfcm.palette import structure_palette
from segfcm.view.marks import marks_of
from segfcm.view.overlay import write_overlay
from segfcm.view.pages import data_url, render
from segfcm.view.planes import Plane
from segfcm.view.privacy import shown_settings, without_names
from segfcm.view.slicer import OPACITY, Slicer
from segfcm.view.viewable import Viewable
from segfcm.view.voxels import packed_voxels, strides_of
from segfcm.view.words import amount, ending, measure_heading, number

_MOST_OTHER_CHANNELS = 2


def write_report(path: Path, result: Viewable) -> None:
    """Write one self-contained page: a slice viewer, the clusters, warnings and settings.

    The page loads nothing else, and names no file or patient.

    Parameters
    ----------
    path : Path
        The HTML file.
    result : Result
        What to show.

    Examples
    --------
    >>> view.write_report("report.html", result)  # doctest: +SKIP
    """
    slicer, strides = Slicer(result), strides_of(result)
    first_other = 1 if slicer.channel == 0 else result.image.channels
    others = range(first_other, slicer.channels)[:_MOST_OTHER_CHANNELS]
    slicers = [slicer, *(Slicer(result, channel=channel) for channel in others)]
    defaults = Settings.model_validate({}).recorded()
    settings = [
        (key.replace("_", "-"), _setting(value), key == "preset" or value != defaults[key])
        for key, value in shown_settings(result.settings).items()
    ]
    geometry = result.image.geometry
    page = render(
        "report.html",
        **_summary(slicer),
        settings=settings,
        window=slicer.window_note(),
        thinned=max(strides) > 1,
        opacity=OPACITY,
        marks=marks_of(result),
        structures=_structures(result),
        colour=slicer.channel is None,
        channels=[each.channel for each in slicers],
        units=[each.unit or "" for each in slicers],
        affine=geometry.affine[:3].tolist() if geometry.oriented else None,
        planes=[_layout(slicer, plane, strides) for plane in slicer.planes],
        # It holds only numbers and base 64, so there is nothing to escape.
        voxels=Markup(packed_voxels(slicers, strides)),
    )
    Path(path).write_text(page, "utf-8", "replace", newline="\n")


def notebook_html(result: Viewable) -> str:
    """Describe a result as a notebook shows it.

    Parameters
    ----------
    result : Result
        What to show.

    Returns
    -------
    str
        An HTML fragment with the overlay, the cluster table and the warnings, and no script.
    """
    write_overlay(picture := io.BytesIO(), result)
    overlay = data_url(picture.getvalue(), "image/png")
    return render("notebook.html", **_summary(Slicer(result)), overlay=overlay)


def _summary(slicer: Slicer) -> dict[str, Any]:
    result, image = slicer.result, slicer.result.image
    facts = {
        "Preset": result.settings.preset + (f" ({result.contrast})" if result.contrast else ""),
        "Grid": " \N{MULTIPLICATION SIGN} ".join(map(str, image.shape[::-1])),
    }
    if image.spacing:
        steps = " \N{MULTIPLICATION SIGN} ".join(f"{step:.3g}" for step in image.spacing[::-1])
        facts["Spacing"] = f"{steps} mm"
    facts["Fit"] = ending(result.record)
    facts["Mean uncertainty"] = f"{result.mean_uncertainty():.3f}"
    for name, value in result.measures.items():
        heading, unit = measure_heading(name)
        facts[heading] = f"{number(value)} {unit}" if unit else number(value, value)
    known = np.array([cluster.center for cluster in result.clusters if cluster.center])
    ranges = np.ptp(known, axis=0)
    if image.colour:
        ranges[:] = known.max()
    return {
        "facts": facts,
        "clusters": result.clusters,
        "colours": slicer.colours[: len(result.clusters) + 1],
        "centers": [" / ".join(map(number, each.center, ranges)) for each in result.clusters],
        "unit": "R / G / B" if image.colour and len(ranges) == 3 else image.acquisition.unit,
        "element": "Pixels" if image.ndim == 2 else "Voxels",
        "total": max(sum(cluster.count for cluster in result.clusters), 1),
        "warnings": [without_names(warning) for warning in result.warnings],
    }


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}={_setting(item)}" for key, item in value.items()]
    if isinstance(value, list):
        nested = any(isinstance(item, list) for item in value)
        return ("; " if nested else ", ").join(map(_setting, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "not set" if value is None else str(value).removesuffix(".0")


def _structures(result: Viewable) -> list[dict[str, Any]]:
    """The number, name, colour and size of each brain structure that was found."""
    if "structures" not in result.maps:
        return []
    numbers, colours = result.maps["structures"], structure_palette()
    counts = np.bincount(numbers[numbers > 0])
    return [
        {
            "number": found,
            "name": STRUCTURE_NAMES.get(found, f"structure {found}"),
            "colour": colours[found].tolist(),
            "size": amount(counts[found], result.clusters),
        }
        for found in np.flatnonzero(counts).tolist()
    ]


def _layout(slicer: Slicer, plane: Plane, strides: list[int]) -> dict[str, Any]:
    """What the page needs to cut this plane from the thinned grid and put it on a canvas."""
    scale, shape = slicer.scale(720, 720), slicer.result.labels.shape
    held = [math.ceil(length / stride) for length, stride in zip(shape, strides, strict=True)]
    rows, columns = (axis for axis in range(len(held)) if axis != plane.axis)
    placement = plane.placement((held[rows], held[columns]), plane.size(scale))
    return {
        "name": plane.name if plane.sides else "",
        "axis": plane.axis,
        "rowAxis": rows,
        "columnAxis": columns,
        "count": 1 if plane.axis is None else held[plane.axis],
        "start": slicer.middle(plane) // strides[plane.axis or 0],
        "sides": plane.sides,
        "widened": plane.widened(scale),
        "wide": plane.wide,
        "smooth": plane.smooth,
        "size": plane.size(scale),
        "placement": placement.T.ravel().round(6).tolist(),
    }
