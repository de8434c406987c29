"""The slowly varying gain of an MR scan, fitted together with the tissue centres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike, NDArray

from segfcm.fcm import fitting
from segfcm.fcm.samples import Samples
from segfcm.grid import Grid, as_stack, from_stack, thin
from segfcm.parallel import map_ranges
from segfcm.preprocess.denoise import non_local_means
from segfcm.preprocess.flatness import flatness
from segfcm.preprocess.noise import measure_noise

Stack = NDArray[np.float32]

P = dict(degree=3, samples=30000, rounds=20, width=0.2, ridge=1e-4, power=2.0)


def correct_bias_field(
    image: ArrayLike,
    clusters: int = 3,
    *,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
) -> tuple[Stack, Stack]:
    """Return a 2-D or 3-D `image` divided by its bias field, and the field, whose mean is 1.

    The image should show about `clusters` tissues inside `mask`. It is 0 outside afterwards.
    """
    stack, grid = as_stack(image, mask, spacing)
    denoised = non_local_means(stack, grid, *measure_noise(stack, grid))
    field = fit_bias_field(denoised / np.abs(denoised).max(), grid, clusters).volumes()
    return from_stack(stack / field, image), from_stack(field, image)


@dataclass(frozen=True, eq=False)
class BiasField:
    """For each channel, the exponential of a Legendre polynomial over the grid."""

    coefficients: NDArray[np.float32]
    """Shape (channel, z degree, y degree, x degree)."""
    shape: tuple[int, ...]

    def volumes(self) -> Stack:
        """The field on the grid, (channel, z, y, x)."""
        ones = np.ones((len(self.coefficients), *self.shape), np.float32)
        return np.reciprocal(self.divide(ones), out=ones)

    def divide(self, stack: Stack) -> Stack:
        """Divide (channel, z, y, x) by the field, in place."""
        along_z, along_y, along_x = _axis_bases(self.shape, self.coefficients.shape[1] - 1)
        rows = -np.einsum("cijk,zi,yj->czyk", self.coefficients, along_z, along_y, optimize=True)

        def work(start: int, stop: int) -> None:
            for z in range(start, stop):
                # Far outside the mask a polynomial runs away.
                stack[:, z] *= np.exp(np.clip(rows[:, z] @ along_x.T, -1.5, 1.5))

        map_ranges(work, self.shape[0], 16)
        return stack


def _axis_bases(shape: tuple[int, ...], degree: int) -> list[NDArray[np.float32]]:
    places = (np.linspace(-1, 1, size) if size > 1 else np.zeros(1) for size in shape)
    return [legvander(place, degree).astype(np.float32) for place in places]


def fit_bias_field(stack: Stack, grid: Grid, clusters: int) -> BiasField:
    """Fit the field of denoised (channel, z, y, x) values of about unit scale."""
    degree = P["degree"]
    index = thin(grid.sample, 2 * P["samples"])
    flat = flatness(stack, grid, index)
    keep = flat >= np.median(flat)
    index, flat = index[keep], flat[keep]
    values = stack.reshape(len(stack), -1).take(index, axis=1)
    shape = grid.mask.shape
    terms = np.argwhere(np.ones([min(degree + 1, size) for size in shape]))
    terms = terms[terms.sum(axis=1) <= degree]
    basis = np.ones((len(terms), len(index)), np.float32)
    places = np.unravel_index(index, shape)
    for table, place, power in zip(_axis_bases(shape, degree), places, terms.T, strict=True):
        basis *= table.T[power].take(place, axis=1)
    means = basis.mean(axis=1)
    basis[1:] -= means[1:, None]
    roughness = np.diag(terms.sum(axis=1) ** P["power"])

    options = fitting.Options(tol=3e-3, restarts=2)
    centers = fitting.fit(Samples(values, weights=flat), clusters, options).centers
    solution = np.zeros((len(stack), len(terms)))
    labels = np.zeros(len(index), np.int32)
    for _ in range(P["rounds"]):
        corrected = values * np.exp(-solution.astype(np.float32) @ basis)
        samples = Samples(corrected, weights=flat)
        centers = samples.sweep(samples.sweep(centers).centers, labels=labels).centers
        for channel, levels in enumerate(centers.T):
            gaps = np.abs(levels[:, None] - levels) + np.diag(np.full(clusters, np.inf))
            width = (P["width"] * np.maximum(gaps.min(axis=1), 1e-3)).astype(np.float32)
            level = levels.astype(np.float32)[labels]
            residual = corrected[channel] - level
            weight = (
                flat
                * np.exp(-0.5 * np.minimum((residual / width[labels]) ** 2, 40))
                / width[labels] ** 2
            )
            totals = np.bincount(labels, weight, clusters) + 1e-30
            residual -= (np.bincount(labels, weight * residual, clusters) / totals).astype(
                np.float32
            )[labels]
            weighted = basis * (weight * level)
            normal = ((weighted * level) @ basis.T).astype(float)
            ridge = P["ridge"] * normal[0, 0] * roughness + 1e-9 * normal[0, 0] * np.eye(len(terms))
            step = np.linalg.solve(normal + ridge, weighted @ residual - ridge @ solution[channel])
            solution[channel, 1:] += P.get("over", 1.5) * step[1:]
    solution[:, 0] = -solution[:, 1:] @ means[1:]
    coefficients = np.zeros((len(stack), *[degree + 1] * 3), np.float32)
    coefficients[(slice(None), *terms.T)] = solution
    return BiasField(coefficients, shape)
