"""Reading strokes out of a picture as a paint program saved it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.ndimage.types import Floats, Mask
from segfcm.strokes.blocks import reached_from

Colours = NDArray[np.uint8]
"""Shape (n, 3): red, green and blue."""

_NOISE, _PAINT = 24, 56
"""In levels of 255: how far compression moves a pixel, and how far paint must move some."""
_SAME_HUE = np.cos(np.radians(22))
_SPECK = 4
_MOST_PENS, _MOST_CLEAN_COLOURS = 8, 256
_ADVICE = "paint in strong colours on a transparent layer of the image's size, and save it as PNG"


class Strokes(NamedTuple):
    """What was painted."""

    numbers: NDArray[Any]
    """Shape ([z,] y, x); 0 where nothing is drawn."""
    colours: Colours | None = None
    """The colour of number 1, 2 and so on. None if the drawing held the numbers themselves."""


def decode_drawing(
    drawing: NDArray[Any],
    picture: NDArray[Any] | None = None,
    opacity: NDArray[Any] | None = None,
) -> Strokes:
    """Number the strokes of a drawing by their colour.

    The strokes may lie on a transparent layer, on black or white, or on a copy of the picture,
    with soft edges or the artefacts of JPEG. A soft stroke ends where it is half as strong.

    Parameters
    ----------
    drawing : array, shape ([z,] y, x, channel)
        Grey or RGB, with 1 or 3 channels.
    picture : array, shape ([z,] y, x, channel), optional
        The image that the strokes are for.
    opacity : array, shape ([z,] y, x), optional
        The drawing's alpha channel.

    Returns
    -------
    numbers : array of int, shape ([z,] y, x)
        0 where nothing is drawn. Clean grey strokes on black keep their values. Colours are
        numbered from 1 by their red, then their green, then their blue.
    colours : array of uint8, shape (n, 3), or None
        The colour of each number, unless values were kept.

    Raises
    ------
    InputError
        The strokes cannot be told from what lies under them.

    Examples
    --------
    >>> drawing = np.full((9, 9, 3), 255, np.uint8)
    >>> drawing[2], drawing[6] = (255, 0, 0), (0, 0, 255)
    >>> decode_drawing(drawing).numbers[:, 0].tolist()
    [0, 0, 2, 0, 0, 0, 1, 0, 0]
    """
    if (drawing == drawing[..., :1]).all():
        drawing = drawing[..., :1]
    if opacity is not None and opacity.min() == opacity.max() > 0:
        opacity = None
    if opacity is None and drawing.shape[-1] == 1 and _holds_numbers(drawing[..., 0]):
        return Strokes(_without_fringe(drawing[..., 0]))
    rgb = _as_rgb(drawing)
    # A picture with a few transparent pixels is no layer of strokes.
    if opacity is not None and np.mean(opacity > 0) < 0.5:
        drawn = _half_height(opacity.astype(np.float32)) & (opacity > 0)
        if drawing.shape[-1] == 1 and 0 < drawing[drawn].max(initial=0) < _NOISE:
            return Strokes(drawing[..., 0] * drawn)
        return _clean(rgb, drawn) or _soft(rgb, drawn, drawn)
    picture = None if picture is None else _as_rgb(picture)
    ground = _ground(rgb, picture)
    strength = np.abs(rgb - ground).max(axis=-1)
    if opacity is not None:
        strength *= opacity > 0
    if clean := _clean(rgb, strength > 0):
        return clean
    if np.mean(strength > _NOISE) > 0.4:
        raise InputError(
            f"shows neither strokes on a plain ground nor a copy of this image; {_ADVICE}"
        )
    peaks = ndimage.maximum_filter(strength, 5, axes=(-2, -1))
    drawn = _half_height(strength) & (strength > _NOISE) & (peaks > _PAINT)
    cores = drawn & (strength > 0.8 * peaks)
    if ground is picture:  # JPEG smears colours across edges, but paint is unlike all nearby.
        low = ndimage.minimum_filter(ground, 3, axes=(-3, -2))
        high = ndimage.maximum_filter(ground, 3, axes=(-3, -2))
        cores &= np.maximum(low - rgb, rgb - high).max(axis=-1) > _PAINT
    return _soft(rgb, drawn, cores)


def _as_rgb(samples: NDArray[Any]) -> Floats:
    top = float(np.nanmax(samples))
    white = 1 if samples.dtype.kind in "bf" and top <= 1 else 255 if top <= 255 else 65535
    scaled = np.nan_to_num(samples.astype(np.float32)) * np.float32(255 / white)
    return np.broadcast_to(scaled.round(), (*samples.shape[:-1], 3))


def _holds_numbers(grey: NDArray[Any]) -> bool:
    """Whether a grey drawing is a label map: small numbers, or hard edges on black."""
    if (grey % 1 != 0).any():
        return False
    if grey.max() < _NOISE:
        return True
    on_black = np.count_nonzero(grey == 0) >= np.count_nonzero(grey == grey.max())
    return bool(on_black) and _has_hard_edges(grey, grey > 0)


def _has_hard_edges(codes: NDArray[Any], drawn: Mask) -> bool:
    """Whether every value has pixels that lie beside no other, as no soft edge or noise has."""
    values = np.unique(codes[drawn])
    if len(values) > _MOST_CLEAN_COLOURS:
        return False
    highest = ndimage.maximum_filter(np.where(drawn, codes, 0), 3, axes=(-2, -1))
    lowest = ndimage.minimum_filter(np.where(drawn, codes, codes.max()), 3, axes=(-2, -1))
    alone = np.unique(codes[drawn & (highest == lowest)])
    return len(alone) == len(values)


def _without_fringe(numbers: NDArray[Any]) -> NDArray[Any]:
    """Drop the outline of lower numbers that a soft brush leaves around a stroke."""
    if np.mean(numbers > 0) > 0.5:  # A whole label map has thin regions of its own.
        return numbers
    bodies = (numbers > 0) & (numbers == ndimage.maximum_filter(numbers, 3, axes=(-2, -1)))
    kept = np.zeros_like(numbers)
    for number in np.unique(numbers[bodies]):
        kept[reached_from(bodies, numbers == number)] = number
    return kept


def _half_height(strength: Floats) -> Mask:
    return 2 * strength >= ndimage.maximum_filter(strength, 7, axes=(-2, -1))


def _ground(rgb: Floats, picture: Floats | None) -> Floats:
    """What most likely lies under the strokes: black, white, the picture, or any grey."""
    grounds = [np.zeros(3, np.float32), np.full(3, 255, np.float32)]
    grounds += [] if picture is None else [picture]
    gaps = [np.abs(rgb - ground).max(axis=-1) for ground in grounds]
    best = int(np.argmin([np.minimum(gap, _NOISE).mean() for gap in gaps]))
    # A scan is painted on as a viewer shows it, in any window. Then all that is grey is ground.
    chroma = np.ptp(rgb, axis=-1)
    if chroma.max() > _PAINT and np.sum(gaps[best] > _NOISE) > 4 * np.sum(chroma > _NOISE):
        return rgb.min(axis=-1, keepdims=True)
    return grounds[best]


def _clean(rgb: Floats, drawn: Mask) -> Strokes | None:
    """The strokes, if each colour is exactly one pen's."""
    codes = (rgb.astype(np.int32) << [16, 8, 0]).sum(axis=-1) + 1
    if not _has_hard_edges(codes, drawn):
        return None
    _, first, numbers = np.unique(codes[drawn], return_index=True, return_inverse=True)
    return _numbered(drawn, numbers, rgb[drawn][first])


def _soft(rgb: Floats, drawn: Mask, cores: Mask) -> Strokes:
    """The strokes, from the pens that their `cores` show."""
    neighbours = np.ones((3,) * drawn.ndim)
    parts, _ = ndimage.label(drawn, neighbours)
    colours, part = rgb[cores], parts[cores]
    sizes, pen = np.bincount(part), np.full(len(part), -1)
    pens: list[Floats] = []
    while True:
        # Odd pixels, as where two strokes cross, are too small a share of a stroke to be a pen.
        unexplained = np.zeros_like(drawn)
        unexplained[cores] = pen < 0
        run = ndimage.label(unexplained, neighbours)[0][cores]
        left = (pen < 0) & (np.bincount(run)[run] > np.clip(0.1 * sizes[part], _SPECK, 200))
        if not left.any():
            break
        if len(pens) == _MOST_PENS:
            raise InputError(f"has strokes in too many shades to tell the pens apart; {_ADVICE}")
        pens.append(_commonest(colours[left]))
        pen[(pen < 0) & _alike(colours, pens[-1])] = len(pens) - 1
    # A pixel of a mixed colour takes the pen of the nearest pure one. Specks have none.
    known = np.full(drawn.shape, -1)
    known[cores] = np.where(sizes[part] > _SPECK, pen, -1)
    drawn = np.isin(parts, parts[known >= 0])
    nearest = ndimage.distance_transform_edt(known < 0, return_distances=False, return_indices=True)
    return _numbered(drawn, known[tuple(nearest[:, drawn])], np.reshape(pens, (-1, 3)))


def _commonest(colours: Floats) -> Floats:
    """The median colour in the fullest cell of a coarse histogram."""
    cells = (colours.astype(np.intp) // 32) @ [64, 8, 1]
    return np.median(colours[cells == np.bincount(cells).argmax()], axis=0)


def _alike(colours: Floats, pen: Floats) -> Mask:
    """Which `colours` are near the pen's, or of its hue, as thin or translucent paint is."""
    tints, tint = colours - colours.mean(axis=-1, keepdims=True), pen - pen.mean()
    chromas, chroma = np.linalg.norm(tints, axis=-1), np.linalg.norm(tint)
    same_hue = (tints @ tint > _SAME_HUE * chromas * chroma) & (
        np.minimum(chromas, chroma) > _NOISE
    )
    return same_hue | (np.abs(colours - pen).max(axis=-1) < _PAINT)


def _numbered(drawn: Mask, pen: NDArray[np.intp], pens: Floats) -> Strokes:
    """Strokes from the index among `pens` of each drawn pixel."""
    # Coarse levels come first, so that the noise of compression changes no number.
    order = np.lexsort([*pens.T[::-1], *(pens.T[::-1] / 85).round()])
    numbers = np.zeros(drawn.shape, np.int32)
    numbers[drawn] = np.argsort(order)[pen] + 1
    return Strokes(numbers, pens[order].round().astype(np.uint8))


def colour_name(colour: NDArray[np.uint8]) -> str:
    """As paint programs write it.

    >>> colour_name(np.array([255, 0, 16]))
    '#FF0010'
    """
    return "#{:02X}{:02X}{:02X}".format(*colour)


def labels_of_colours(colours: Colours, palette: Colours) -> NDArray[np.intp]:
    """The label, from 1, whose colour in `palette` each of `colours` clearly stands for."""
    gaps = np.linalg.norm(colours[:, None].astype(float) - palette, axis=-1)
    nearest, second = np.sort(gaps, axis=1).T[:2]
    if (unclear := (nearest > 0.7 * second) | (nearest > 160)).any():
        key = ", ".join(f"{colour_name(each)} for {k}" for k, each in enumerate(palette, 1))
        raise InputError(
            f"a correction is painted in {colour_name(colours[unclear][0])}, which is no label's "
            f"colour; paint with {key}, or give a map of label numbers"
        )
    return gaps.argmin(axis=1) + 1
