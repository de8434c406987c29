"""What is drawn on top of the labels: lesions, the outlines of objects and the user's strokes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from segfcm.palette import LESION_COLOUR, OBJECT_COLOUR
from segfcm.view.planes import Plane
from segfcm.view.viewable import Viewable
from segfcm.view.words import amount, counted

LESION_ABOVE = 0.5


@dataclass(frozen=True)
class Mark:
    """One entry of a legend."""

    name: str
    detail: str
    colour: tuple[int, int, int]
    outline: bool = False


def strokes_of(result: Viewable, where: Any = ...) -> NDArray[np.uint8] | None:
    """The drawn label numbers at `where`, 0 where nothing is drawn; None if there are none."""
    seeds, corrections = result.seeds, result.corrections
    if corrections is None:
        return None if seeds is None else seeds[where]
    return np.where(corrections[where], corrections[where], 0 if seeds is None else seeds[where])


def marked_voxels(result: Viewable) -> NDArray[np.bool_] | None:
    """The lesions or, failing those, the strokes: what a first slice should show."""
    if "lesions" in result.maps and (lesions := result.maps["lesions"] > LESION_ABOVE).any():
        return lesions
    strokes = strokes_of(result)
    return strokes > 0 if strokes is not None and strokes.any() else None


def marks_of(result: Viewable) -> list[Mark]:
    """The legend's entries for the marks that this result has."""
    marks = []
    if "lesions" in result.maps:
        count = int(np.count_nonzero(result.maps["lesions"] > LESION_ABOVE))
        marks.append(Mark("lesions", amount(count, result.clusters), LESION_COLOUR))
    if "objects" in result.maps:
        count = int(result.maps["objects"].max())
        marks.append(Mark("objects", f"{count:,}", OBJECT_COLOUR, outline=True))
    if (strokes := strokes_of(result)) is not None:
        drawn = counted(int(np.count_nonzero(strokes)), "voxel" if strokes.ndim > 2 else "pixel")
        marks.append(Mark("strokes", drawn, OBJECT_COLOUR, outline=True))
    return marks


def draw_marks(
    picture: PIL.Image.Image,
    result: Viewable,
    colours: NDArray[np.uint8],
    plane: Plane,
    index: int,
    scale: float,
) -> None:
    """Paint the marks of one slice onto its RGB `picture`. Strokes take their labels' colours."""
    where = plane.where(index, scale)

    def placed(values: NDArray[Any]) -> NDArray[np.int32]:
        return np.asarray(plane.draw(values.astype(np.int32), scale, smooth=False))

    if "lesions" in result.maps:
        lesions = placed(result.maps["lesions"][where] > LESION_ABOVE)
        picture.paste(LESION_COLOUR, PIL.Image.fromarray(lesions > 0))
    if "objects" in result.maps:
        objects = placed(result.maps["objects"][where])
        picture.paste(OBJECT_COLOUR, PIL.Image.fromarray(_borders(objects)))
    if (strokes := strokes_of(result, where)) is not None:
        drawn = placed(strokes)
        picture.paste(OBJECT_COLOUR, PIL.Image.fromarray(_borders(drawn, both_sides=True)))
        picture.paste(PIL.Image.fromarray(colours[drawn]), PIL.Image.fromarray(drawn > 0))


def _borders(numbers: NDArray[np.int32], both_sides: bool = False) -> NDArray[np.bool_]:
    """The pixels before each change of number, and with `both_sides` those after it too."""
    borders = np.zeros(numbers.shape, bool)
    for values, found in ((numbers, borders), (numbers.T, borders.T)):
        changes = values[1:] != values[:-1]
        found[:-1] |= changes
        if both_sides:
            found[1:] |= changes
    return borders
