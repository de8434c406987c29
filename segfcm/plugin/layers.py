"""Images and results as napari's layer tuples, upright and in true scale."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap, DirectLabelColormap
from numpy.typing import NDArray

from segfcm import Image
from segfcm.palette import LESION_COLOUR, palette, structure_palette
from segfcm.pipeline.auxiliary import all_channels
from segfcm.view.window import spread, usual_ends

LayerData = tuple[NDArray[Any], dict[str, Any], str]
Placement = dict[str, Any]
"""The keywords that put a layer in napari's world."""

IMAGE, ROLE, RECORD = "segfcm image", "segfcm role", "segfcm record"
"""Keys of a layer's metadata: its `Image`, what it shows of a result, and that result's file."""
TISSUES = "segfcm tissues"
"""The key of the names from which a layer took its colours."""
STROKES = ("seeds", "corrections")


def placement(image: Image) -> Placement:
    """The voxels' size, with a patient's axes turned as radiologists hang them."""
    steps = np.array(image.geometry.steps(image.ndim))
    if image.geometry.oriented:
        # napari draws down and to the right, which is to be inferior, posterior and left.
        axes = image.affine[:3, : image.ndim].T[::-1]
        steps *= -np.sign(axes[range(image.ndim), np.abs(axes).argmax(axis=1)])
    ends = np.abs(steps) * (np.array(image.shape) - 1)
    units = {"units": ("mm",) * image.ndim} if image.spacing else {}
    return {"scale": tuple(steps), "translate": tuple(ends * (steps < 0)), **units}


def image_layers(image: Image, name: str) -> list[LayerData]:
    """One layer for a grey or a colour image, and else one for each channel."""
    options = {**placement(image), "metadata": {IMAGE: image}, "rgb": image.colour}
    if image.colour:
        return [(image.array, {**options, "name": name}, "image")]
    colours = "gray_r" if image.acquisition.inverted else "gray"
    layers: list[LayerData] = []
    for number, channel in enumerate(all_channels(image), 1):
        own = {"name": name if image.channels == 1 else f"{name}, channel {number}"}
        shown = {"colormap": colours, "visible": number == 1, **_window(channel, image.valid)}
        layers.append((channel, options | own | shown, "image"))
    return layers


def _window(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> dict[str, Any]:
    where = spread(values.shape)
    ends = usual_ends(values[where][... if valid is None else valid[where]].astype(float))
    return {"contrast_limits": tuple(ends)} if len(ends) and ends[0] < ends[1] else {}


def result_layers(
    labels: NDArray[Any],
    memberships: Sequence[NDArray[Any]],
    maps: Mapping[str, NDArray[Any]],
    tissues: Sequence[str | None],
    place: Placement,
) -> list[LayerData]:
    """Each membership, the labels, and the further maps. Only labels and lesions start visible."""
    colours, layers = palette(tissues), []
    for label, (membership, tissue) in enumerate(zip(memberships, tissues, strict=True), 1):
        layers.append(_soft_layer(f"membership {label}", membership, colours[label], place))
        layers[-1][1]["name"] += f": {tissue}" if tissue else ""
    layers.append(_label_layer("labels", labels, colours, place, opacity=0.45))
    layers = [_coloured_by(tissues, layer) for layer in layers]
    for name, array in maps.items():
        if array.dtype.kind != "f":
            own = structure_palette() if name == "structures" else None
            layers.append(_label_layer(name, array, own, place, visible=False))
        elif name == "lesions":
            layers.append(_soft_layer(name, array, LESION_COLOUR, place, visible=True))
        elif array.shape == labels.shape:
            layers.append(_layer("image", name, array, place, visible=False, **_window(array)))
    return layers


def stroke_layer(
    role: str, strokes: NDArray[Any], tissues: Sequence[str | None], place: Placement
) -> LayerData:
    """A layer to paint "seeds" or "corrections" on, in the colours of the labels."""
    layer = _label_layer(role, strokes.astype(np.uint8), palette(tissues), place, opacity=1)
    return _coloured_by(tissues, layer)


def _coloured_by(tissues: Sequence[str | None], layer: LayerData) -> LayerData:
    layer[1]["metadata"][TISSUES] = list(tissues) if any(tissues) else []
    return layer


def _label_layer(
    name: str, labels: NDArray[Any], colours: NDArray[Any] | None, place: Placement, **options: Any
) -> LayerData:
    """With `colours`, (256, 3), or else napari's own."""
    if colours is not None:
        table: dict[int | None, Any] = {k: (*each / 255, 1) for k, each in enumerate(colours)}
        clear = dict.fromkeys((0, None), "transparent")
        options["colormap"] = DirectLabelColormap(color_dict=table | clear)
    return _layer("labels", name, labels, place, **options)


def _soft_layer(
    name: str, values: NDArray[Any], colour: Any, place: Placement, visible: bool = False
) -> LayerData:
    rgb = np.divide(colour, 255)
    ramp = Colormap([(*rgb, 0), (*rgb, 1)], name="segfcm #{:02X}{:02X}{:02X}".format(*colour))
    return _layer(
        "image", name, values, place, colormap=ramp, contrast_limits=(0, 1), visible=visible
    )


def _layer(kind: str, name: str, data: NDArray[Any], place: Placement, **options: Any) -> LayerData:
    if kind == "image":
        options["rgb"] = False
    return data, {"name": name, "metadata": {ROLE: name}, **place, **options}, kind
