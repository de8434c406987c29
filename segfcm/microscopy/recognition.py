"""Whether a picture is a micrograph. In doubt the answer is no."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from segfcm.grid import Grid, as_stack
from segfcm.microscopy.blobs import find_blobs
from segfcm.microscopy.density import density_of, has_stain_colours, pink_share
from segfcm.microscopy.field import field_of_view
from segfcm.microscopy.ground import CoarseImage
from segfcm.microscopy.levels import two_levels
from segfcm.ndimage.components import Components
from segfcm.ndimage.filters import LocalMean
from segfcm.ndimage.morphology import dilate
from segfcm.ndimage.types import Box, Floats, Spacing

_PIXELS = 1 << 16
_MOST_VOXELS = 1 << 21
_FEWEST_OBJECTS = 8


class ObjectKind(NamedTuple):
    """What most objects of an image are like."""

    bright: bool
    round: bool


def recognise_objects(
    image: ArrayLike, *, mask: ArrayLike | None = None, spacing: Spacing | None = None
) -> ObjectKind | None:
    """Tell whether an image is of many separate objects on a calm ground.

    Parameters
    ----------
    image : array, shape ([z,] y, x)
        One channel.
    mask : array of bool, shape ([z,] y, x), optional
        The voxels that count.
    spacing : sequence of float, optional
        The size of a voxel along each axis.

    Returns
    -------
    ObjectKind or None
        Whether the objects are `bright` and `round`; None for any other kind of image.

    Examples
    --------
    >>> from skimage.data import camera, coins, page
    >>> recognise_objects(coins()), recognise_objects(page()), recognise_objects(camera())
    (ObjectKind(bright=True, round=True), ObjectKind(bright=False, round=False), None)
    """
    box = _middle(np.shape(image))
    image = np.asarray(image)[box]
    field = field_of_view(image)
    stack, grid = as_stack(image, field if mask is None else field & np.asarray(mask)[box], spacing)
    if not (highest := np.abs(stack).max()):
        return None
    blobs = find_blobs(stack[0] / highest, grid)
    coarse, found, total = blobs.image.grid, blobs.numbers > 0, blobs.sizes.sum()
    bare = coarse.mask & ~dilate(found, 1.5 * coarse.finest, coarse.steps)
    if np.count_nonzero(blobs.sharp) < _FEWEST_OBJECTS or not bare.any():
        return None
    height = np.median(blobs.heights[found])
    # At half their height, neighbours are apart that their blur joins.
    clumps = Components(found & (blobs.heights > height / 2)).sizes
    if clumps.max() > 0.4 * clumps.sum() or height < 13 * np.abs(blobs.heights[bare]).mean():
        return None
    spanned = coarse.nearness > 0
    widths = 2 * blobs.radii[:, None] / np.array(coarse.steps)[spanned]
    boxes = widths.clip(1, np.array(found.shape)[spanned]).prod(axis=1)
    # An ellipse twice as long as it is wide fills 1.6 squares of its width.
    compact = blobs.sizes < 1.75 ** (spanned.sum() - 1) * boxes
    sizes = blobs.sizes[compact & blobs.sharp & (blobs.radii > 1.9 * coarse.finest)]
    are_round = len(sizes) >= _FEWEST_OBJECTS and sizes.sum() > 0.5 * total
    return ObjectKind(blobs.sign > 0, bool(are_round))


def is_stained_tissue(image: ArrayLike, *, mask: ArrayLike | None = None) -> bool:
    """Tell whether a colour picture shows a section stained with haematoxylin.

    Its colours must be mixtures of haematoxylin with eosin or DAB on a bright ground. It must
    also have the grain of tissue, with pink or with blue nuclei spread over the picture.

    Parameters
    ----------
    image : array, shape (y, x, 3)
        Red, green and blue, with 0 for black.
    mask : array of bool, shape (y, x), optional
        The pixels that count.

    Returns
    -------
    bool

    Examples
    --------
    >>> from skimage.data import coffee, immunohistochemistry
    >>> is_stained_tissue(immunohistochemistry()), is_stained_tissue(coffee())
    (True, False)
    """
    if not has_stain_colours(image := np.asarray(image)):
        return False
    # Every other pixel of each block will do, and spares most of the work on a large slide.
    skip = max(int(np.sqrt(image[..., 0].size / _PIXELS) / 2), 1)
    image = image[::skip, ::skip]
    field = field_of_view(image, channel_axis=-1)
    inside = field if mask is None else field & np.asarray(mask)[::skip, ::skip]
    stack, grid = as_stack(image, inside, None, -1)
    if grid.count < 1024:
        return False
    density = density_of(stack, grid)
    if pink_share(density[:, grid.mask][:, ::7]) > 0.5 and _broad_share(density[1], grid) < 0.35:
        return True
    blueness = LocalMean(grid.mask, np.sqrt(grid.count / _PIXELS), None)(density[0] - density[2])
    blueness = blueness.clip(0)
    low, high = two_levels(blueness[grid.mask])
    nuclei = Components(blueness > (low + high) / 2).sizes
    return bool(
        high - low > 0.01
        and np.count_nonzero(nuclei > grid.count / 10_000) >= _FEWEST_OBJECTS
        and nuclei.max() < 0.35 * nuclei.sum()
        and _broad_share(blueness, grid) < 0.33
    )


def _middle(shape: tuple[int, ...]) -> Box:
    """The middle of a large image, cut from its longest sides. It shows what the whole does."""
    sides = list(shape)
    while np.prod(sides) > _MOST_VOXELS:
        sides[np.argmax(sides)] = max(sides) * 7 // 8
    return tuple(
        slice((n - side) // 2, (n + side) // 2) for n, side in zip(shape, sides, strict=True)
    )


def _broad_share(values: Floats, grid: Grid) -> float:
    """The share of the variance that lies in shapes over a sixteenth of the picture wide."""
    broad = CoarseImage.of(values, grid, np.sqrt(grid.count) / 14)
    return float(broad.values[broad.grid.mask].var() / (values[grid.mask].var() + 1e-12))
