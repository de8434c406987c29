"""The spatial FCM variants. Each changes the samples or adds a cost; none has its own loop."""

from dataclasses import replace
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

GUIDED_METHODS = ("fcm-s", "fcm-s1", "fcm-s2", "enfcm")


def neighbour_distances(grid: Grid) -> NDArray[np.float64]:
    """The distance to each voxel of the 3 x 3 x 3 neighbourhood, in finest steps.

    It is infinite for the voxel itself and across thick slices.
    """
    offsets = box_offsets(np.ones(3, np.intp))
    distances = np.linalg.norm(offsets * grid.steps, axis=1) / grid.finest
    apart = (offsets[:, grid.fine_axes == 0] != 0).any(axis=1)
    return np.where(apart | (distances == 0), np.inf, distances).reshape(3, 3, 3)


def neighbours(grid: Grid) -> NDArray[np.float64]:
    """The stencil that is 1 on the 8 or 26 neighbours."""
    return np.isfinite(neighbour_distances(grid)).astype(float)


def local_mean(stack: Array, grid: Grid, stencil: NDArray[np.float64]) -> Array:
    """The mean of (n, z, y, x) under `stencil`, over the voxels inside the mask."""
    kernels = backend(stack)
    out = kernels.zeros(stack.shape)
    mask = beside(stack, grid.mask)
    kernels.neighbour_sum(stack, mask, stencil.astype(np.float32), out, mean=True)
    return out


def blend_with_neighbours(stack: Array, grid: Grid, strength: float) -> Array:
    """`(x + a * xbar) / (1 + a)`, with near neighbours weighted most: the `spatial` method."""
    stencil = neighbour_distances(grid) ** -2
    if strength == 0 or not stencil.any():
        return stack
    stencil *= strength / stencil.sum()
    stencil[1, 1, 1] = 1
    return local_mean(stack, grid, stencil)


def guided_samples(method: str, stack: Stack, grid: Grid, a: float) -> tuple[Stack, Stack | None]:
    """The samples and the shared cost that make plain FCM equal FCM_S, S1, S2 or EnFCM.

    `d(x, v) + a d(g, v)` is `(1 + a) (d(y, v) + a d(x, g) / (1 + a)^2)` for the blend `y` of a
    voxel and its guide. FCM_S adds the neighbours' variance.
    """
    around = neighbours(grid)
    guide = median_filter(stack, grid) if method == "fcm-s2" else local_mean(stack, grid, around)
    blend = stack + (guide - stack) * np.float32(a / (1 + a))
    if method == "enfcm":
        return blend, None
    shared = _squared_norm(stack - guide) * np.float32(a / (1 + a) ** 2)
    if method == "fcm-s":
        variance = local_mean(_squared_norm(stack), grid, around) - _squared_norm(guide)
        shared += np.maximum(variance, 0) * np.float32(a / (1 + a))
    return blend, shared.reshape(1, -1)


def _squared_norm(stack: Stack) -> Stack:
    return np.einsum("f...,f...->...", stack, stack)[None]


def reconstructed(stack: Stack, grid: Grid) -> Stack:
    """FRFCM's filter: opening by reconstruction, then closing by reconstruction."""
    from scipy import ndimage

    # The kernel always joins neighbours along its last two axes, so a thick axis goes first.
    order = np.argsort(grid.fine_axes, kind="stable")
    mask, fine = grid.mask.transpose(order), grid.fine_axes[order]

    def opened(volume: Stack) -> Stack:
        # Voxels outside the mask erode nothing and conduct nothing.
        eroded = ndimage.minimum_filter(np.where(mask, volume, np.inf), 2 * fine + 1)
        seed, ceiling = (np.ascontiguousarray(np.where(mask, v, -np.inf)) for v in (eroded, volume))
        return reconstruct(seed, ceiling, bool(fine[0]))

    def filtered(volume: Stack) -> Stack:
        closed = -opened(-opened(volume.transpose(order)))
        return np.where(mask, closed, 0).transpose(np.argsort(order))

    return np.ascontiguousarray(map_threads(filtered, stack))


def median_memberships(memberships: Stack, grid: Grid) -> Stack:
    """FRFCM's last step: the median of each membership map, normalised again."""
    medians = median_filter(memberships, grid)
    return np.divide(medians, medians.sum(axis=0), out=medians, where=grid.mask)


class NeighbourProblem:
    """A method whose cost depends on the neighbours' memberships, which it keeps between sweeps."""

    def __init__(self, samples: Samples, grid: Grid, centers: Centers, strength: float) -> None:
        self.samples, self.grid, self.strength = samples, grid, strength
        self.kernels = backend(samples.data)
        self._start, self._sums = centers, self.kernels.zeros((len(centers), len(samples)))

    # Made on first use, since RFCM keeps other maps.
    @cached_property
    def _latest(self) -> Array:
        return self.samples.memberships(self._start)

    @cached_property
    def _terms(self) -> Array:
        return self.kernels.zeros(self._sums.shape)

    @cached_property
    def _mask(self) -> Array:
        return beside(self._sums, self.grid.mask)

    def iterate(self, centers: Centers) -> Iteration:
        raise NotImplementedError

    def memberships(self) -> Array:
        """Those of the last sweep, shape (clusters, voxels)."""
        return self._latest

    def _summed(self, maps: Array, stencil: NDArray[np.float64]) -> Array:
        shape, weights = (maps.shape[0], *self.grid.mask.shape), stencil.astype(np.float32)
        self.kernels.neighbour_sum(
            maps.reshape(shape), self._mask, weights, self._sums.reshape(shape)
        )
        return self._sums


class Flicm(NeighbourProblem):
    """FLICM (Krinidis and Chatzis 2010), which has no parameter."""

    @cached_property
    def _stencil(self) -> NDArray[np.float64]:
        return 1 / (1 + neighbour_distances(self.grid))

    def iterate(self, centers: Centers) -> Iteration:
        data, mask, m = self.samples.data, self.samples.mask, self.samples.m
        self.kernels.dissent_maps(data, centers, self._latest, mask, m, self._terms)
        penalty = self._summed(self._terms, self._stencil)
        return replace(self.samples, penalty=penalty).iterate(centers, memberships=self._latest)


class Sfcm(NeighbourProblem):
    """sFCM with p = q = 1 (Chuang 2006): memberships are scaled by their own window sum."""

    def iterate(self, centers: Centers) -> Iteration:
        self.samples.iterate(centers, memberships=self._terms)
        window = neighbours(self.grid)
        window[1, 1, 1] = 1
        prior = self._summed(self._terms, window)
        if self.samples.prior is not None:
            prior = beside(prior, to_host(prior) * to_host(self.samples.prior))
        return replace(self.samples, prior=prior).iterate(centers, memberships=self._latest)


class Rfcm(NeighbourProblem):
    """RFCM (Pham 2001) over face neighbours, in chequerboard order so that it descends."""

    def __init__(self, samples: Samples, grid: Grid, centers: Centers, strength: float) -> None:
        super().__init__(samples, grid, centers, strength)
        z, y, x = (np.arange(size) % 2 == 1 for size in grid.mask.shape)
        odd = z[:, None, None] ^ y[:, None] ^ x
        self._colours = [beside(self._sums, (grid.mask & part).reshape(-1)) for part in (~odd, odd)]
        # Each colour's neighbours are all of the other colour, so each keeps its own maps.
        self._halves = [replace(samples, mask=part).memberships(centers) for part in self._colours]
        self._coupling = (strength * grid.nearness).astype(np.float32)

    def iterate(self, centers: Centers) -> Iteration:
        done, shape = [], (len(centers), *self.grid.mask.shape)
        for colour, own, other in zip(self._colours, self._halves, self._halves[::-1], strict=True):
            rivals = other.reshape(shape), self._coupling, self.samples.m
            self.kernels.rival_sums(*rivals, self._sums.reshape(shape))
            half = replace(self.samples, penalty=self._sums, mask=colour)
            done.append(half.iterate(centers, memberships=own))
        mass = done[0].mass + done[1].mass
        moments = sum(half.centers * half.mass[:, None] for half in done)
        objective = done[0].objective + done[1].objective
        return Iteration(moments / np.maximum(mass, 1e-300)[:, None], mass, objective)

    def memberships(self) -> Array:
        return beside(self._sums, to_host(self._halves[0]) + to_host(self._halves[1]))


NEIGHBOUR_PROBLEMS: dict[str, type[NeighbourProblem]] = {"flicm": Flicm, "sfcm": Sfcm, "rfcm": Rfcm}
