"""The layers in a viewer that belong to one image: its strokes and its result."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari import layers
from napari.components import ViewerModel
from numpy.typing import NDArray

import segfcm
from segfcm.io.arrays import from_array, with_spacing
from segfcm.plugin.layers import (
    IMAGE,
    ROLE,
    STROKES,
    TISSUES,
    LayerData,
    result_layers,
    stroke_layer,
)

_OWNER = "segfcm owner"


@dataclass(frozen=True)
class Scene:
    """An image layer and its viewer."""

    viewer: ViewerModel
    source: layers.Image

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.level_shapes[0][: self.source.ndim])

    def image(self) -> segfcm.Image:
        """The layer as an image, with its file's header if the file holds just these values."""
        layer = self.source
        if IMAGE in layer.metadata:
            return layer.metadata[IMAGE]
        array = np.asarray(layer.data[0] if layer.multiscale else layer.data)
        array = array[..., :3] if layer.rgb else array
        spacing = None if (layer.scale == 1).all() else _millimetres(layer)
        if layer.source.path:
            with suppress(segfcm.InputError):
                if np.array_equal((read := segfcm.read(layer.source.path)).array, array):
                    return read if spacing is None else with_spacing(read, spacing)
        return from_array(array, spacing=spacing, channel_axis=-1 if layer.rgb else None)

    def parts(self) -> dict[str, layers.Layer]:
        """Its layers by role. Those of an opened result count if they have the image's shape."""
        own = self.source.unique_id
        return {
            layer.metadata[ROLE]: layer
            for layer in self.viewer.layers
            if ROLE in layer.metadata
            and layer.metadata.get(_OWNER, own) == own
            and layer.data.shape == self.shape
        }

    def strokes(self) -> dict[str, NDArray[Any] | None]:
        """A copy of each layer of strokes, which painting cannot change; None for an empty one."""
        drawn = {role: layer.data for role, layer in self.parts().items() if role in STROKES}
        return {role: data.copy() if data.any() else None for role, data in drawn.items()}

    def stroke_layer(
        self, role: str, tissues: Sequence[str | None], start: NDArray[Any] | None = None
    ) -> layers.Labels:
        """The layer for "seeds" or "corrections", which is made from `start` if there is none."""
        strokes = np.zeros(self.shape, np.uint8) if start is None else start
        data = stroke_layer(role, strokes, tissues, self._placement())
        if layer := self.parts().get(role):
            self._update(layer, data, values=False)
            return layer
        layer = self._add(data)
        layer.brush_size = max(round(max(self.shape) / 100), 3)
        return layer

    def show(self, result: segfcm.Result) -> None:
        """Put `result` in place of the last, keeping how each layer is shown and the brush."""
        tissues, stack = [cluster.tissue for cluster in result.clusters], self.viewer.layers
        active, old = stack.selection.active, self.parts()
        parts = (result.labels, list(result.memberships), result.maps, tissues, self._placement())
        for data in result_layers(*parts):
            if layer := old.pop(data[1]["metadata"][ROLE], None):
                self._update(layer, data)
            else:
                layer = self._add(data)
            layer.editable = False  # The next run would overwrite what is painted here.
        for role, layer in old.items():
            if role not in STROKES:
                stack.remove(layer)
        for role in STROKES:
            if role in old or getattr(result, role) is not None:
                self.stroke_layer(role, tissues, getattr(result, role))
        self._raise_in_order(["labels", *result.maps, *STROKES])
        if active in stack and stack.selection.active is not active:
            stack.selection.active = active

    def _raise_in_order(self, roles: list[str]) -> None:
        stack, parts = self.viewer.layers, self.parts()
        top = [parts[role] for role in roles if role in parts]
        if list(stack)[-len(top) :] != top:
            for layer in top:
                stack.move(stack.index(layer), len(stack))

    def _placement(self) -> dict[str, Any]:
        names = ("scale", "translate", "rotate", "shear", "affine", "units")
        return {name: getattr(self.source, name) for name in names}

    def _add(self, data: LayerData) -> layers.Layer:
        values, options, kind = data
        options["metadata"][_OWNER] = self.source.unique_id
        return self.viewer.add_layer(layers.Layer.create(values.copy(), options, kind))

    def _update(self, layer: layers.Layer, data: LayerData, *, values: bool = True) -> None:
        """Change no more than needed: a new array or colour map makes napari redo much."""
        array, options, _ = data
        if values and layer.data.dtype == array.dtype and layer.data.flags.writeable:
            layer.data[...] = array
            layer.refresh(extent=False)
        elif values:
            layer.data = array.copy()
        if layer.metadata.get(TISSUES) != options["metadata"].get(TISSUES):
            layer.name, layer.colormap = options["name"], options["colormap"]
        layer.metadata.update(options["metadata"] | {_OWNER: self.source.unique_id})


def _millimetres(layer: layers.Image) -> list[float]:
    """The size of a voxel. A scale with no unit of length is taken to be in millimetres."""
    return [
        abs(step) * ((1 * unit).m_as("mm") if unit.is_compatible_with("mm") else 1)
        for step, unit in zip(layer.scale, layer.units, strict=True)
    ]
