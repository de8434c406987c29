"""The slowly varying gain of an MR scan, fitted together with the tissue centres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike, NDArray

from segfcm.config.solver import SolverSettings
from segfcm.fcm import fitting
from segfcm.fcm.samples import Centers, Samples
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.grid import Grid, as_stack, from_stack
from segfcm.ndimage.subsampling import subsample
from segfcm.parallel import map_ranges
from segfcm.preprocess.denoise import non_local_means
from segfcm.preprocess.flatness import flatness
from segfcm.preprocess.noise import measure_noise

Stack = NDArray[np.float32]

_DEGREE = 3
_SAMPLES = 14_000
_ROUNDS = 8
_TOLERANCE = 0.2  # Of the gap to the next tissue. Residuals well past it are anatomy, not bias.
_STIFFNESS = {True: 2e-4, False: 2e-3}  # In 3-D and in a slice, which holds less evidence.


def correct_bias_field(
    image: ArrayLike,
    clusters: int = 3,
    *,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
) -> tuple[Stack, Stack]:
    """Divide an MR image by its bias field, a cubic that is fitted with the tissue centres.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
    clusters : int
        About how many tissues the image shows inside `mask`.
    mask : bool array, optional
        The voxels to fit and correct. By default all.
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.

    Returns
    -------
    corrected, field : float32 arrays shaped like `image`
        `corrected` is 0 outside the mask, and the field's mean is about 1.

    References
    ----------
    .. [1] Pham and Prince (1999). Adaptive fuzzy segmentation of magnetic resonance images. IEEE
       Transactions on Medical Imaging 18(9).

    Examples
    --------
    >>> y, x = np.indices((80, 80))
    >>> image = np.where(np.sin(x / 4) * np.sin(y / 4) > 0, 100, 60) * (0.8 + x / 200)
    >>> field = correct_bias_field(image, 2)[1]
    >>> bool(field[40, 70] > 1.2 * field[40, 10])
    True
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
        along_z, along_y, along_x = _axis_bases(self.shape)
        rows = -np.einsum("cijk,zi,yj->czyk", self.coefficients, along_z, along_y, optimize=True)

        def work(start: int, stop: int) -> None:
            for z in range(start, stop):
                stack[:, z] *= _gain(rows[:, z] @ along_x.T)

        map_ranges(work, self.shape[0], 16)
        return stack


def _gain(logarithm: Stack) -> Stack:
    """Limited to what a coil can do, since a polynomial runs away where it has no data."""
    return np.exp(np.clip(logarithm, -1.5, 1.5))


def _axis_bases(shape: tuple[int, ...]) -> list[NDArray[np.float32]]:
    places = (np.linspace(-1, 1, size) if size > 1 else np.zeros(1) for size in shape)
    return [legvander(place, _DEGREE).astype(np.float32) for place in places]


def fit_bias_field(stack: Stack, grid: Grid, clusters: int) -> BiasField:
    """Fit the field of denoised (channel, z, y, x) values of about unit scale."""
    index = subsample(grid.sample, _SAMPLES)
    flat = flatness(stack, grid, index)
    flattest = flat >= np.median(flat)
    index, flat = index[flattest], flat[flattest]
    values, shape = stack.reshape(len(stack), -1).take(index, axis=1), grid.mask.shape
    coefficients = np.zeros((len(stack), *[_DEGREE + 1] * 3), np.float32)
    terms = np.argwhere(np.ones(np.minimum(_DEGREE + 1, shape)))
    terms = terms[terms.sum(axis=1) <= _DEGREE][1:]
    if len(index) < 20 * max(len(terms), 1):
        return BiasField(coefficients, shape)
    basis = _basis(index, shape, terms)
    means = basis.mean(axis=1)
    basis -= means[:, None]
    stiffness = np.diag(_STIFFNESS[min(shape) > _DEGREE] * terms.sum(axis=1) ** 2.0)

    def corrected_by(fields: NDArray[np.float64]) -> Samples:
        return Samples(values * _gain(-fields.astype(np.float32) @ basis), weights=flat)

    def start(fields: NDArray[np.float64]) -> tuple[float, NDArray[np.float64], Centers]:
        samples = corrected_by(fields)
        found = fitting.fit(samples, clusters, SolverSettings(tol=3e-3, restarts=2))
        return found.objectives[-1] / samples.spread**2, fields, found.centers

    rough = _rough_fields(stack, grid, index, terms)
    try:  # Whichever start leaves the tissues more distinct.
        _, fields, centers = min(start(0 * rough), start(rough), key=lambda each: each[0])
    except TooFewValuesError:  # A clean drawing has no field.
        return BiasField(coefficients, shape)
    labels = np.zeros(len(index), np.int32)
    for _ in range(_ROUNDS):
        samples = corrected_by(fields)
        centers = samples.iterate(samples.iterate(centers).centers, labels=labels).centers
        evidence = [
            _Evidence(basis, corrected, flat, labels, levels, stiffness)
            for corrected, levels in zip(samples.data, centers.T, strict=True)
        ]
        fields = np.array(
            [each.improved(field) for each, field in zip(evidence, fields, strict=True)]
        )
    fields *= [[each.agreement(field)] for each, field in zip(evidence, fields, strict=True)]
    coefficients[(slice(None), *terms.T)], coefficients[:, 0, 0, 0] = fields, -fields @ means
    return BiasField(coefficients, shape)


def _basis(index: NDArray[np.intp], shape: tuple[int, ...], terms: NDArray[np.intp]) -> Stack:
    """Each term's value, (terms, n), at flat indices."""
    basis, places = np.ones((len(terms), len(index)), np.float32), np.unravel_index(index, shape)
    for table, place, degree in zip(_axis_bases(shape), places, terms.T, strict=True):
        basis *= table.T[degree].take(place, axis=1)
    return basis


def _rough_fields(
    stack: Stack, grid: Grid, index: NDArray[np.intp], terms: NDArray[np.intp]
) -> NDArray[np.float64]:
    """A start that needs no labels, which a strong field would scramble.

    Two voxels that are near and alike are one tissue, so their ratio is the field's.
    """
    distance = max(max(grid.mask.shape) / 40, 3) * grid.nearness
    steps = np.diag(np.ceil(distance).astype(np.intp))[grid.nearness > 0]
    turn = np.arange(len(index)) % (2 * len(steps)), np.arange(len(index))
    others = grid.shifted(index, np.vstack([steps, -steps]))[0][turn]
    change = _basis(others, grid.mask.shape, terms) - _basis(index, grid.mask.shape, terms)
    fields = np.zeros((len(stack), len(terms)))
    for field, row in zip(fields, stack.reshape(len(stack), -1), strict=True):
        own, other = np.maximum(row[index], 0.01), np.maximum(row[others], 0.01)
        ratio, level = np.log(other / own), (own + other) / 2
        trust = np.minimum(level, np.median(level)) ** 2  # Dark voxels give noisy ratios.
        width = np.median(np.abs(other - own)) * 1.5 + 0.003
        for _ in range(4):
            residual = (ratio - field.astype(np.float32) @ change) * level / width
            weighted = change * (trust * np.exp(-0.5 * np.minimum(residual**2, 40)))
            normal = (weighted @ change.T).astype(float)
            normal += np.eye(len(terms)) * (3e-3 * normal.trace() / len(terms) + 1e-12)
            field[:] = np.linalg.solve(normal, np.einsum("tn,n->t", weighted, ratio))
    return fields


class _Evidence:
    """One channel's departures from its tissue levels, as a weighted least-squares problem."""

    def __init__(
        self,
        basis: Stack,
        corrected: Stack,
        flat: Stack,
        labels: NDArray[np.int32],
        levels: NDArray[np.float64],
        stiffness: NDArray[np.float64],
    ) -> None:
        gaps = np.abs(levels[:, None] - levels) + np.diag(np.full(len(levels), np.inf))
        width = (_TOLERANCE * np.maximum(gaps.min(axis=1), 1e-3)).astype(np.float32)[labels]
        level = levels.astype(np.float32)[labels]
        residual = (corrected - level) / width
        weight = flat * np.exp(-0.5 * np.minimum(residual**2, 40))
        offsets = np.bincount(labels, weight * residual) / (np.bincount(labels, weight) + 1e-30)
        # A dark tissue says little about a gain, so CSF in a T1 drops out by itself.
        self.weight = weight * (level / width) ** 2
        self.pull = weight * (level / width) * (residual - offsets.astype(np.float32)[labels])
        self.basis, self.labels, self.stiffness = basis, labels, stiffness

    def improved(self, field: NDArray[np.float64], among: Any = 1) -> NDArray[np.float64]:
        """`field` after a step on the samples `among`, lengthened since reweighting shortens it."""
        weight = self.weight * among
        stiffness = self.stiffness * (weight.sum() + 1e-9)
        normal = (self.basis * weight) @ self.basis.T + stiffness
        pull = np.einsum("tn,n->t", self.basis, self.pull * among)
        return field + 1.5 * np.linalg.solve(normal, pull - stiffness @ field)

    def agreement(self, field: NDArray[np.float64]) -> float:
        """The share of `field` that the two best-measured tissues both show.

        A coil's gain is the same for every tissue; what one shows alone is anatomy.
        """
        best = np.argsort(np.bincount(self.labels, self.weight, 2))[-2:]
        one, other = (self.improved(field, self.labels == k) @ self.basis for k in best)
        return float(
            np.clip(4 * (one * other).sum() / (np.square(one + other).sum() + 1e-30), 0, 1)
        )
