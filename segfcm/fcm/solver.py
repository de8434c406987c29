"""The one loop. It minimises `sum_i w_i sum_k u_ik^m cost_ik` by alternating updates."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Centers, Sweep


class Problem(Protocol):
    """Anything that can turn centres into better ones. Every method is one of these."""

    def sweep(self, centers: Centers) -> Sweep: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """Centres, and how the solver came to them."""

    centers: Centers
    objectives: tuple[float, ...] = ()
    """One an iteration."""
    stop: Literal["converged", "max_iter", "given"] = "given"
    norms: NDArray[np.float64] | None = None
    """Each cluster's own distance, (clusters, features, features), for the Mahalanobis metric."""
    count_scores: dict[int, float] = field(default_factory=dict)
    """The score of each cluster count that was tried; the least wins."""
    warnings: tuple[str, ...] = ()


def converge(
    problem: Problem,
    centers: Centers,
    *,
    tolerance: float,
    max_iter: int,
    fixed: NDArray[np.bool_] | None = None,
) -> Fit:
    """Iterate until no centre moves further than `tolerance`. Centres marked `fixed` stay."""
    objectives = []
    for _ in range(max_iter):
        moved, mass, objective = problem.sweep(centers)
        objectives.append(objective)
        still = mass == 0 if fixed is None else (mass == 0) | fixed
        moved[still] = centers[still]
        shift = np.square(moved - centers).sum(axis=1).max()
        centers = moved
        if shift <= tolerance**2:
            return Fit(centers, tuple(objectives), "converged")
    return Fit(centers, tuple(objectives), "max_iter")
