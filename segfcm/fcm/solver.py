"""The one loop. It minimises `sum_i w_i sum_k u_ik^m cost_ik` by alternating updates."""

from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Centers, Iteration

_ROUNDING = 1 + 3e-7  # An objective that is summed in float32 can rise this much by rounding.
_RESOLUTION = 1e-6
_LONGEST_EXTRAPOLATION = 8.0


class Problem(Protocol):
    """Anything that can turn centres into better ones. Every method is one of these."""

    def iterate(self, centers: Centers) -> Iteration: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """Centres, and how the solver came to them."""

    centers: Centers
    objectives: tuple[float, ...] = ()
    """The objective at each iteration."""
    stop: Literal["converged", "max_iter", "given"] = "given"
    norms: NDArray[np.float64] | None = None
    """Each cluster's own distance, (clusters, features, features), for the Mahalanobis metric."""
    count_scores: dict[int, float] = field(default_factory=dict)
    """The score of each cluster count that was tried; the least wins."""
    warnings: tuple[str, ...] = ()
    reach: NDArray[np.float64] | None = None
    """In a robust fit, the distance from each centre past which a sample is an outlier."""
    advised_m: float | None = None
    """Where centres coincide, a lower m that keeps them apart."""
    shift: float = 0.0
    """The largest move of a centre in the last iteration."""

    def reordered(self, order: NDArray[np.intp]) -> Self:
        """The same fit with its clusters in `order`."""
        norms, reach = (None if each is None else each[order] for each in (self.norms, self.reach))
        return replace(self, centers=self.centers[order], norms=norms, reach=reach)


def converge(
    problem: Problem,
    centers: Centers,
    *,
    tolerance: float,
    max_iter: int,
    fixed: NDArray[np.bool_] | None = None,
    extrapolate: bool = False,
) -> Fit:
    """Iterate until no centre moves further than `tolerance`. Centres marked `fixed` stay.

    `extrapolate` goes on from the last two steps (Anderson acceleration), and takes that back if it
    raises the objective. It suits only a problem that keeps no state between iterations.
    """
    objectives: list[float] = []
    trial, last_step = centers, None
    # Passes are in float32, so a centre far from the origin cannot come quite to rest.
    at_rest = np.maximum(tolerance**2, _RESOLUTION**2 * (centers * centers).sum(axis=1))
    for _ in range(max_iter):
        moved, mass, objective = problem.iterate(trial)
        if trial is not centers and objective > objectives[-1] * _ROUNDING:
            trial, last_step = centers, None
            continue
        objectives.append(objective)
        if fixed is not None or 0 in mass.tolist():
            still = mass == 0 if fixed is None else (mass == 0) | fixed
            moved[still] = centers[still]
        step = moved - trial
        if all(((step * step).sum(axis=1) <= at_rest).tolist()):
            return Fit(moved, tuple(objectives), "converged", shift=_longest(step))
        trial = moved
        if (
            extrapolate
            and last_step is not None
            and (length := _extrapolation(step, last_step)) > 0
        ):
            trial = moved + length * (moved - centers)
        centers, last_step = moved, step
    return Fit(centers, tuple(objectives), "max_iter", shift=_longest(step))


def _longest(step: Centers) -> float:
    return float(np.linalg.norm(step, axis=1).max())


def _extrapolation(step: Centers, last: Centers) -> float:
    """The distance left to go, in multiples of the last move, if steps keep shrinking so."""
    pair = np.array([step.ravel(), last.ravel()])
    (new, mixed), (_, old) = np.einsum("af,bf->ab", pair, pair).tolist()
    if mixed >= old:  # Steps grow as centres leave a saddle.
        return 1.0
    return min((mixed - new) / (new - 2 * mixed + old + 1e-300), _LONGEST_EXTRAPOLATION)
