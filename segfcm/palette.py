"""The colours of every picture. Label 0 is black, and a named tissue always has one colour."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Okabe and Ito's colours, then Paul Tol's muted ones. The first three grow lighter, as labels do,
# so the usual three classes stay apart in a grey print.
_CLUSTER_COLOURS = (
    "0072B2 D55E00 F0E442 009E73 CC79A7 56B4E9 E69F00 "
    "332288 999933 882255 44AA99 DDCC77 AA4499 117733 CC6677"
)
_RAMP_COLOURS = "14102E 4B2079 A8357F F07A55 FFF0B0"
_TISSUE_COLOURS = {
    "CSF": "0072B2",
    "grey matter": "D55E00",
    "white matter": "F0E442",
    "background": "4A5568",
    "cells": "009E73",
    "haematoxylin": "4433CC",
    "eosin": "EE88BB",
    "DAB": "B5651D",
    "lung": "56B4E9",
    "fat": "E69F00",
    "soft tissue": "CC4466",
    "bone": "F5F0E1",
    "gas": "117733",
}
# The colours of FreeSurferColorLUT.txt, by the numbers of the left and the right structure.
_STRUCTURE_COLOURS = {
    (2, 41): (245, 245, 245),
    (3, 42): (205, 62, 78),
    (4, 43): (120, 18, 134),
    (5, 44): (196, 58, 250),
    (7, 46): (220, 248, 164),
    (8, 47): (230, 148, 34),
    (10, 49): (0, 118, 14),
    (11, 50): (122, 186, 220),
    (12, 51): (236, 13, 176),
    (13, 52): (12, 48, 255),
    (14,): (204, 182, 142),
    (15,): (42, 204, 164),
    (16,): (119, 159, 176),
    (17, 53): (220, 216, 20),
    (18, 54): (103, 255, 255),
    (24,): (60, 60, 60),
    (26, 58): (255, 165, 0),
    (28, 60): (165, 42, 42),
}

LESION_COLOUR = (255, 0, 200)
OBJECT_COLOUR = (255, 255, 255)


def palette(tissues: Sequence[str | None] | None = None) -> NDArray[np.uint8]:
    """The colour of each label.

    Parameters
    ----------
    tissues : sequence of str or None, optional
        The names of labels 1, 2 and so on. A known tissue gets its own colour whatever its
        number. The other labels take the remaining colours in order.

    Returns
    -------
    ndarray of uint8, shape (256, 3)
        Red, green and blue. Past 15 clusters the colours return in lighter and darker shades.

    Examples
    --------
    >>> palette(["white matter", "grey matter", "CSF"])[3].tolist()
    [0, 114, 178]
    """
    colours = _rgb(_CLUSTER_COLOURS)
    shades = [colours]
    for share in np.linspace(0.5, 0.15, 8):
        shades += [colours + share * (255 - colours), colours * (1 - share)]
    named = {
        label: _rgb(_TISSUE_COLOURS[tissue])[0].tolist()
        for label, tissue in enumerate(tissues or (), 1)
        if tissue in _TISSUE_COLOURS
    }
    free = (each for each in np.vstack(shades).round().tolist() if each not in named.values())
    rows = [named.get(label) or next(free) for label in range(1, 256)]
    return np.array([(0, 0, 0), *rows], np.uint8)


def hex_colour(colour: ArrayLike) -> str:
    """Red, green and blue bytes as #rrggbb."""
    return f"#{np.asarray(colour, np.uint8).tobytes().hex()}"


def structure_palette() -> NDArray[np.uint8]:
    """The colour of each brain structure, as FreeSurfer draws it.

    Returns
    -------
    ndarray of uint8, shape (256, 3)
        Red, green and blue, by FreeSurfer's label number.

    Examples
    --------
    >>> structure_palette()[17].tolist()  # the left hippocampus
    [220, 216, 20]
    """
    colours = palette()
    for numbers, colour in _STRUCTURE_COLOURS.items():
        colours[list(numbers)] = colour
    return colours


def ramp() -> NDArray[np.uint8]:
    """The colours of a map that runs from 0 to 1.

    Returns
    -------
    ndarray of uint8, shape (256, 3)
        Red, green and blue. Lightness rises all along.
    """
    stops, places = _rgb(_RAMP_COLOURS), np.linspace(0, 1, 256)
    parts = [np.interp(places, np.linspace(0, 1, len(stops)), part) for part in stops.T]
    return np.stack(parts, axis=1).round().astype(np.uint8)


def _rgb(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 3)
