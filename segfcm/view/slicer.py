"""Slices of a result as upright pictures. Every view draws through this."""

from functools import cached_property
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.palette import palette, structure_palette
from segfcm.view.marks import draw_marks, marked_voxels
from segfcm.view.planes import Plane, planes_of
from segfcm.view.viewable import Viewable
from segfcm.view.window import Window, choose_window, sample_index, shade
from segfcm.view.words import number

OPACITY = 0.55
_OFF_MIDLINE = 12.0  # mm


class Slicer:
    """A result with its planes and its window. Only the voxels of a slice are ever read."""

    def __init__(
        self, result: Viewable, window: Window | None = None, channel: int | None = None
    ) -> None:
        image = result.image
        self.channels = image.channels + len(result.further_channels)
        if channel is not None and not 0 <= channel < self.channels:
            raise InputError(f"there is no channel {channel}; choose 0 to {self.channels - 1}")
        if window is not None and not window[0] < window[1]:
            raise InputError(f"the window {window} is empty; put the low end first")
        self.result, self.planes = result, planes_of(image)
        self.channel = None if image.colour and channel is None else channel or 0
        """The channel that is drawn in grey; None for colour."""
        further = (channel or 0) - image.channels
        self.values = self.shown(image.array) if further < 0 else result.further_channels[further]
        self.unit = image.acquisition.unit if further < 0 else None
        self.inverted = image.acquisition.inverted and further < 0
        self.colours = palette([cluster.tissue for cluster in result.clusters])
        self.window = window or choose_window(result, self.values, self.channel)

    def shown(self, array: NDArray[Any]) -> NDArray[Any]:
        """The drawn channels of an array that is laid out like the input."""
        if array.ndim == self.result.labels.ndim:
            return array
        return array[..., :3] if self.channel is None else array[..., self.channel]

    def plane(self, name: str | None) -> Plane:
        """The plane called `name`, or across the axis "z", "y" or "x"; by default as scanned."""
        for plane in self.planes:
            if (name or "z").lower() in (plane.name, "zyx"[plane.axis or 0]):
                return plane
        known = ", ".join(plane.name for plane in self.planes)
        raise InputError(f"this image has no plane {name!r}; choose from {known}")

    def middle(self, plane: Plane) -> int:
        """The slice with the most lesion or strokes, or a well-filled one in the mask's middle."""
        if plane.axis is None:
            return 0
        if self._marked is not None:
            return int(np.bincount(self._marked[plane.axis]).argmax())
        where = self._sample
        filled = np.count_nonzero(np.moveaxis(self.result.labels[where], plane.axis, 0), (1, 2))
        places = np.arange(plane.count)[where[plane.axis]]
        centre = np.average(places, weights=filled + 1e-9)
        if plane.name == "sagittal" and any(each.tissue == "CSF" for each in self.result.clusters):
            # The midline of a brain shows little but the fluid between the hemispheres.
            centre += _OFF_MIDLINE / self.result.image.geometry.steps(3)[plane.axis]
        good = places[filled >= filled.max() / 2]
        return int(good[np.abs(good - centre).argmin()])

    def scale(self, least: int, most: int) -> float:
        """Pixels per unit of length: one per voxel, but `least` to `most` on the longest side."""
        longest = max(plane.extent.max() for plane in self.planes)
        finest = min(plane.steps.min() for plane in self.planes)
        return float(np.clip(longest / finest, least, most) / longest)

    def levels(self, where: Any, values: NDArray[Any] | None = None) -> NDArray[np.uint8]:
        """The input, or `values` in its units, through the window. Padding is black."""
        image = self.result.image
        values = self.values if values is None else values
        levels = shade(values[where], self.window, self.inverted)
        return levels if image.valid is None else blanked(levels, image.valid[where])

    def input(self, plane: Plane, index: int, scale: float) -> PIL.Image.Image:
        """One slice of the input, in grey or in colour."""
        return plane.draw(self.levels(plane.where(index, scale)), scale, smooth=True)

    def labels(self, plane: Plane, index: int, scale: float) -> PIL.Image.Image:
        """One slice of the label numbers."""
        return plane.draw(self.result.labels[plane.where(index, scale)], scale, smooth=False)

    def labelled(
        self, plane: Plane, index: int, scale: float, opacity: float = OPACITY
    ) -> PIL.Image.Image:
        """One slice of the input under its labels, lesions, objects and strokes."""
        at = plane, index, scale
        picture = tinted(self.input(*at), self.labels(*at), self.colours, opacity)
        if opacity:
            draw_marks(picture, self.result, self.colours, *at)
        return picture

    def structures(
        self, plane: Plane, index: int, scale: float, opacity: float = OPACITY
    ) -> PIL.Image.Image:
        """One slice of the input under its brain structures."""
        numbers = self.result.maps["structures"][plane.where(index, scale)].astype(np.uint8)
        drawn = plane.draw(numbers, scale, smooth=False)
        return tinted(self.input(plane, index, scale), drawn, structure_palette(), opacity)

    def window_note(self) -> str:
        """Which channel is drawn and through which window; nothing for colour."""
        if self.channel is None:
            return ""
        low, high = self.window
        note = f"window {number(low, high - low)} to {number(high, high - low)}"
        note += f" {self.unit}" if self.unit else ""
        return note if self.channels == 1 else f"channel {self.channel}, {note}"

    @cached_property
    def _marked(self) -> tuple[NDArray[np.intp], ...] | None:
        marked = marked_voxels(self.result)
        return None if marked is None else np.unravel_index(np.flatnonzero(marked), marked.shape)

    @cached_property
    def _sample(self) -> tuple[slice, ...]:
        return sample_index(self.result.labels, 100_000)


def blanked(levels: NDArray[np.uint8], kept: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Grey or RGB `levels`, black outside `kept`."""
    return levels * (kept if levels.ndim == kept.ndim else kept[..., None])


def tinted(
    picture: PIL.Image.Image,
    labels: PIL.Image.Image,
    colours: NDArray[np.uint8],
    opacity: float,
) -> PIL.Image.Image:
    """The labels' colours over `picture`, which is made grey so that every colour is a label."""
    paint = labels.copy()
    paint.putpalette(colours.tobytes())
    cover = labels.point([0] + [round(255 * opacity)] * 255)
    return PIL.Image.composite(paint.convert("RGB"), picture.convert("L").convert("RGB"), cover)
