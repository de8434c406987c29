"""Rules for the first centres."""

import numpy as np

from segfcm.errors import InputError
from segfcm.fcm.samples import Centers, Samples


class TooFewValuesError(InputError):
    """The samples hold fewer distinct values than there are clusters."""

    def __init__(self, distinct: int, clusters: int) -> None:
        self.distinct, self.clusters = distinct, clusters
        super().__init__(distinct, clusters)

    def __str__(self) -> str:
        if self.distinct == 1:
            return "the data are constant, so there is nothing to cluster"
        return (
            f"the data hold only {self.distinct} distinct values, too few for "
            f"{self.clusters} clusters; ask for {self.distinct} at most"
        )


def kmeans_plus_plus(samples: Samples, start: Centers, rng: np.random.Generator) -> Centers:
    """Fill the NaN rows of `start` with samples, drawn with odds that grow with distance."""
    centers, missing = start.copy(), np.isnan(start[:, 0])
    known = [samples.distances(center) for center in centers[~missing]]
    nearest = np.min(known, axis=0) if known else None
    for placed, k in enumerate(np.flatnonzero(missing), len(known)):
        odds = np.cumsum(samples.shares if nearest is None else samples.shares * nearest)
        if odds[-1] == 0:
            raise TooFewValuesError(placed, len(centers))
        centers[k] = samples.point(int(odds.searchsorted(rng.random() * odds[-1], "right")))
        distances = samples.distances(centers[k])
        nearest = distances if nearest is None else np.minimum(nearest, distances)
    return centers
