"""The notebook viewer. Each change draws one slice, so its speed does not depend on the depth."""

import io
from typing import Any

import numpy as np

from segfcm.errors import needs_extra
from segfcm.palette import ramp
from segfcm.view.marks import draw_marks
from segfcm.view.overlay import panel
from segfcm.view.pages import render
from segfcm.view.planes import Plane
from segfcm.view.slicer import OPACITY, Slicer, tinted
from segfcm.view.viewable import Viewable
from segfcm.view.window import shade
from segfcm.view.words import amount


def explore(result: Viewable) -> Any:
    """Make a viewer for a notebook. It needs the `notebook` extra.

    Parameters
    ----------
    result : Result
        What to show.

    Returns
    -------
    ipywidgets.Box
        One slice, with controls for the plane, the slice, the opacity, the cluster and the map.

    Examples
    --------
    >>> view.explore(result)  # doctest: +SKIP
    """
    with needs_extra("notebook", "explore()"):
        import ipywidgets as widgets

    slicer, clusters = Slicer(result), result.clusters
    places = {plane.name: slicer.middle(plane) for plane in slicer.planes}
    plane = widgets.Dropdown(options=list(places), value=slicer.plane(None).name)
    index, opacity = widgets.IntSlider(), widgets.FloatSlider(OPACITY, max=1, step=0.05)
    cluster = widgets.Dropdown(options=[("all", 0), *((c.name, c.label) for c in clusters)])
    show = widgets.Dropdown(options=["labels", "membership", "uncertainty"])
    controls = {
        "plane": plane,
        "slice": index,
        "opacity": opacity,
        "cluster": cluster,
        "show": show,
    }
    picture = widgets.Image(format="jpeg", layout={"max_width": "100%", "object_fit": "contain"})
    key = widgets.HTML()

    def redraw(change: Any = None) -> None:
        places[plane.value] = index.value
        at = slicer.plane(plane.value), index.value
        picture.value = _frame(slicer, *at, opacity.value, cluster.value, show.value)

    def turn(change: Any = None) -> None:
        place = places[plane.value]
        with index.hold_trait_notifications():
            index.max, index.value = slicer.plane(plane.value).count - 1, place
        redraw()

    def explain(change: Any = None) -> None:
        sizes = [(each, amount(each.count, clusters)) for each in clusters]
        key.value = render(
            "key.html",
            shown=show.value,
            sizes=sizes,
            colours=slicer.colours,
            window=slicer.window_note(),
        )

    turn()
    explain()
    for name, control in controls.items():
        control.description = name
        control.observe(turn if control is plane else redraw, "value")
    show.observe(explain, "value")
    offered = list(controls.values())[2 if result.labels.ndim == 2 else 0 :]
    layout = {"flex_flow": "row wrap", "align_items": "flex-start"}
    return widgets.Box([picture, widgets.VBox([*offered, key])], layout=layout)


def _frame(
    slicer: Slicer, plane: Plane, index: int, opacity: float, cluster: int, show: str
) -> bytes:
    """One slice as a JPEG. `cluster` is a label, or 0 for all."""
    result, scale = slicer.result, slicer.scale(512, 512)
    where = plane.where(index, scale)
    labels, colours = result.labels[where], slicer.colours
    chosen = labels == cluster if cluster and show != "membership" else labels > 0
    if show != "labels":
        if show == "uncertainty":
            values = result.uncertainty(where)
        else:
            memberships = result.memberships[(slice(None), *where)]
            values = memberships[cluster - 1] if cluster else memberships.max(axis=0)
        labels, colours = np.maximum(shade(values, (0, 1)), 1), ramp()
    picture = slicer.input(plane, index, scale)
    if opacity:
        drawn = plane.draw(labels * chosen, scale, smooth=False)
        picture = tinted(picture, drawn, colours, opacity)
        if show == "labels":
            draw_marks(picture, result, colours, plane, index, scale)
    content = io.BytesIO()
    panel(picture, plane.sides, picture.height).save(content, "jpeg", quality=92, subsampling=0)
    return content.getvalue()
