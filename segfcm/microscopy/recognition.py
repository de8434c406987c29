"""Whether a picture is a micrograph. In doubt the answer is no."""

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


def count_bright_objects(
    image: ArrayLike, *, mask: ArrayLike | None = None, spacing: Spacing | None = None
) -> int:
    """Count the round, bright objects on a calm ground, if the image is mainly of those.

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
    int
        How many were seen in the part that was looked at; 0 for any other kind of image.

    Examples
    --------
    >>> from skimage.data import camera, coins
    >>> count_bright_objects(coins()), count_bright_objects(camera())
    (24, 0)
    """
    box = _middle(np.shape(image))
    image = np.asarray(image)[box]
    field = field_of_view(image)
    stack, grid = as_stack(image, field if mask is None else field & np.asarray(mask)[box], spacing)
    if not (highest := np.abs(stack).max()):
        return 0
    blobs = find_blobs(stack[0] / highest, grid)
    coarse, found = blobs.image.grid, blobs.numbers > 0
    if blobs.sign < 0 or not found.any():
        return 0
    steps = np.array(coarse.steps)[coarse.nearness > 0]
    across = np.minimum(
        2 * blobs.radii[:, None] / steps, np.array(found.shape)[coarse.nearness > 0]
    )
    # A ball fills over half of its box, and an egg of twice its length under two such boxes.
    round_ = blobs.sharp & (blobs.radii > 1.9 * coarse.finest)
    round_ &= blobs.sizes < 1.75 * across.clip(1).prod(axis=1)
    bare = coarse.mask & ~dilate(found, 1.5 * coarse.finest, coarse.steps)
    total = blobs.sizes.sum()
    is_cells = (
        np.count_nonzero(round_) >= _FEWEST_OBJECTS
        and blobs.sizes[round_].sum() > 0.6 * total
        and Components(found).sizes.max() < 0.4 * total
        and bare.any()
        and np.median(blobs.heights[found]) > 11 * np.abs(blobs.heights[bare]).mean()
    )
    return int(np.count_nonzero(round_)) if is_cells else 0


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
