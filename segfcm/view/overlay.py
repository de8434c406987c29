"""overlay.png: the result at a glance. Every run draws it, so it needs Pillow alone."""

from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any

import PIL.Image
from PIL import ImageDraw, ImageFont, PngImagePlugin

from segfcm.view.marks import Mark, marks_of
from segfcm.view.planes import Plane
from segfcm.view.slicer import Slicer
from segfcm.view.viewable import Viewable
from segfcm.view.words import amount, legend_of

LABELLED_BOX = "segfcm labelled box"
"""The PNG text entry with the left, top, width and height of the labelled panels."""

Picture = PIL.Image.Image

_PAPER, _INK, _FAINT = (22, 24, 29), (236, 238, 242), (160, 166, 178)
_MARGIN, _GAP, _LINE, _SWATCH = 12, 6, 22, 12
_LEAST_WIDTH = 360


def write_overlay(path: Path | IO[bytes], result: Viewable) -> None:
    """Write a PNG of the input, the labels over it and a legend.

    A volume is shown in three planes. Lesions, the outlines of objects and the user's strokes are
    drawn over the labels. The first further channel and brain structures get panels of their own.

    Parameters
    ----------
    path : Path or binary file
        Where to write.
    result : Result
        What to draw.

    Examples
    --------
    >>> view.write_overlay("overlay.png", result)  # doctest: +SKIP
    """
    slicer = Slicer(result)
    volume, wide = result.labels.ndim == 3, slicer.planes[0].wide
    if volume:
        scale = slicer.scale(300, 300)
    else:
        # Outlines need room, or they cover the small objects that they surround.
        scale = (
            slicer.scale(512, 768) if wide or "objects" in result.maps else slicer.scale(256, 512)
        )
    height = max(plane.size(scale)[1] for plane in slicer.planes)
    cuts = [(plane, slicer.middle(plane)) for plane in slicer.planes]
    layers: list[Callable[[Plane, int, float], Picture]] = [slicer.input]
    if result.further_channels:
        layers.append(Slicer(result, channel=result.image.channels).input)
    labelled = len(layers)
    layers.append(slicer.labelled)
    if "structures" in result.maps:
        layers.append(slicer.structures)
    rows = [
        [panel(draw(plane, index, scale), plane.sides, height) for plane, index in cuts]
        for draw in layers
    ]
    if not volume and not wide:
        rows = [[row[0] for row in rows]]
    captions = [plane.caption(index, scale) for plane, index in cuts]
    sheet, box = _sheet(rows, captions, labelled, slicer)
    text = PngImagePlugin.PngInfo()
    text.add_text(LABELLED_BOX, " ".join(map(str, box)))
    sheet.save(path, "PNG", pnginfo=text, compress_level=1)


def panel(content: Picture, sides: str, height: int) -> Picture:
    """`content` in the middle of a black panel, with the anatomical letters that have room."""
    width = content.width
    picture = PIL.Image.new("RGB", (width, height))
    picture.paste(content, (0, (height - content.height) // 2))
    places = [(9, height / 2), (width - 9, height / 2), (width / 2, 10), (width / 2, height - 10)]
    rooms = (width, width, height, height)
    for letter, (x, y), room in zip(sides, places, rooms, strict=False):
        if room >= 48:
            for colour, outline in (((0, 0, 0), 2), (_INK, 0)):
                mask = _lettering(letter, outline)
                picture.paste(colour, (int(x - mask.width / 2), int(y - _LINE / 2)), mask)
    return picture


def _sheet(
    rows: list[list[Picture]], captions: list[str], labelled: int, slicer: Slicer
) -> tuple[Picture, tuple[int, ...]]:
    """The panels between their captions and the legend, and the box of the labelled ones.

    `labelled` is their row, or their column if there is only one row.
    """
    captions = captions + [""] * (len(rows[0]) - len(captions))
    lefts = [_MARGIN]
    for picture, caption in zip(rows[0], captions, strict=True):
        lefts.append(lefts[-1] + max(picture.width, _lettering(caption).width) + _GAP)
    width = max(lefts[-1] - _GAP + _MARGIN, _LEAST_WIDTH)
    height = rows[0][0].height
    top = _LINE + _GAP if any(captions) else _MARGIN
    bottom = top + len(rows) * (height + _GAP)
    legend = _legend(slicer, width - 2 * _MARGIN)
    sheet = PIL.Image.new("RGB", (width, bottom + legend.height + _GAP), _PAPER)
    for column, caption in enumerate(captions):
        sheet.paste(_FAINT, (lefts[column], _GAP - 2), _lettering(caption))
        for row, panels in enumerate(rows):
            sheet.paste(panels[column], (lefts[column], top + row * (height + _GAP)))
    sheet.paste(legend, (_MARGIN, bottom))
    if len(rows) == 1:
        return sheet, (lefts[labelled], top, rows[0][labelled].width, height)
    right = lefts[-2] + rows[0][-1].width
    return sheet, (_MARGIN, top + labelled * (height + _GAP), right - _MARGIN, height)


def _legend(slicer: Slicer, width: int) -> Picture:
    """A swatch, a name and a size for each cluster and mark, in as many lines as it takes."""
    clusters = slicer.result.clusters
    listed, rest = legend_of(clusters)
    marks = [
        Mark(each.name, amount(each.count, clusters), tuple(slicer.colours[each.label].tolist()))
        for each in listed
    ]
    entries = [_entry(mark) for mark in marks + marks_of(slicer.result)]
    entries += [_entry(Mark("", note, _PAPER)) for note in (rest, slicer.window_note()) if note]
    legend = PIL.Image.new("RGB", (width, _LINE * len(entries)), _PAPER)
    x = y = 0
    for entry in entries:
        if x and x + entry.width > width:
            x, y = 0, y + _LINE
        legend.paste(entry, (x, y))
        x += entry.width + 20
    return legend.crop((0, 0, width, y + _LINE))


def _entry(mark: Mark) -> Picture:
    """One entry of the legend. An entry without a name is a note, and has no swatch."""
    name, detail = _lettering(mark.name), _lettering(mark.detail)
    indent = _SWATCH + 4 if mark.name else 0
    entry = PIL.Image.new("RGB", (indent + name.width + detail.width + 2, _LINE), _PAPER)
    swatch = (0, 5, _SWATCH - 1, 4 + _SWATCH)
    ImageDraw.Draw(entry).rectangle(swatch, None if mark.outline else mark.colour, mark.colour)
    entry.paste(_INK, (indent, 0), name)
    entry.paste(_FAINT, (indent + name.width + 2, 0), detail)
    return entry


@lru_cache(256)
def _lettering(text: str, outline: int = 0) -> Picture:
    """One line of text as a mask, with two pixels to spare at each end."""
    plain = text.removesuffix("²")  # Pillow's own font has no such letter.
    length = round(_font(14).getlength(plain))
    mask = PIL.Image.new("L", (length + (4 if plain == text else 10), _LINE))
    draw = ImageDraw.Draw(mask)
    draw.text((2, 16), plain, 255, _font(14), "ls", stroke_width=outline)
    if plain != text:
        draw.text((length + 2, 11), "2", 255, _font(10), "ls")
    return mask


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
