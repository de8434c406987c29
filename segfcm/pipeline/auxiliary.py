"""The further images that a user can give beside the input."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.image import Image
from segfcm.parallel import Deferred

if TYPE_CHECKING:
    from segfcm.anatomy.placement import Placement
    from segfcm.anatomy.warp import Warp


@dataclass(frozen=True, eq=False)
class Channel:
    """A further scan of the input's subject."""

    scan: NDArray[Any] | Image
    """An array on the input's grid, or an image that is still to be registered."""
    contrast: str | None = None
    """As its header gives it."""
    resampled: bool = False
    """Whether it came from another grid, so that NaN marks the end of its field of view."""
    unseen: NDArray[np.bool_] | None = None
    """Where its values were predicted from the input."""

    @property
    def values(self) -> NDArray[Any]:
        assert not isinstance(self.scan, Image)
        return self.scan


@dataclass(frozen=True, eq=False)
class AuxiliaryInputs:
    """Each array has the shape of the input's grid."""

    mask: NDArray[np.bool_] | None = None
    channels: tuple[Channel, ...] = ()
    priors: tuple[NDArray[Any], ...] = ()
    seeds: NDArray[Any] | None = None
    corrections: NDArray[Any] | None = None
    correction_colours: NDArray[np.uint8] | None = None
    """The colour of each number in `corrections`, if they were painted in colours."""
    placement: "Placement | None" = None
    """The atlas on the input, if it has been placed already."""
    deep_warp: "Deferred[Warp] | None" = None
    """`placement.deep_warp()`, which a run may begin before it needs it."""


def stated_contrast(image: Image, settings: Settings) -> str | None:
    """The contrast that the user names, or else the header."""
    return settings.contrast.upper() if settings.contrast else image.acquisition.contrast


def all_channels(image: Image, further: tuple[Channel, ...] = ()) -> list[NDArray[Any]]:
    """The input's own channels, then the further ones."""
    own = np.moveaxis(image.array, -1, 0) if image.channels > 1 else [image.array]
    return [*own, *(channel.values for channel in further)]
