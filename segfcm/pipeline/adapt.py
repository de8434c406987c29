"""Bringing a model to another image: its gain, and whether the model suits it at all."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm import fitting
from segfcm.fcm.solver import Fit
from segfcm.methods import METHODS
from segfcm.model import Model
from segfcm.partition import Record
from segfcm.pipeline.constraints import clusters_described, membership_prior
from segfcm.pipeline.fit import fit
from segfcm.pipeline.gain import at_gain
from segfcm.pipeline.sample import Source
from segfcm.pipeline.tissues import TISSUES

_TOLERATED_CHANGE = 0.03  # Of the labels. Two scans of one brain differ by about as much.
_TOLERATED_SHIFT = 0.3  # Of the gap to the nearest centre.
_SUBSTANTIAL = 0.05  # The share of a cluster whose members can tell where its centre should be.


def fit_or_adapt(source: Source, given: Model | None) -> tuple[Model, Record]:
    """The model for `source`: a new fit, or `given` brought to its intensities."""
    if given is None:
        return fit(source)
    settings, clusters = source.settings, len(given.centers)
    clusters_described(settings, source.sample().drawn if settings.seeds else [])
    model = replace(at_gain(given, source), settings=settings)
    notes = []
    if given.settings.priors and not settings.priors:
        notes.append("the model was fitted with priors, but this image has none")
    if not settings.intensity_centers:
        return model, Record(warnings=tuple(notes))
    if TISSUES[settings.tissues].always_present == clusters:
        own, record = fit(source)
        own = own.reordered(own.levels[:, 0].argsort()[model.levels[:, 0].argsort().argsort()])
        if (changed := _changed_share(source, model, own)) > _TOLERATED_CHANGE:
            notes.append(
                f"this image was fitted by itself, since the model would relabel {changed:.0%} of "
                "it; it may be of another protocol"
            )
            return own, replace(record, warnings=(*record.warnings, *notes))
    elif (shift := _shift(source, model)) > _TOLERATED_SHIFT:
        notes.append(
            f"the model suits this image poorly: a cluster lies {shift:.0%} of the way from its "
            "centre to the next; compare with a run without the model"
        )
    return model, Record(warnings=tuple(notes))


def _changed_share(source: Source, one: Model, other: Model) -> float:
    """The share of the image on whose labels two models differ."""
    first, second = (_memberships(source, model).argmax(axis=0) for model in (one, other))
    return float(np.mean(first != second))


def _shift(source: Source, model: Model) -> float:
    """The furthest that a large cluster's members lie from its centre, over the nearest gap."""
    if METHODS[source.settings.method].problem:  # Such centres are not their members' means.
        return 0.0
    sample, centers = source.sample(len(model.centers), model.plain_centers), model.centers
    memberships = _memberships(source, model)
    members = (memberships == memberships.max(axis=0)) * sample.weights
    sizes = members.sum(axis=1)
    means = np.einsum("kn,fn->kf", members, sample.features) / np.maximum(sizes, 1e-30)[:, None]
    gaps = np.linalg.norm(centers[:, None] - centers, axis=2)
    np.fill_diagonal(gaps, np.inf)
    shifts = np.linalg.norm(means - centers, axis=1) / np.maximum(gaps.min(axis=1), 1e-30)
    return float(shifts[sizes > _SUBSTANTIAL * sizes.sum()].max(initial=0))


def _memberships(source: Source, model: Model) -> NDArray[np.float32]:
    sample = source.sample(len(model.centers), model.plain_centers)
    samples = sample.for_solver(source.settings.m, membership_prior(sample, model.given_order))
    fitted = Fit(model.centers, norms=model.norms)
    return fitting.memberships(samples, fitted, source.settings)
