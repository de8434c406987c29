"""The one palette of every picture: label 0 is black, and clusters are colour-blind-safe."""

import numpy as np
from numpy.typing import NDArray

# Okabe and Ito's colours, then Paul Tol's muted ones. The first three grow lighter, as labels do,
# so the usual three classes stay apart in a grey print.
_CLUSTER_COLOURS = (
    "0072B2 D55E00 F0E442 009E73 CC79A7 56B4E9 E69F00 "
    "332288 999933 882255 44AA99 DDCC77 AA4499 117733 CC6677"
)
_RAMP_COLOURS = "14102E 4B2079 A8357F F07A55 FFF0B0"


def palette() -> NDArray[np.uint8]:
    """The RGB colour of each label, shape (256, 3). No two are equal.

    Past 15 clusters the colours return in lighter and darker shades.
    """
    colours = _rgb(_CLUSTER_COLOURS)
    shades = [colours]
    for share in np.linspace(0.5, 0.15, 8):
        shades += [colours + share * (255 - colours), colours * (1 - share)]
    return np.vstack([np.zeros(3), *shades]).round().astype(np.uint8)


def ramp() -> NDArray[np.uint8]:
    """The colours of a map that runs from 0 to 1, shape (256, 3). Lightness rises all along."""
    stops, places = _rgb(_RAMP_COLOURS), np.linspace(0, 1, 256)
    parts = [np.interp(places, np.linspace(0, 1, len(stops)), part) for part in stops.T]
    return np.stack(parts, axis=1).round().astype(np.uint8)


def _rgb(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 3)
