"""The gain of an image whose intensities have no fixed scale, as in MR, against a model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Centers, Iteration, Samples
from segfcm.fcm.solver import converge
from segfcm.fcm.subsampling import subsampled
from segfcm.model import Model
from segfcm.pipeline.sample import Source, as_histogram

# Around the gain that matches the brightest values, which a lesion or a missing tissue upsets.
_FIRST_GAINS = (1.0, 0.5, 0.7, 1.4)
_NEARLY_AS_GOOD = 1.25
_BINS, _SAMPLES = 512, 8192


@dataclass(frozen=True, eq=False)
class Gain:
    """The map, for each channel, from a model's space to that of one image."""

    model_zero: NDArray[np.float64]
    image_zero: NDArray[np.float64]
    factor: NDArray[np.float64]

    def to_image(self, centers: Centers) -> Centers:
        return self.image_zero + self.factor * (centers - self.model_zero)

    def to_model(self, points: NDArray[Any]) -> NDArray[Any]:
        return self.model_zero + (points - self.image_zero) / self.factor


def fit_gain(model: Model, source: Source) -> Gain | None:
    """The gain under which the model's centres fit the source best; None if it has a fixed scale.

    This is FCM with the ratios between the centres held fixed. Unlike a mean or a percentile, it
    does not depend on how much there is of each tissue.
    """
    given, own = model.normalisation, source.normalisation
    if not (given.relative and source.settings.intensity_centers) or source.colour:
        return None
    samples = as_histogram(source.sample().for_solver(source.settings.m), _BINS)
    samples = subsampled(samples, _SAMPLES, np.random.default_rng(0))
    weights = np.diag(model.projection.matrix)
    zero, own_zero = (-weights * each.offset / each.scale for each in (given, own))
    problem = _FixedRatios(samples, own_zero, model.plain_centers - zero)
    unchanged = given.scale / own.scale
    brightest = np.abs(weights - own_zero) / np.maximum(np.abs(weights - zero), 1e-9)
    runs = [
        converge(problem, own_zero + start * problem.rays, tolerance=1e-4, max_iter=200)
        for start in (unchanged, *np.outer(_FIRST_GAINS, brightest))
    ]
    # An image that lacks a tissue fits at several gains. The one nearest to 1 is the likeliest.
    least = min(run.objectives[-1] for run in runs)
    good = [run.centers for run in runs if run.objectives[-1] <= _NEARLY_AS_GOOD * least]
    factors = [problem.factor(centers, np.ones(len(centers))) for centers in good]
    factor = min(factors, key=lambda each: np.abs(np.log(each / unchanged)).sum())
    return Gain(zero, own_zero, factor / model.own_gain)


def with_own_gain(model: Model, source: Source) -> Model:
    """A new model with the gain of its own source noted, so that this source comes out at 1.

    Priors and anchors move centres from where plain FCM puts them, which would pass for a gain.
    """
    gain = fit_gain(model, source)
    return model if gain is None else replace(model, own_gain=gain.factor)


def at_gain(model: Model, source: Source) -> Model:
    """The model in the units of `source`."""
    model_here = replace(model, normalisation=source.normalisation.shared())
    if (gain := fit_gain(model, source)) is None:
        return model_here
    centers = gain.to_image(model.centers)
    return replace(
        model_here,
        centers=centers,
        plain_centers=gain.to_image(model.plain_centers),
        levels=centers / np.diag(model.projection.matrix),
    )


@dataclass(frozen=True, eq=False)
class _FixedRatios:
    """A solver problem whose centres are `zero + factor * rays`."""

    samples: Samples
    zero: NDArray[np.float64]
    rays: Centers

    def factor(self, centers: Centers, mass: NDArray[np.float64]) -> NDArray[np.float64]:
        along = mass @ ((centers - self.zero) * self.rays)
        return np.maximum(along / np.maximum(mass @ self.rays**2, 1e-300), 1e-9)

    def iterate(self, centers: Centers) -> Iteration:
        moved, mass, objective = self.samples.iterate(centers)
        moved = self.zero + self.factor(moved, mass) * self.rays
        return Iteration(moved, np.ones_like(mass), objective)  # An empty cluster moves along.
