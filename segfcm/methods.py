"""The variants of fuzzy c-means for images: one row of `METHODS` each.

A variant changes the samples, adds a term to the cost, or filters the memberships. The operations
on a grid come from the `Neighbourhood` that it is given, so the settings can list the methods
without loading numba.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from segfcm.fcm.spatial import Array, Centers, Neighbourhood, NeighbourProblem, Samples

    Changed = tuple[Array, Array | None]


@dataclass(frozen=True)
class Method:
    """What a variant does beyond plain FCM. Maps have the shape (n, z, y, x)."""

    reach: int | None
    """How many voxels away a value can change a membership. None: any distance."""
    strength: float | None = None
    """The default of `spatial_strength`. None: the method takes none."""
    follows_noise: bool = False
    """The default strength comes from the noise and from the centres of a plain fit."""
    samples: Callable[[Array, Neighbourhood, float], Changed] | None = None
    """From features and strength, the features to cluster and a cost that all clusters share."""
    on_device: bool = False
    """`samples` also takes arrays on a GPU."""
    problem: Callable[[Samples, Neighbourhood, Centers, float], NeighbourProblem] | None = None
    """The problem to solve, where the cost depends on the neighbours' memberships."""
    finish: Callable[[Array, Neighbourhood], Array] | None = None
    """A filter on the final memberships."""
    on_superpixels: bool = False
    """It is also defined on a graph of superpixels."""


def _guided(x: Array, guide: Array, a: float) -> Changed:
    """The cost `d(x, v) + a d(guide, v)` as a plain one.

    Divided by `1 + a`, it is `d(y, v) + a d(x, guide) / (1 + a)^2` for the blend `y` of the two.
    """
    step = guide - x
    shared = _squared_norm(step)
    shared *= a / (1 + a) ** 2
    step *= a / (1 + a)
    step += x
    return step, shared


def _squared_norm(x: Array) -> Array:
    total = x[:1] * x[:1]
    for feature in x[1:]:
        total += feature * feature
    return total


def _fcm_s(x: Array, around: Neighbourhood, a: float) -> Changed:
    """The neighbours' mean distance is the distance of their mean plus their variance."""
    mean = around.mean(x)
    blend, shared = _guided(x, mean, a)
    variance = around.mean(_squared_norm(x)) - _squared_norm(mean)
    return blend, shared + variance.clip(0) * (a / (1 + a))


def _flicm(problem: NeighbourProblem, centers: Centers) -> dict[str, Any]:
    weights = 1 / (1 + problem.around.distances)
    return {"penalty": problem.summed(problem.dissent(centers), weights)}


def _sfcm(problem: NeighbourProblem, centers: Centers) -> dict[str, Any]:
    return {"prior": problem.summed(problem.plain_memberships(centers), problem.around.window)}


METHODS = {
    "spatial": Method(
        reach=1,
        strength=0,
        follows_noise=True,
        samples=lambda x, around, a: (around.blend(x, a), None),
        on_device=True,
        on_superpixels=True,
    ),
    "fcm": Method(reach=0, on_superpixels=True),
    # Ahmed et al. 2002
    "fcm-s": Method(reach=1, strength=4, samples=_fcm_s),
    # Chen and Zhang 2004
    "fcm-s1": Method(1, 4, samples=lambda x, around, a: _guided(x, around.mean(x), a)),
    "fcm-s2": Method(1, 4, samples=lambda x, around, a: _guided(x, around.median(x), a)),
    # Szilagyi et al. 2003
    "enfcm": Method(1, 4, samples=lambda x, around, a: (_guided(x, around.mean(x), a)[0], None)),
    # Pham 2001
    "rfcm": Method(22, 0.1, problem=lambda s, around, v, b: around.rival_problem(s, v, b)),
    # Chuang et al. 2006, with p = q = 1
    "sfcm": Method(1, problem=lambda s, around, v, _: around.problem(s, v, _sfcm)),
    # Krinidis and Chatzis 2010
    "flicm": Method(12, problem=lambda s, around, v, _: around.problem(s, v, _flicm)),
    # Lei et al. 2018
    "frfcm": Method(
        reach=None,
        samples=lambda x, around, _: (around.reconstructed(x), None),
        finish=lambda memberships, around: around.median(memberships),
    ),
}
