"""Checks on what the estimator is given beside the table."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError, SettingsError
from segfcm.fcm.samples import Centers
from segfcm.fcm.search import Options
from segfcm.fcm.seeding import RULES
from segfcm.fcm.table import Scaling
from segfcm.kernels import without_cupy


def _whole(least: int) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Integral) and int(value) >= least


_ALLOWED: dict[str, tuple[tuple[Any, ...], Callable[[Any], bool], str]] = {
    "n_clusters": (("auto",), _whole(1), "a whole number from 1"),
    "m": (("auto",), lambda m: isinstance(m, Real) and 1 < float(m) <= 10, "above 1, 10 at most"),
    "init": (tuple(RULES), lambda init: np.ndim(init) == 2, "an array of centres"),
    "n_init": ((), _whole(1), "a whole number from 1"),
    "metric": (("euclidean", "cosine", "mahalanobis"), lambda _: False, ""),
    "robust": ((), lambda flag: isinstance(flag, bool | np.bool_), "True or False"),
    "tol": ((), lambda tol: isinstance(tol, Real) and float(tol) >= 0, "0 or more"),
    "max_iter": ((), _whole(1), "a whole number from 1"),
    "max_clusters": ((), _whole(2), "a whole number from 2"),
    "random_state": (
        (),
        lambda seed: seed is None or _whole(0)(seed) or isinstance(seed, np.random.RandomState),
        "a whole number from 0, a RandomState or None",
    ),
    "device": (("cpu", "cuda"), lambda _: False, ""),
    "threads": ((), lambda threads: threads is None or _whole(1)(threads), "None, or 1 or more"),
}


def checked_options(model: Any) -> Options:
    """The estimator's parameters, checked."""
    for name, (words, accepts, meaning) in _ALLOWED.items():
        value = getattr(model, name)
        if not (value in words if isinstance(value, str) else accepts(value)):
            choices = " or ".join(filter(None, [*map(repr, words), meaning]))
            raise SettingsError(f"{name} cannot be {value!r}: it should be {choices}")
    seed = model.random_state
    return Options(
        tol=model.tol,
        max_iter=model.max_iter,
        init=model.init if isinstance(model.init, str) else "k-means++",
        restarts=model.n_init,
        metric=model.metric,
        robust=model.robust,
        random_state=int(
            seed if isinstance(seed, Integral) else (seed or np.random).randint(2**31 - 1)
        ),
        max_clusters=model.max_clusters,
    )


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
