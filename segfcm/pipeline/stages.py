"""The stages between the mask and the features: one row for each value of their settings."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.kernels import beside, to_host
from segfcm.pipeline.brain_atlas import local_field
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.tissues import TISSUES
from segfcm.preprocess import denoise


class Stage(NamedTuple):
    run: Callable[[PreprocessedImage, Settings], PreprocessedImage]
    reach: Callable[[PreprocessedImage, Settings], int] | None = None
    """How many voxels away a value can change the outcome. None: it cannot run in blocks."""


def _with_values(image: PreprocessedImage, stack: NDArray[np.float32]) -> PreprocessedImage:
    return replace(image, values=beside(image.values, stack))


def _noise(image: PreprocessedImage) -> tuple[NDArray[np.float64], int]:
    normalisation = image.normalisation
    assert normalisation.noise is not None
    return normalisation.noise / normalisation.scale, normalisation.correlation_length


def _non_local_means(image: PreprocessedImage, settings: Settings) -> PreprocessedImage:
    return replace(image, values=denoise.non_local_means(image.values, image.grid, *_noise(image)))


def _median(image: PreprocessedImage, settings: Settings) -> PreprocessedImage:
    return _with_values(image, denoise.median_filter(to_host(image.values), image.grid))


def gaussian_width(image: PreprocessedImage, settings: Settings) -> float:
    """The sigma of the Gaussian denoiser: as given, or from the noise."""
    if settings.denoise_width is not None:
        return settings.denoise_width
    return denoise.gaussian_width(to_host(image.values), image.grid, *_noise(image))


def _gaussian(image: PreprocessedImage, settings: Settings) -> PreprocessedImage:
    sigma = gaussian_width(image, settings)
    return _with_values(image, denoise.gaussian(to_host(image.values), image.grid, sigma))


def _gaussian_reach(image: PreprocessedImage, settings: Settings) -> int:
    return math.ceil(3 * gaussian_width(image, settings) / image.grid.finest)


def _bias_field(image: PreprocessedImage, settings: Settings) -> PreprocessedImage:
    from segfcm.preprocess.bias_field import fit_bias_field

    stack = to_host(image.values)
    clusters = 3 if settings.clusters == "auto" else settings.clusters
    # The tissues are all there, however few clusters are asked for.
    clusters = max(clusters, TISSUES[settings.tissues].always_present or 0)
    bias = local_field(image, settings, stack) or fit_bias_field(stack, image.grid, clusters)
    return _corrected(image, bias.divide(stack), bias.volumes() if _keeps_field(settings) else None)


def _homomorphic(image: PreprocessedImage, settings: Settings) -> PreprocessedImage:
    from segfcm.preprocess.homomorphic import illumination_field

    stack = to_host(image.values)
    field = illumination_field(stack, image.grid, image.colour, settings.illumination_width)
    stack /= field
    return _corrected(image, stack, field if _keeps_field(settings) else None)


def _keeps_field(settings: Settings) -> bool:
    return not {"bias-field", "corrected"}.isdisjoint(settings.maps)


def _corrected(
    image: PreprocessedImage, stack: NDArray[np.float32], field: NDArray[np.float32] | None
) -> PreprocessedImage:
    if image.colour:
        stack /= np.maximum(stack.max(axis=0), 1)  # Unlike clipping, this keeps the hue.
    return replace(_with_values(image, stack), field=field)


class Step(NamedTuple):
    """A place in the pipeline, and the stages that its setting chooses among."""

    doing: str
    done: str
    stages: dict[str, Stage]


STEPS = {
    "denoise": Step(
        "Denoising",
        "denoised",
        {
            "nlm": Stage(_non_local_means, lambda image, _: 6 * _noise(image)[1]),
            "median": Stage(_median, lambda *_: 1),
            "gaussian": Stage(_gaussian, _gaussian_reach),
        },
    ),
    "illumination": Step(
        "Correcting illumination",
        "corrected",
        {"bias-field": Stage(_bias_field), "homomorphic": Stage(_homomorphic)},
    ),
}
"""By the name of their setting, in the order in which they run."""


def chosen_stages(settings: Settings) -> dict[str, Stage]:
    """The stages that run, by the name of their setting."""
    choices = {name: getattr(settings, name) for name in STEPS}
    return {name: STEPS[name].stages[kind] for name, kind in choices.items() if kind != "none"}
