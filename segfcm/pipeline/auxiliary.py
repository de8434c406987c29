"""The further images that a user can give beside the input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.image import Image


@dataclass(frozen=True, eq=False)
class AuxiliaryInputs:
    """Each array has the shape of the input's grid."""

    mask: NDArray[np.bool_] | None = None
    channels: tuple[NDArray[Any], ...] = ()
    priors: tuple[NDArray[Any], ...] = ()
    seeds: NDArray[Any] | None = None

    def all_channels(self, image: Image) -> list[NDArray[Any]]:
        """The input's own channels, then the further ones."""
        own = np.moveaxis(image.array, -1, 0) if image.channels > 1 else [image.array]
        return [*own, *self.channels]
