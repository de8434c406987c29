"""Refinement of memberships by a Markov random field."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.grid import Grid, as_stack, from_stack
from segfcm.kernels import Array, backend

_ITERATIONS = 4


def refine_mrf(
    memberships: ArrayLike, strength: float = 2.0, *, spacing: Sequence[float] | None = None
) -> NDArray[np.float32]:
    """Pull memberships toward those of each voxel's face neighbours.

    This is the mean field of a Potts model. Memberships that are exactly 0 stay 0.

    Parameters
    ----------
    memberships : array_like of shape (clusters, [z,] y, x)
    strength : float
        The log-odds that unanimous neighbours add to their cluster. 0 changes nothing.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.

    Returns
    -------
    refined : float32 array shaped like `memberships`

    References
    ----------
    .. [1] Zhang (1992). The mean field theory in EM procedures for Markov random fields. IEEE
       Transactions on Signal Processing 40(10).

    Examples
    --------
    >>> first = np.full((3, 3), 0.9); first[1, 1] = 0.4
    >>> bool(refine_mrf([first, 1 - first])[0, 1, 1] > 0.5)
    True
    """
    stack, grid = as_stack(memberships, None, spacing, 0)
    return from_stack(potts_mean_field(stack, grid, strength), memberships, 0)


def potts_mean_field(memberships: Array, grid: Grid, strength: float) -> Array:
    """`refine_mrf` for (clusters, z, y, x), on the device that holds it."""
    if strength == 0 or not grid.nearness.any():
        return memberships
    coupling = strength * grid.nearness / (2 * grid.nearness.sum())
    # Noise can put a voxel right on the wrong centre; the floor lets neighbours overrule it.
    floor = min(0.01 * strength, 0.05)
    return backend(memberships).mrf_iterations(
        memberships, _ITERATIONS, coupling=coupling.astype(np.float32), floor=floor
    )
