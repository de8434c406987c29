"""Operations on membership maps: arrays of any shape whose values run from 0 to 1."""

from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.grid import Grid, as_stack

Rule = Literal["standard", "algebraic", "bounded"]
Map = NDArray[np.floating[Any]]

# Each rule's union and intersection.
_RULES = {
    "standard": (np.maximum, np.minimum),
    "algebraic": (lambda a, b: a + b * (1 - a), np.multiply),
    "bounded": (lambda a, b: np.minimum(a + b, 1), lambda a, b: np.maximum(a + b - 1, 0)),
}
_ROUNDING = 1e-4
_FAR = 3.0


def union(*maps: ArrayLike, rule: Rule = "standard") -> Map:
    """Membership of any of the maps.

    The clusters of one result share out each voxel, so "bounded" is the rule that merges them.

    Parameters
    ----------
    *maps : array_like with values from 0 to 1
        All of one shape.
    rule : {"standard", "algebraic", "bounded"}
        Their maximum, a + b - ab, or their sum up to 1.

    Returns
    -------
    membership : float array in the shape of the maps

    References
    ----------
    .. [1] Zadeh (1965). Fuzzy sets. Information and Control 8(3).

    Examples
    --------
    >>> union([0.25, 1.0], [0.5, 0.0], rule="bounded").tolist()
    [0.75, 1.0]
    """
    return reduce(_rule(rule)[0], _checked(maps))


def intersection(*maps: ArrayLike, rule: Rule = "standard") -> Map:
    """Membership of all of the maps.

    Parameters
    ----------
    *maps : array_like with values from 0 to 1
        All of one shape.
    rule : {"standard", "algebraic", "bounded"}
        Their minimum, their product, or a + b - 1 down to 0.

    Returns
    -------
    membership : float array in the shape of the maps

    Examples
    --------
    >>> intersection([0.25, 1.0], [0.5, 0.0]).tolist()
    [0.25, 0.0]
    """
    return reduce(_rule(rule)[1], _checked(maps))


def complement(membership: ArrayLike, *, mask: ArrayLike | None = None) -> Map:
    """One minus the membership.

    Parameters
    ----------
    membership : array_like with values from 0 to 1
    mask : array_like of bool, optional
        For example `result.labels > 0`.

    Returns
    -------
    complement : float array shaped like `membership`
        0 outside `mask`.

    Examples
    --------
    >>> complement([0.25, 0.0], mask=[True, False]).tolist()
    [0.75, 0.0]
    """
    if mask is None:
        return 1 - _checked((membership,))[0]
    values, inside = _checked((membership, np.asarray(mask, bool)))
    return (1 - values) * inside


def alpha_cut(membership: ArrayLike, alpha: float, *, strict: bool = False) -> NDArray[np.bool_]:
    """Where the membership reaches a level.

    Parameters
    ----------
    membership : array_like with values from 0 to 1
    alpha : float
        The level, from 0 to 1.
    strict : bool
        Leave out memberships that equal `alpha`.

    Returns
    -------
    cut : bool array shaped like `membership`

    Examples
    --------
    >>> alpha_cut([0.25, 0.5], 0.5).tolist()
    [False, True]
    """
    if not 0 <= alpha <= 1:
        raise InputError(f"alpha cannot be {alpha}; give a level from 0 to 1")
    (values,) = _checked((membership,))
    return values > alpha if strict else values >= alpha


def misfit(
    image: ArrayLike, memberships: ArrayLike, *, channel_axis: int | None = None
) -> NDArray[np.float32]:
    """How badly each voxel's value fits every cluster.

    Memberships sum to 1, so they place even a calcification in some cluster. This map is 0.5 where
    the value lies three spreads from the nearest cluster's median, in the channel that fits worst.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        With one more axis if it has channels.
    memberships : array_like of shape (clusters, [z,] y, x)
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    misfit : float32 array of shape ([z,] y, x)
        From 0 to 1; 0 where all memberships are 0.

    Examples
    --------
    >>> dark = np.array([[1, 1, 0, 0, 0]])
    >>> misfit([[10, 10, 50, 50, 900]], [dark, 1 - dark]).round().tolist()
    [[0.0, 0.0, 0.0, 0.0, 1.0]]
    """
    memberships = np.asarray(memberships)
    stack, grid = as_stack(image, memberships.any(axis=0), channel_axis=channel_axis)
    if not grid.count:
        return np.zeros(memberships.shape[1:], np.float32)
    values = stack[:, grid.mask]
    nearest = np.full(grid.count, np.inf, np.float32)
    with np.errstate(over="ignore"):  # What overflows fits nothing.
        for median, spread in zip(*_medians_and_spreads(stack, grid, memberships), strict=True):
            distance = (np.abs(values - median[:, None]) / spread[:, None]).max(axis=0)
            np.minimum(nearest, distance, out=nearest)
        found = np.zeros(grid.mask.shape, np.float32)
        found[grid.mask] = 1 - 1 / (1 + np.square(np.square(nearest / _FAR)))
    return found.reshape(memberships.shape[1:])


def _medians_and_spreads(
    stack: NDArray[np.float32], grid: Grid, memberships: NDArray[Any]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Both have shape (clusters, channels), without the clusters that are empty."""
    values = stack.reshape(len(stack), -1)[:, grid.sample]
    labels = memberships.reshape(len(memberships), -1)[:, grid.sample].argmax(axis=0)
    groups = [values[:, labels == label] for label in np.unique(labels)]
    medians = np.array([np.median(group, axis=1) for group in groups])
    deviations = [np.abs(group.T - median) for group, median in zip(groups, medians, strict=True)]
    spreads = 1.4826 * np.array([np.median(each, axis=0) for each in deviations])
    # A mixture of two neighbouring clusters is explained by them, however narrow they are.
    span = np.maximum(np.ptp(medians, axis=0), np.finfo(np.float32).tiny * 100)
    gaps = np.abs(medians[:, None] - medians)
    apart = (gaps / span).sum(axis=2) + np.diag(np.full(len(medians), np.inf))
    neighbours = gaps[np.arange(len(medians)), apart.argmin(axis=1)]
    return medians, np.maximum(spreads, np.maximum(neighbours / 4, span / 100))


def _rule(rule: str) -> Any:
    if rule not in _RULES:
        raise InputError(f"unknown rule {rule!r}; choose from {', '.join(_RULES)}")
    return _RULES[rule]


def _checked(maps: tuple[ArrayLike, ...]) -> list[Map]:
    """Copies as floats, with what rounding put past 0 or 1 clipped."""
    arrays = [np.asarray(each) for each in maps]
    if len(shapes := {array.shape for array in arrays}) != 1:
        raise InputError(f"expected membership maps of one shape, got {sorted(shapes) or 'none'}")
    for array in arrays:
        low, high = array.min(initial=0), array.max(initial=0)
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise InputError(f"a map runs from {low:g} to {high:g}; memberships run from 0 to 1")
    return [np.clip(array, 0, 1, dtype=np.result_type(array, np.float32)) for array in arrays]
