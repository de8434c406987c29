"""The further images that a user can give beside the input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Guidance:
    """Each array has the shape of the input's grid."""

    mask: NDArray[np.bool_] | None = None
    channels: tuple[NDArray[Any], ...] = ()
    priors: tuple[NDArray[Any], ...] = ()
    seeds: NDArray[Any] | None = None
