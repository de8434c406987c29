"""Homomorphic illumination correction: divide by what varies slowly in the image's logarithm."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from segfcm.errors import InputError
from segfcm.grid import Grid, as_stack, from_stack
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Floats

_SIGMAS_PER_SIDE, _BLOCKS_PER_SIGMA = 8, 4
_BLACK = 0.1
"""Pixels below this share of the mean brightness are background or holes, and are not fitted."""


def correct_homomorphic(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    colour: bool | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Even out the light on an image whose 0 is black.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    sigma : float, optional
        Slower changes count as light. In the units of `spacing`; by default an eighth of the
        longest side.
    colour : bool, optional
        Divide all channels by one field, which keeps hue and saturation. The default for three
        channels.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    corrected : float32 array shaped like `image`
        Not clipped, and 0 outside `mask`.

    References
    ----------
    .. [1] Oppenheim, Schafer and Stockham (1968). Nonlinear filtering of multiplied and convolved
       signals. Proceedings of the IEEE 56(8).

    Examples
    --------
    >>> ramp = np.tile(np.geomspace(50, 200, 64), (64, 1))
    >>> bool(abs(correct_homomorphic(ramp) / 100 - 1).max() < 0.02)
    True
    """
    if sigma is not None and not sigma > 0:
        raise InputError(f"sigma must be positive, got {sigma}")
    stack, grid = as_stack(image, mask, spacing, channel_axis)
    stack /= illumination_field(stack, grid, len(stack) == 3 if colour is None else colour, sigma)
    return from_stack(stack, image, channel_axis)


def illumination_field(stack: Floats, grid: Grid, colour: bool, sigma: float | None) -> Floats:
    """The smooth positive field, (1 or channels, z, y, x), that `stack` is divided by."""
    sides = np.multiply(grid.steps, grid.mask.shape) * (grid.nearness > 0)
    sigma = sigma or max(sides.max() / _SIGMAS_PER_SIDE, grid.finest)
    lights = stack.sum(axis=0, keepdims=True) if colour else stack
    fields = [_field(light, grid, sigma) for light in lights]
    return fields[0][None] if len(fields) == 1 else np.stack(fields)


def _field(light: Floats, grid: Grid, sigma: float) -> Floats:
    lit = grid.mask & (light > max(_BLACK * light.sum() / max(grid.count, 1), 0))
    if not lit.any():
        return np.ones_like(light)
    spanned = np.array(light.shape) > 1
    blocks = np.minimum(block_sizes(grid.steps, sigma / _BLOCKS_PER_SIGMA), light.shape)
    # A rim of empty blocks lets the fitted slope continue past the outermost centres.
    rim = [(int(each), int(each)) for each in spanned]
    total, weight = (np.pad(shrink(part, blocks.tolist()), rim) for part in (light * lit, lit))
    level = np.log(np.divide(total, weight, out=np.ones_like(total), where=weight > 0))
    level -= np.average(level, weights=weight)
    smooth = _local_planes(level, weight, sigma / (blocks * grid.steps) * spanned)
    field = np.exp(smooth - np.average(smooth, weights=weight))
    first = blocks * spanned
    whole = enlarge(field, blocks.tolist(), (light.shape + first).tolist())
    return whole[
        tuple(slice(start, start + n) for start, n in zip(first, light.shape, strict=True))
    ]


def _local_planes(values: Floats, weight: Floats, sigmas: NDArray[np.float64]) -> Floats:
    """The height of the plane fitted under a Gaussian at each point.

    A Gaussian mean would see only the inner side at a border, and leave a halo there.
    """
    axes = np.flatnonzero(sigmas).tolist()
    # The moments of the weights and of the weighted values, by the axes that they multiply.
    moments: dict[tuple[int, ...], Floats] = {(): np.stack([weight, weight * values])}
    for axis in axes:
        reach = min(int(3 * sigmas[axis] + 0.5), values.shape[axis])
        apart = np.arange(-reach, reach + 1) / sigmas[axis]
        taps = np.exp(-(apart**2) / 2) * apart ** np.arange(3)[:, None]
        moments = {
            (*key, *[axis] * power): ndimage.correlate1d(
                maps, taps[power], axis + 1, mode="constant"
            )
            for key, maps in moments.items()
            for power in range(3 - len(key))
        }
    terms: list[tuple[int, ...]] = [(), *((axis,) for axis in axes)]
    normal = np.array([[moments[tuple(sorted(a + b))][0] for b in terms] for a in terms], float)
    right = np.array([moments[a][1] for a in terms], float)
    # Slopes that the data leave open stay flat, and far from any data the height is the mean.
    for term in range(len(terms)):
        normal[term, term] += 2e-3 * normal[0, 0] if term else 1e-5 * normal[0, 0].max()
    # Only the height is wanted, so the slopes are eliminated.
    for term in range(len(terms) - 1, 0, -1):
        factors = normal[:term, term] / normal[term, term]
        right[:term] -= factors * right[term]
        normal[:term, :term] -= factors[:, None] * normal[term, :term]
    return (right[0] / normal[0, 0]).astype(np.float32)
