"""Names for the types that array functions share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Index = NDArray[np.intp]
Labels = NDArray[np.int32]
Spacing = Sequence[float]
"""The size of a voxel along each axis, usually in millimetres."""
Box = tuple[slice, ...]
