"""Applying one model to images whose intensities have no common scale, as in MR."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.fcm.samples import Centers, Iteration, Samples
from segfcm.fcm.solver import converge
from segfcm.image import Image
from segfcm.partition import Calibration, Model

# Around the gain that matches the brightest values, which a lesion or a missing tissue upsets.
_FIRST_GAINS = (1.0, 0.5, 0.7, 1.4)
_NEARLY_AS_GOOD = 1.25
_BELOW_ANY_TISSUE = -500  # HU


def is_relative(image: Image, settings: Settings, given: Calibration | None) -> bool:
    """Whether like images may differ in scale: MR by its gain, colour by its bit depth."""
    modality = image.acquisition.modality
    if given is not None:
        if given.relative and modality == "CT":
            raise InputError("is a CT, but the model is of images with no fixed scale, such as MR")
        return given.relative
    in_units = settings.window or settings.fix_centers or settings.anchors
    if in_units or settings.contrast == "ct" or modality == "CT":
        return False
    if image.colour or modality == "MR" or settings.preset == "brain-mr" or settings.contrast:
        return True
    # NIfTI and its like do not name the modality, but air gives a CT away.
    sparse = image.array[(slice(None, None, 8),) * image.ndim]
    return image.medical and modality is None and not (sparse < _BELOW_ANY_TISSUE).any()


def has_gain(model: Model, colour: bool, settings: Settings) -> bool:
    """Whether the model's centres are intensities that scale with each image's gain."""
    plain = settings.plain_intensity and settings.metric != "cosine"
    return model.calibration.relative and not colour and plain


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


def fit_gain(model: Model, calibration: Calibration, samples: Samples) -> Gain:
    """The gain under which the model's centres fit `samples` best.

    This is FCM with the ratios between the centres held fixed. Unlike a mean or a percentile, it
    does not depend on how much there is of each tissue.
    """
    given, weights = model.calibration, np.diag(model.projection.matrix)
    zero, own_zero = (-weights * each.offset / each.scale for each in (given, calibration))
    problem = _FixedRatios(samples, own_zero, model.centers - zero)
    unchanged = given.scale / calibration.scale
    brightest = np.abs(weights - own_zero) / np.maximum(np.abs(weights - zero), 1e-9)
    runs = [
        converge(problem, own_zero + start * problem.rays, tolerance=1e-5, max_iter=200)
        for start in (unchanged, *np.outer(_FIRST_GAINS, brightest))
    ]
    # An image that lacks a tissue fits at several gains; the one nearest to 1 is the likeliest.
    least = min(run.objectives[-1] for run in runs)
    good = [run.centers for run in runs if run.objectives[-1] <= _NEARLY_AS_GOOD * least]
    factors = [problem.factor(centers, np.ones(len(centers))) for centers in good]
    return Gain(zero, own_zero, min(factors, key=lambda f: np.abs(np.log(f / unchanged)).sum()))


def at_gain(model: Model, calibration: Calibration, samples: Samples) -> Model:
    """The model in the units of the image that `calibration` and `samples` come from."""
    centers = fit_gain(model, calibration, samples).to_image(model.centers)
    return replace(model, calibration=calibration, centers=centers)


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
