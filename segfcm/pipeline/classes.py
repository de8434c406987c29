"""Subjects whose clusters are known before any fit: cells, stains, and the tissues of the trunk.

Each gives features on a scale where its centres are the same in every image. So a tissue keeps
its label, one that is absent gets no voxel, and the figures of a folder can be compared.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError, SettingsError
from segfcm.image import Image
from segfcm.kernels import to_host
from segfcm.pipeline.preprocessed import Classes, PreprocessedImage
from segfcm.progress import stage

# In Hounsfield units, in the order of `body_priors`. Fat then ends at -30, as is usual.
_TRUNK = {"gas": -1000, "lung": -800, "fat": -105, "soft tissue": 45, "bone": 300}
_HU = 1000  # A feature of 1.
_OWN_CLUSTERING = "superpixels texture_refinement whiten components centers anchors channel"


def _cells(image: Image, prepared: PreprocessedImage, settings: Settings) -> Classes:
    from segfcm.microscopy.cells import contrast_of

    stack, grid = to_host(prepared.values), prepared.grid
    weights = np.array(settings.channel_weights or [1] * len(stack), np.float32)
    if len(weights) != len(stack):
        raise SettingsError(f"channel_weights needs {len(stack)} values, one a channel")
    grey = stack[0] if len(stack) == 1 else np.einsum("c,c...->...", weights, stack)
    contrast = contrast_of(grey, grid, _diameter(prepared, settings), settings.polarity)
    return Classes(("background", "cells"), contrast[None])


def _stains(image: Image, prepared: PreprocessedImage, settings: Settings) -> Classes:
    from segfcm.microscopy.stains import stains_of

    if not prepared.colour:
        raise InputError("stains are told apart by colour, which this lacks; try --preset cells")
    counterpart: Any = {"eosin": "eosin", "dab": "DAB"}.get(settings.stain)
    stack, diameter = to_host(prepared.values), _diameter(prepared, settings)
    found = stains_of(stack, prepared.grid, counterpart, settings.dab_threshold, diameter)
    return Classes(found.names, found.shares, warnings=found.warnings)


def _diameter(prepared: PreprocessedImage, settings: Settings) -> float | None:
    return settings.diameter and settings.diameter * prepared.grid.steps[-1]


def _trunk(image: Image, prepared: PreprocessedImage, settings: Settings) -> Classes:
    from segfcm.anatomy.body import body_axis, require_hounsfield
    from segfcm.anatomy.body_tissues import body_priors

    require_hounsfield(image.array, image.channels)
    low, high = settings.window or (-np.inf, np.inf)
    if low > _TRUNK["gas"] or high < _TRUNK["bone"]:
        raise SettingsError(
            "this --window would hide gas or bone; leave it out, or use --preset scan"
        )
    grid, normalisation = prepared.grid, prepared.normalisation
    priors = body_priors(
        prepared.crop(image.array),
        grid.mask,
        spacing=grid.steps if image.spacing else None,
        axis=body_axis(image),
    )
    features = to_host(prepared.values) * np.float32(normalisation.scale[0] / _HU)
    features += np.float32(normalisation.offset[0] / _HU)
    features.clip(_TRUNK["gas"] / _HU, _TRUNK["bone"] / _HU, out=features)
    note = "the voxel size is unknown, so the body was taken to be 400 mm wide; give --spacing"
    return Classes(tuple(_TRUNK), features * grid.mask, priors, () if image.spacing else (note,))


class KnownClasses(NamedTuple):
    centers: NDArray[np.float64]
    """Shape (clusters, features), in label order."""
    find: Callable[[Image, PreprocessedImage, Settings], Classes]


CLASSES = {
    "cells": KnownClasses(np.array([[0.0], [1.0]]), _cells),
    "stains": KnownClasses(np.eye(3), _stains),
    "body": KnownClasses(np.array([*_TRUNK.values()])[:, None] / _HU, _trunk),
}
"""By the value of the `tissues` setting."""


def with_classes(
    image: Image, prepared: PreprocessedImage, settings: Settings
) -> PreprocessedImage:
    """`prepared` with its known classes, if the settings name any."""
    if (known := CLASSES.get(settings.tissues)) is None:
        return prepared
    conflicts = {
        "clusters": settings.clusters not in ("auto", len(known.centers)),
        "features": settings.features != ("intensity",),
        "metric": settings.metric != "euclidean",
        **{name: getattr(settings, name) for name in _OWN_CLUSTERING.split()},
    }
    if name := next((name for name, used in conflicts.items() if used), None):
        raise SettingsError(
            f"--tissues {settings.tissues} has its own {len(known.centers)} clusters and features; "
            f"leave out --{name.replace('_', '-')}, or use --preset scan"
        )
    stage("Finding tissues")
    classes = known.find(image, prepared, settings)
    return replace(prepared, classes=classes, warnings=prepared.warnings + classes.warnings)
