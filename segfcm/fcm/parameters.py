"""Checks on what the estimator is given beside the table."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveInt

from segfcm.config.group import Group
from segfcm.config.resolve import validated
from segfcm.config.settings import OutputSettings
from segfcm.config.solver import SolverSettings
from segfcm.errors import InputError, SettingsError
from segfcm.fcm.samples import Centers
from segfcm.fcm.table import Scaling
from segfcm.kernels import without_cupy


class _Count(Group):
    """Unlike an image, a table may have one cluster, or more than 8-bit labels can hold."""

    n_clusters: PositiveInt | Literal["auto"] = Field(description='A whole number, or "auto".')


def checked_settings(model: Any) -> tuple[int | str, SolverSettings]:
    """Check the estimator's parameters by the limits of the image settings.

    Returns the number of clusters and the solver's settings.
    """
    given = vars(model) | {"restarts": model.n_init}
    values = {name: given[name] for name in SolverSettings.model_fields}
    if model.m == "auto":
        del values["m"]
    if np.ndim(model.init) == 2:
        del values["init"]
    if (seed := model.random_state) is None or isinstance(seed, np.random.RandomState):
        values["random_state"] = (seed or np.random).randint(2**31 - 1)
    validated(OutputSettings, {"device": model.device, "threads": model.threads})
    try:
        solver = validated(SolverSettings, values)
    except SettingsError as error:
        raise SettingsError(str(error).replace("restarts", "n_init", 1)) from None
    return validated(_Count, {"n_clusters": model.n_clusters}).n_clusters, solver


def given_centers(model: Any, scaling: Scaling) -> Centers | None:
    """The centres that `init` holds, if any, in the solver's units."""
    if isinstance(model.init, str):
        return None
    centers = np.asarray(model.init, float)
    count = len(centers) if model.n_clusters == "auto" else model.n_clusters
    if centers.shape != (count, len(scaling.offset)) or not np.isfinite(centers).all():
        raise SettingsError(
            f"init should hold {count} finite centres of {len(scaling.offset)} features, "
            f"one a row; its shape is {centers.shape}"
        )
    return (centers - scaling.offset) / scaling.scale


def checked_weights(given: ArrayLike | None, count: int) -> NDArray[np.float64] | None:
    """One weight for each of `count` rows."""
    if given is None:
        return None
    weights = np.asarray(without_cupy(given), float)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    if weights.shape != (count,):
        raise InputError(
            f"sample_weight has shape {weights.shape}; give one for each of {count} rows"
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("each sample_weight should be finite and 0 or more, and not all zero")
    return weights
