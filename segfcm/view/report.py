"""One result as HTML: report.html, and what a notebook shows."""

import base64
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from isal import isal_zlib
from markupsafe import Markup
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.parallel import map_threads
from segfcm.view.overlay import write_overlay
from segfcm.view.pages import data_url, render
from segfcm.view.planes import Plane
from segfcm.view.privacy import shown_settings, without_names
from segfcm.view.slicer import OPACITY, Slicer
from segfcm.view.viewable import Viewable
from segfcm.view.window import shade
from segfcm.view.words import ending, number

_MOST_VOXELS, _LONGEST_SIDE = 256**3, 2048
_LOSSLESS_VOXELS = 100_000


def write_report(path: Path, result: Viewable) -> None:
    """Write one self-contained page: a slice viewer, the clusters, warnings and settings."""
    slicer, strides = Slicer(result), _strides(result)
    defaults = Settings.model_validate({}).recorded()
    settings = [
        (key.replace("_", "-"), _setting(value), key == "preset" or value != defaults[key])
        for key, value in shown_settings(result.settings).items()
    ]
    page = render(
        "report.html",
        **_summary(result),
        settings=settings,
        window=slicer.window_note(),
        thinned=max(strides) > 1,
        opacity=OPACITY,
        planes=[_layout(slicer, plane, strides) for plane in slicer.planes],
        # Only numbers and base 64, so the search for characters to escape can be spared.
        voxels=Markup(json.dumps(_voxels(slicer, strides))),
    )
    Path(path).write_text(page, "utf-8", "replace", newline="\n")


def notebook_html(result: Viewable) -> str:
    """The overlay, the cluster table and the warnings, as a fragment with no script."""
    write_overlay(picture := io.BytesIO(), result)
    overlay = data_url(picture.getvalue(), "image/png")
    return render("notebook.html", **_summary(result), overlay=overlay)


def _summary(result: Viewable) -> dict[str, Any]:
    image = result.image
    facts = {
        "Preset": result.settings.preset + (f" ({result.contrast})" if result.contrast else ""),
        "Grid": " \N{MULTIPLICATION SIGN} ".join(map(str, image.shape[::-1])),
    }
    if image.spacing:
        steps = " \N{MULTIPLICATION SIGN} ".join(f"{step:.3g}" for step in image.spacing[::-1])
        facts["Spacing"] = f"{steps} mm"
    facts["Fit"] = ending(result.record)
    facts["Mean uncertainty"] = f"{result.mean_uncertainty():.3f}"
    ranges = np.ptp(result.centers, axis=0)
    if image.colour:
        ranges[:] = result.centers.max()
    return {
        "facts": facts,
        "clusters": result.clusters,
        "centers": [" / ".join(map(number, center, ranges)) for center in result.centers],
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


def _strides(result: Viewable) -> list[int]:
    """Every how many voxels the page holds along each axis, the finest axis thinned first."""
    shape, steps = result.labels.shape, result.image.geometry.steps(result.labels.ndim)
    strides = [math.ceil(length / _LONGEST_SIDE) for length in shape]
    while np.ceil(np.divide(shape, strides)).prod() > _MOST_VOXELS:
        strides[int(np.multiply(steps, strides).argmin())] += 1
    return strides


def _layout(slicer: Slicer, plane: Plane, strides: list[int]) -> dict[str, Any]:
    """What the page needs to cut this plane from the thinned grid and put it on a canvas."""
    scale = slicer.scale(900, 1400) if plane.axis is None else slicer.scale(720, 720)
    held = [math.ceil(n / k) for n, k in zip(slicer.result.labels.shape, strides, strict=True)]
    jumps = [math.prod(held[axis + 1 :]) for axis in range(len(held))]
    count, jump, stride = (
        (1, 0, 1)
        if plane.axis is None
        else (held.pop(plane.axis), jumps.pop(plane.axis), strides[plane.axis])
    )
    return {
        "name": plane.name if plane.sides else "",
        "axis": "" if plane.axis is None else "zyx"[plane.axis],
        "sides": plane.sides,
        "widened": plane.widened(scale),
        "wide": plane.wide,
        "smooth": plane.smooth,
        "size": plane.size(scale),
        "placement": plane.placement(tuple(held), plane.size(scale)).T.ravel().round(6).tolist(),
        "shape": held,
        "jumps": [jump, *jumps],
        "count": count,
        "stride": stride,
        "start": slicer.middle(plane) // stride,
    }


def _voxels(slicer: Slicer, strides: list[int]) -> dict[str, Any]:
    """The grid, held once: the page cuts the other planes from it. Labels are kept exactly."""
    result, where = slicer.result, tuple(slice(None, None, stride) for stride in strides)
    labels = np.ascontiguousarray(result.labels[where])
    kind = "png" if labels.size <= _LOSSLESS_VOXELS else "jpeg"

    def encoded(levels: NDArray[np.uint8], quality: int) -> str:
        picture, content = PIL.Image.fromarray(np.ascontiguousarray(levels)), io.BytesIO()
        picture.save(content, kind, quality=quality, compress_level=1)
        return data_url(content.getvalue(), f"image/{kind}")

    def pictures(at: tuple[Any, ...]) -> tuple[str, str]:
        return encoded(slicer.levels(at), 88), encoded(shade(result.uncertainty(at), (0, 1)), 70)

    depths = range(0, len(result.labels), strides[0])
    slices = [where] if labels.ndim == 2 else [(z, *where[1:]) for z in depths]
    inputs, uncertainty = zip(*map_threads(pictures, slices), strict=True)
    return {
        "channels": 3 if slicer.channel is None else 1,
        "input": inputs,
        "uncertainty": uncertainty,
        "labels": base64.b64encode(isal_zlib.compress(labels.data, 1)).decode(),
    }
