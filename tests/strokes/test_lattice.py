"""The two kernels, against SciPy's shortest paths and a general-purpose minimiser."""

import numpy as np
import pytest
from scipy import optimize, sparse

from segfcm.grid import Grid
from segfcm.strokes.lattice import FAR, Lattice


@pytest.fixture(params=[(1, 9, 11), (4, 5, 6), (1, 1, 7), (3, 4, 2)])
def lattice(request):
    return Lattice(Grid(np.random.default_rng(0).random(request.param) < 0.8, (2.0, 1.0, 1.0)))


def links(lattice):
    direction, start = np.nonzero(lattice.linked)
    return start, start + lattice.shifts[direction]


def test_links_join_each_pair_that_shares_a_face_or_an_edge_once(lattice):
    places = np.argwhere(np.ones(lattice.grid.mask.shape))
    steps = np.abs(places[:, None] - places)
    near = (steps.max(axis=2) == 1) & (steps.sum(axis=2) < 3) & np.outer(*[lattice.inside] * 2)
    start, end = links(lattice)
    assert sorted(zip(start, end, strict=True)) == [*map(tuple, np.argwhere(np.triu(near)))]
    lengths = np.broadcast_to(lattice.lengths, lattice.linked.shape)[lattice.linked]
    np.testing.assert_allclose(lengths, np.linalg.norm(steps[start, end] * [2, 1, 1], axis=1))


def test_distances_are_dijkstra_s(lattice):
    costs = np.random.default_rng(1).uniform(0.1, 5, lattice.linked.shape).astype(np.float32)
    count, first = lattice.inside.size, lattice.inside.argmax()
    graph = sparse.csr_array((costs[lattice.linked], links(lattice)), (count, count))
    expected = sparse.csgraph.dijkstra(graph, directed=False, indices=first)
    found = lattice.distances(np.arange(count) == first, costs)
    np.testing.assert_allclose(found, expected.clip(max=FAR), rtol=0.02)


def test_smoothing_minimises_the_total_variation_problem(lattice):
    rng, (start, end) = np.random.default_rng(2), links(lattice)
    values, weights = rng.normal(0, 3, lattice.inside.size), rng.random(lattice.linked.shape)

    def energy(u):
        variation = weights[lattice.linked] @ np.hypot(u[start] - u[end], 1e-3)
        return np.square(u - values).sum() / 2 + variation

    expected = optimize.minimize(energy, values).x
    np.testing.assert_allclose(lattice.smoothed(values, weights), expected, atol=0.05)
