"""One slice on one matplotlib axes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.palette import palette
from segfcm.view.marks import marks_of
from segfcm.view.planes import Plane
from segfcm.view.slicer import Slicer, blanked
from segfcm.view.words import amount, legend_of

COLOURS = palette() / 255
"""For lines and maps. Clusters take theirs from the slicer, which knows their tissues."""

_LETTER_PLACES = (
    (0.02, 0.5, "left", "center"),
    (0.98, 0.5, "right", "center"),
    (0.5, 0.98, "center", "top"),
    (0.5, 0.02, "center", "bottom"),
)


@dataclass(frozen=True)
class Slice:
    """A chosen slice. The axes count the finest voxel step, so a photograph keeps its pixels."""

    slicer: Slicer
    plane: Plane
    index: int
    opacity: float

    @cached_property
    def scale(self) -> float:
        return self.slicer.scale(900, 1600)

    @property
    def caption(self) -> str:
        return self.plane.caption(self.index, self.scale)

    @property
    def aspect(self) -> float:
        width, height = self.plane.size(self.scale)
        return width / height

    @cached_property
    def where(self) -> tuple[Any, ...]:
        return self.plane.where(self.index, self.scale)

    @cached_property
    def labels(self) -> NDArray[np.uint8]:
        return self.slicer.result.labels[self.where]

    def input(self, ax: Axes) -> None:
        self.show(ax, self.slicer.input(self.plane, self.index, self.scale))

    def overlay(self, ax: Axes, opacity: float | None = None) -> None:
        opacity = self.opacity if opacity is None else opacity
        self.show(ax, self.slicer.labelled(self.plane, self.index, self.scale, opacity))

    def structures(self, ax: Axes) -> None:
        self.show(ax, self.slicer.structures(self.plane, self.index, self.scale, self.opacity))

    def contours(self, ax: Axes) -> None:
        self.input(ax)
        # The lower label is drawn last, so a border is one line, in its colour.
        for label in np.unique(self.labels[self.labels > 0])[::-1]:
            self.outline(ax, self.labels == label, self.slicer.colours[label] / 255)

    def outline(self, ax: Axes, region: NDArray[np.bool_], colour: Any) -> None:
        inside = np.asarray(self.plane.draw(region * np.uint8(255), self.scale, smooth=True))
        if inside.min() < 127.5 < inside.max():
            place: dict[str, Any] = {"extent": self._extent, "origin": "upper"}
            ax.contour(inside, [127.5], colors=[colour], linewidths=1, **place)

    def stage(self, ax: Axes, array: NDArray[Any]) -> None:
        """An image in the input's units and layout, inside the mask."""
        levels = self.slicer.levels(self.where, self.slicer.shown(array))
        self.show(ax, self.plane.draw(blanked(levels, self.labels > 0), self.scale, smooth=True))

    def field(self, ax: Axes, values: NDArray[Any], colours: Any, ends: tuple[float, float]) -> Any:
        """One number for each voxel of this slice, inside the mask. Returns the artist."""
        inside = np.asarray(self.plane.draw(self.labels, self.scale, smooth=False)) > 0
        drawn = np.asarray(self.plane.draw(values.astype(np.float32), self.scale, smooth=False))
        return self.show(ax, np.where(inside, drawn, np.nan), colours, ends)

    def show(
        self,
        ax: Axes,
        picture: PIL.Image.Image | NDArray[Any],
        colours: Any = "gray",
        ends: tuple[float, float] = (0, 255),
    ) -> Any:
        artist = ax.imshow(
            np.asarray(picture), colours, vmin=ends[0], vmax=ends[1], extent=self._extent
        )
        ax.set(xticks=[], yticks=[], facecolor="black")
        ax.spines[:].set_visible(False)
        style: dict[str, Any] = {
            "color": "white",
            "path_effects": [withStroke(linewidth=2, foreground="black")],
        }
        for letter, (x, y, ha, va) in zip(self.plane.sides, _LETTER_PLACES, strict=False):
            ax.text(x, y, letter, ha=ha, va=va, transform=ax.transAxes, **style)
        return artist

    def legend(self, with_marks: bool) -> list[Patch]:
        clusters = self.slicer.result.clusters
        listed, rest = legend_of(clusters)
        patches = [
            Patch(
                color=self.slicer.colours[each.label] / 255,
                label=f"{each.name}, {amount(each.count, clusters)}",
            )
            for each in listed
        ]
        if rest:
            patches.append(Patch(color="none", label=rest))
        for mark in marks_of(self.slicer.result) if with_marks else ():
            colour, label = tuple(np.divide(mark.colour, 255)), f"{mark.name}, {mark.detail}"
            patches.append(Patch(facecolor=colour, edgecolor="0.4", label=label))
        return patches

    @property
    def _extent(self) -> tuple[float, float, float, float]:
        lengths = self.plane.extent
        if self.plane.widened(self.scale):
            lengths = np.divide(self.plane.size(self.scale), self.scale)
        width, height = lengths / self.plane.steps.min() - 0.5
        return -0.5, width, height, -0.5


def choose_slice(slicer: Slicer, name: str | None, index: int | None, opacity: float) -> Slice:
    """The slice that the user asked for; by default the middle of the mask, as scanned."""
    plane = slicer.plane(name)
    if index is not None and not -plane.count <= index < plane.count:
        raise InputError(f"there is no slice {index}; choose 0 to {plane.count - 1}")
    if not 0 <= opacity <= 1:
        raise InputError(f"the opacity cannot be {opacity}; give a value from 0 to 1")
    index = slicer.middle(plane) if index is None else index % plane.count
    return Slice(slicer, plane, index, opacity)
