"""A photograph's regions from coarse to fine, as a fuzzy equivalence on its superpixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from segfcm.features.superpixels import tile_array
from segfcm.fuzzy.equivalence import FuzzyEquivalence
from segfcm.pipeline.representations.division import region_graph


@dataclass(frozen=True, eq=False)
class RegionHierarchy:
    """Nested divisions of an image. Each map has shape (y, x): from 1, and 0 outside the mask."""

    superpixels: NDArray[np.int32]
    equivalence: FuzzyEquivalence
    """Its sample `i` is superpixel `i + 1`."""

    def cut(self, level: float) -> NDArray[np.uint32]:
        """The regions at `level`: 0 gives one, 0.5 about what `photo` sees, and 1 superpixels."""
        return np.r_[0, self.equivalence.cut(level) + 1].astype(np.uint32)[self.superpixels]

    def regions(self, count: int) -> NDArray[np.uint32]:
        """The cut with `count` regions. Separate parts of the mask never join."""
        return self.cut(max(self.equivalence.level_for(count), 1e-30))


def region_hierarchy(
    image: ArrayLike,
    superpixels: int = 1200,
    *,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
) -> RegionHierarchy:
    """The hierarchy of `image`, (y, x) with any channels along `channel_axis`.

    Two superpixels that touch have the similarity `1 / (1 + cost)`, from the cost of the merge
    that first puts them in one region.

    >>> region_hierarchy([[0, 0, 40, 40, 250, 250]]).regions(2).tolist()
    [[1, 1, 1, 1, 2, 2]]
    """
    tiles = tile_array(image, superpixels, mask, channel_axis)
    count = len(tiles.sizes)
    graph = region_graph(tiles, np.empty((0, count), np.float32), np.zeros(count, np.intp), None)
    levels = graph.tree.levels + 1e-9 * np.arange(len(graph.tree.levels))  # No ties.
    similarity = 1 / (1 + np.exp(levels[graph.tree.removed]))
    relation = sparse.csr_array((similarity, tuple(graph.pairs.T)), (count, count))
    return RegionHierarchy(tiles.at_pixels() + 1, FuzzyEquivalence.of_relation(relation))
