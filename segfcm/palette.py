"""The one palette of every picture: label 0 is black, and clusters are colour-blind-safe."""

import numpy as np
from numpy.typing import NDArray

# Okabe and Ito's colours, then Paul Tol's muted ones. They repeat past 15 clusters.
_CLUSTER_COLOURS = (
    "0072B2 E69F00 009E73 CC79A7 56B4E9 D55E00 F0E442 "
    "332288 999933 882255 44AA99 DDCC77 AA4499 117733 CC6677"
)


def palette() -> NDArray[np.uint8]:
    """The RGB colour of each label, shape (256, 3)."""
    colours = np.frombuffer(bytes.fromhex(_CLUSTER_COLOURS), np.uint8).reshape(-1, 3)
    return np.vstack([np.zeros((1, 3), np.uint8), np.resize(colours, (255, 3))])
