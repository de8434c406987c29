"""The solver's parameters, which images and tables share."""

from typing import Literal

from pydantic import Field

from segfcm.config.group import Group, Word

MOST_CLUSTERS = 255
"""Labels are 8-bit."""


class SolverSettings(Group):
    """Solver"""

    m: float = Field(default=2.0, gt=1, le=10, description="Fuzziness: above 1, and 10 at most.")
    max_clusters: int = Field(
        default=8, ge=2, le=MOST_CLUSTERS, description="The most that auto tries."
    )
    init: Word[Literal["k-means++", "random", "density", "quantum"]] = Field(
        default="k-means++", description="The rule for the first centres."
    )
    metric: Word[Literal["euclidean", "cosine", "mahalanobis"]] = Field(
        default="euclidean", description="The distance between features."
    )
    robust: bool = Field(
        default=False, description="Weight samples so that outliers move no centre."
    )
    restarts: int = Field(default=4, ge=1, description="How many starts to try.")
    tol: float = Field(
        default=1e-4, ge=0, description="Stop at this centre shift, relative to the spread."
    )
    max_iter: int = Field(default=300, ge=1, description="The most iterations.")
    random_state: int = Field(default=0, ge=0, description="The seed of the random starts.")
