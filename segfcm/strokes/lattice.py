"""A voxel grid as a graph: shortest paths on it, and total-variation smoothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from segfcm.grid import Grid, box_offsets
from segfcm.jit import kernel
from segfcm.kernels.formulas import ONE, f32, larger, smaller
from segfcm.ndimage.types import Floats, Mask

FAR = f32(1e12)
"""The distance to a voxel that no path reaches."""
_SMOOTHING_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class Lattice:
    """Each voxel of a grid, joined to the neighbours with which it shares a face or an edge.

    Values on voxels are flat, (n,). Values on links are (directions, n): entry [d, i] belongs to
    the link from voxel i to voxel i + shifts[d].
    """

    grid: Grid

    @property
    def inside(self) -> Mask:
        return self.grid.mask.ravel()

    @cached_property
    def _offsets(self) -> NDArray[np.intp]:
        offsets = box_offsets((np.array(self.grid.mask.shape) > 1).astype(np.intp))
        forward = offsets[len(offsets) // 2 + 1 :]
        return forward[np.abs(forward).sum(axis=1) < 3]

    @cached_property
    def shifts(self) -> NDArray[np.intp]:
        """Each direction as a step in the flat index."""
        _, height, width = self.grid.mask.shape
        return self._offsets @ np.array([height * width, width, 1])

    @cached_property
    def lengths(self) -> Floats:
        """The length of a link in each direction, in units of the shortest: (directions, 1)."""
        steps = self._offsets * self.grid.steps / self.grid.finest
        return np.linalg.norm(steps, axis=1, keepdims=True).astype(f32)

    @cached_property
    def linked(self) -> Mask:
        """Which links have both ends inside the mask."""
        mask = self.grid.mask
        padded, (depth, height, width) = np.pad(mask, 1), mask.shape
        ends = [
            padded[z : z + depth, y : y + height, x : x + width] for z, y, x in self._offsets + 1
        ]
        return np.array(ends, bool).reshape(len(ends), mask.size) & self.inside

    def contrast(self, features: Floats) -> Floats:
        """The squared difference of `features`, (features, n), along each link."""
        out = np.zeros(self.linked.shape, f32)
        for row, shift in zip(out, self.shifts, strict=True):
            row[:-shift] = np.square(features[:, shift:] - features[:, :-shift]).sum(axis=0)
        return out * self.linked

    def distances(self, sources: Mask, costs: Floats) -> Floats:
        """The least sum of the links' `costs` on a path from any of `sources` to each voxel."""
        out = np.where(sources, f32(0), FAR)
        _relax(out, np.where(self.linked, costs, FAR).astype(f32), self.shifts)
        return out

    def smoothed(self, values: Floats, weights: Floats) -> Floats:
        """The u that minimises `sum (u - values)^2 / 2 + sum weights |u_i - u_j|`.

        Where u is positive is the minimum cut with `values` as each voxel's gain, so one
        solution gives both the cut and how sure it is (Chambolle and Darbon, 2009).
        """
        values, weights = values.astype(f32), (weights * self.linked).astype(f32)
        out, flows = values.copy(), np.zeros_like(weights)
        _descend(values, weights, self.shifts, _SMOOTHING_ITERATIONS, flows, flows.copy(), out)
        return out


@kernel
def _relax(distances: Floats, costs: Floats, shifts: NDArray[np.intp]) -> None:
    """Sweep forwards and backwards until no path gets shorter by more than 1%."""
    count, changed = len(distances), True
    while changed:
        changed = False
        for i in range(count):
            best = distances[i]
            for d in range(len(shifts)):
                j = i - shifts[d]
                if j >= 0:
                    best = smaller(best, distances[j] + costs[d, j])
            distances[i] = best
        for i in range(count - 1, -1, -1):
            best = distances[i]
            for d in range(len(shifts)):
                j = i + shifts[d]
                if j < count:
                    best = smaller(best, distances[j] + costs[d, i])
            changed |= best < f32(0.99) * distances[i]
            distances[i] = best


@kernel
def _descend(
    values: Floats,
    weights: Floats,
    shifts: NDArray[np.intp],
    iterations: int,
    flows: Floats,
    ahead: Floats,
    out: Floats,
) -> None:
    """Beck and Teboulle's fast gradient projection, on the flow that each link carries."""
    count, step = len(values), ONE / f32(3 * len(shifts) + 1)
    for iteration in range(iterations):
        momentum = f32(iteration / (iteration + 3))
        for d in range(len(shifts)):
            flow, guess, most, there = flows[d], ahead[d], weights[d], out[shifts[d] :]
            for i in range(count - shifts[d]):
                moved = larger(smaller(guess[i] + step * (there[i] - out[i]), most[i]), -most[i])
                guess[i] = moved + momentum * (moved - flow[i])
                flow[i] = moved
        for i in range(count):
            out[i] = values[i]
        for d in range(len(shifts)):
            guess, there = ahead[d], out[shifts[d] :]
            for i in range(count - shifts[d]):
                out[i] += guess[i]
            for i in range(count - shifts[d]):
                there[i] -= guess[i]
