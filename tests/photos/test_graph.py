from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from segfcm.features.descriptors import describe_regions
from segfcm.features.superpixels import tile_array
from segfcm.pipeline.hierarchy import region_hierarchy
from segfcm.pipeline.representations.division import region_graph
from segfcm.refine.merging import merge_regions


@pytest.fixture
def tiles(scene):
    return tile_array(scene(40, 50)[0], 30, None, -1)


def graph_of(tiles):
    count = len(tiles.sizes)
    return region_graph(tiles, np.empty((0, count), "f4"), np.zeros(count, np.intp), None)


def obvious_merges(descriptors, features):
    """Price every pair of regions anew after each merge; yield each cost and the new owners."""
    owner = np.arange(len(descriptors.areas))

    def cost(pair):
        sides = [descriptors.areas * (owner == region) for region in pair]
        p, q = (np.average(descriptors.histograms, 0, side) for side in sides)
        u, v = (np.average(features, 0, side) for side in sides)
        difference = ((p - q) ** 2 / (p + q + 1e-3)).sum() + ((u - v) ** 2).sum()
        border = descriptors.lengths * (np.sort(owner[descriptors.pairs]) == pair).all(axis=1)
        total = sum(sides).sum()
        size = sides[0].sum() * sides[1].sum() / total
        shape = size**1.15 * total**0.1 / border.sum() ** 0.5
        return np.log(2.6 * (difference + 0.02) * shape) + np.average(
            descriptors.contrasts, 0, border
        )

    while pairs := {(a, b) for a, b in np.sort(owner[descriptors.pairs]).tolist() if a != b}:
        a, b = best = min(pairs, key=cost)
        price = cost(best)
        owner[owner == b] = a
        yield price, owner[descriptors.pairs[:, 0]] == owner[descriptors.pairs[:, 1]]


def test_merging_matches_the_obvious_one(tiles):
    descriptors = describe_regions(tiles)
    features = np.random.default_rng(0).random((len(descriptors.areas), 2), np.float32)
    tree = merge_regions(*descriptors, features, np.zeros(len(features), np.intp))
    costs, gone = zip(*obvious_merges(descriptors, features), strict=True)
    np.testing.assert_allclose(tree.levels, np.maximum.accumulate(costs), atol=1e-3)
    assert (tree.removed == np.argmax(gone, axis=0)).all()


def test_smoothing_matches_the_obvious_one(tiles):
    graph = graph_of(tiles)
    values, owner = tiles.colours.astype(np.float32), np.arange(len(graph.areas))
    weights, expected = graph.areas * (1 + 1e-6 - graph.spots), tiles.colours.copy()
    for (a, b), realness in zip(graph.tree.merges, graph.realness(2), strict=True):
        both = np.average(values, 1, weights * np.isin(owner, (a, b)))
        for side in (owner == a, owner == b):
            step = np.average(values, 1, weights * side) - both
            expected[:, side] -= (1 - realness) * step[:, None]
        owner[owner == b] = a
    expected += graph.spots * (values - expected)
    np.testing.assert_allclose(graph.smooth(values, 2), expected, atol=1e-3)
    np.testing.assert_allclose(replace(graph, strength=0).smooth(values, 2), values, atol=1e-3)


def test_the_mrf_overrules_a_doubt_but_crosses_no_real_border(tiles):
    graph = graph_of(tiles)
    red = tiles.colours[1] > 70
    first = np.where(red, 0.6, 0.1)
    first[0] = 0.6
    memberships = np.array([first, 1 - first], np.float32)
    refined = graph.mean_field(memberships, 3)
    assert ((refined[0] > 0.5) == red).all()
    np.testing.assert_allclose(refined.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(graph.mean_field(memberships, 0), memberships, atol=1e-6)


def test_the_hierarchy_is_nested_and_holds_the_things(scene):
    image, truth = scene()
    hierarchy = region_hierarchy(image, channel_axis=-1)
    cuts = [hierarchy.regions(count) for count in (2, 3, 10, 200)]
    assert [cut.max() for cut in cuts] == [2, 3, 10, 200]
    for coarse, fine in pairwise(cuts):
        assert len(np.unique(fine * 1000 + coarse)) == fine.max()
    assert np.sort(np.bincount((cuts[1] * 4 + truth).ravel()))[-3:].sum() > 0.99 * truth.size
    assert (hierarchy.cut(0.5) == cuts[1]).all()


def test_the_hierarchy_keeps_the_parts_of_a_mask_apart(scene):
    image, truth = scene()
    regions = region_hierarchy(image, mask=truth > 1, channel_axis=-1).regions(1)
    assert len(np.unique(regions * 4 + truth)) == 3
    assert ((regions == 0) == (truth == 1)).all()
