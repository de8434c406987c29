"""The operations on a voxel's neighbours from which the spatial FCM variants are built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Centers, Iteration, Samples
from segfcm.grid import Grid, box_offsets
from segfcm.kernels import Array, backend, beside, to_host
from segfcm.kernels.cpu.median import median_filter
from segfcm.kernels.cpu.reconstruction import reconstruct
from segfcm.parallel import map_threads

Stack = NDArray[np.float32]
Stencil = NDArray[np.float64]
Terms = Callable[["NeighbourProblem", Centers], dict[str, Array]]
"""The `penalty` or the `prior` that the neighbours give each voxel, (clusters, voxels)."""


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The 8 or 26 neighbours of each voxel, within the mask and not across thick slices."""

    grid: Grid

    @cached_property
    def distances(self) -> Stencil:
        """The distance to each of 3 x 3 x 3 voxels in finest steps; infinite if no neighbour."""
        grid, offsets = self.grid, box_offsets(np.ones(3, np.intp))
        distances = np.linalg.norm(offsets * grid.steps, axis=1) / grid.finest
        apart = (offsets[:, grid.fine_axes == 0] != 0).any(axis=1)
        return np.where(apart | (distances == 0), np.inf, distances).reshape(3, 3, 3)

    @cached_property
    def window(self) -> Stencil:
        """1 on the voxel and its neighbours."""
        window = np.isfinite(self.distances).astype(float)
        window[1, 1, 1] = 1
        return window

    def mean(self, stack: Array, stencil: Stencil | None = None) -> Array:
        """The mean of (n, z, y, x) over the neighbours, or under `stencil`."""
        weights = np.isfinite(self.distances) if stencil is None else stencil
        kernels, mask = backend(stack), beside(stack, self.grid.mask)
        out = kernels.zeros(stack.shape)
        kernels.neighbour_sum(stack, mask, weights.astype(np.float32), out, mean=True)
        return out

    def median(self, stack: Stack) -> Stack:
        """The median of (n, z, y, x) over the window."""
        return median_filter(stack, self.grid)

    def blend(self, stack: Array, strength: float) -> Array:
        """`(x + strength * mean) / (1 + strength)`, with near neighbours weighted most."""
        stencil = self.distances**-2
        if strength == 0 or not stencil.any():
            return stack
        stencil *= strength / stencil.sum()
        stencil[1, 1, 1] = 1
        return self.mean(stack, stencil)

    def reconstructed(self, stack: Stack) -> Stack:
        """Opening by reconstruction, then closing by reconstruction."""
        from scipy import ndimage

        # The kernel always joins neighbours along its last two axes, so a thick axis goes first.
        order = np.argsort(self.grid.fine_axes, kind="stable")
        mask, fine = self.grid.mask.transpose(order), self.grid.fine_axes[order]

        def inside(volume: Stack) -> Stack:
            return np.ascontiguousarray(np.where(mask, volume, -np.inf))

        def opened(volume: Stack) -> Stack:
            # Voxels outside the mask erode nothing and conduct nothing.
            eroded = ndimage.minimum_filter(np.where(mask, volume, np.inf), 2 * fine + 1)
            return reconstruct(inside(eroded), inside(volume), bool(fine[0]))

        def filtered(volume: Stack) -> Stack:
            closed = -opened(-opened(volume.transpose(order)))
            return np.where(mask, closed, 0).transpose(np.argsort(order))

        return np.ascontiguousarray(map_threads(filtered, stack))

    def problem(self, samples: Samples, start: Centers, terms: Terms) -> "NeighbourProblem":
        """FCM on every voxel, with `terms` computed anew in each iteration."""
        return _TermsProblem(samples, self, start, terms)

    def rival_problem(self, samples: Samples, start: Centers, b: float) -> "NeighbourProblem":
        """FCM plus `b` times the least squared gap times the face neighbours' `u^m` elsewhere."""
        first, second = np.triu_indices(len(start), 1)
        least_gap = np.square(start[first] - start[second]).sum(axis=1).min()
        return _RivalProblem(samples, self, start, b * least_gap)


class NeighbourProblem:
    """A problem that keeps the memberships between iterations, since its cost depends on them."""

    def __init__(self, samples: Samples, around: Neighbourhood, start: Centers) -> None:
        self.samples, self.around, self.kernels = samples, around, samples.kernels
        self._start, self._shape = start, (len(start), *around.grid.mask.shape)
        self._sums = self.kernels.zeros((len(start), len(samples)))

    def iterate(self, centers: Centers) -> Iteration:
        raise NotImplementedError

    def memberships(self) -> Array:
        """Those of the last iteration, shape (clusters, voxels)."""
        return self._latest

    def plain_memberships(self, centers: Centers) -> Array:
        """The memberships without any neighbour term."""
        self.samples.iterate(centers, memberships=self._scratch)
        return self._scratch

    def dissent(self, centers: Centers) -> Array:
        """`(1 - u)^m` times the squared distance to each centre."""
        samples = self.samples
        self.kernels.dissent_maps(
            samples.data, centers, self._latest, samples.mask, samples.m, self._scratch
        )
        return self._scratch

    def summed(self, maps: Array, stencil: Stencil) -> Array:
        """The sum of (clusters, voxels) under `stencil`."""
        maps, out = maps.reshape(self._shape), self._sums.reshape(self._shape)
        mask = self.samples.mask.reshape(self._shape[1:])  # type: ignore[union-attr]
        self.kernels.neighbour_sum(maps, mask, stencil.astype(np.float32), out)
        return self._sums

    @cached_property
    def _latest(self) -> Array:
        return self.samples.memberships(self._start)

    @cached_property
    def _scratch(self) -> Array:
        return self.kernels.zeros(self._sums.shape)


class _TermsProblem(NeighbourProblem):
    def __init__(self, samples: Samples, around: Neighbourhood, start: Centers, terms: Terms):
        super().__init__(samples, around, start)
        self._terms = terms

    def iterate(self, centers: Centers) -> Iteration:
        terms, given = self._terms(self, centers), self.samples.prior
        if "prior" in terms and given is not None:
            terms["prior"] = beside(given, to_host(terms["prior"]) * to_host(given))
        return replace(self.samples, **terms).iterate(centers, memberships=self._latest)


class _RivalProblem(NeighbourProblem):
    """The voxels are updated in chequerboard order, so that the objective falls."""

    def __init__(self, samples: Samples, around: Neighbourhood, start: Centers, weight: float):
        super().__init__(samples, around, start)
        grid = around.grid
        z, y, x = (np.arange(size) % 2 == 1 for size in grid.mask.shape)
        odd = z[:, None, None] ^ y[:, None] ^ x
        self._colours = [beside(self._sums, (grid.mask & part).reshape(-1)) for part in (~odd, odd)]
        # Each colour's neighbours are all of the other colour, so each keeps its own maps.
        self._halves = [replace(samples, mask=part).memberships(start) for part in self._colours]
        self._coupling = (weight * grid.nearness).astype(np.float32)

    def iterate(self, centers: Centers) -> Iteration:
        done, sums = [], self._sums.reshape(self._shape)
        for colour, own, other in zip(self._colours, self._halves, self._halves[::-1], strict=True):
            rivals = other.reshape(self._shape)
            self.kernels.rival_sums(rivals, self._coupling, self.samples.m, sums)
            half = replace(self.samples, penalty=self._sums, mask=colour)
            done.append(half.iterate(centers, memberships=own))
        return _combined(done)

    def memberships(self) -> Array:
        return beside(self._sums, to_host(self._halves[0]) + to_host(self._halves[1]))


@dataclass(frozen=True)
class JointProblem:
    """Several images that share their centres."""

    parts: Sequence[NeighbourProblem]

    def iterate(self, centers: Centers) -> Iteration:
        return _combined([part.iterate(centers) for part in self.parts])


def _combined(parts: Sequence[Iteration]) -> Iteration:
    mass = np.sum([part.mass for part in parts], axis=0)
    moments = np.sum([part.centers * part.mass[:, None] for part in parts], axis=0)
    objective = sum(part.objective for part in parts)
    return Iteration(moments / np.maximum(mass, 1e-300)[:, None], mass, objective)
