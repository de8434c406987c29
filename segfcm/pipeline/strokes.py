"""Strokes in a run: seeds of two kinds cut out an object, and corrections mend the result."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm import strokes
from segfcm.config import Request, Settings
from segfcm.config.features import FeatureSettings
from segfcm.config.settings import ClusterSettings, ConstraintSettings, PreprocessSettings
from segfcm.config.solver import SolverSettings
from segfcm.image import Image
from segfcm.kernels import backend, to_host
from segfcm.model import Model, Projection
from segfcm.ndimage.types import Floats
from segfcm.palette import palette
from segfcm.partition import Partition
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.choose import Choice
from segfcm.pipeline.constraints import hold_seeds, seed_labels, seed_map
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.sample import drawn_numbers
from segfcm.progress import stage

_GROUPS = (PreprocessSettings, FeatureSettings, ClusterSettings, SolverSettings, ConstraintSettings)
_OF_THE_FIT = {name for group in _GROUPS for name in group.model_fields}
_OF_THE_FIT |= {"superpixels", "channel_weights"}
_OF_THE_FIT -= {"clusters", "seeds", "corrections"}


def marks_one_object(settings: Settings, seeds: NDArray[Any] | None) -> bool:
    """Whether there are two clusters, both drawn, that stand for no named tissues."""
    drawn = drawn_numbers(seeds)
    # As in any fit, seeds of 1 and 3 ask for three clusters, while 1 and 255 ask for two.
    counted = len(drawn) == 2 and not 2 < drawn[1] <= settings.max_clusters
    two = len(drawn) == 2 if settings.clusters == 2 else settings.clusters == "auto" and counted
    listed = max(len(settings.centers or ()), len(settings.priors), *settings.ranges, 0)
    return two and settings.tissues == "none" and max(listed, *settings.anchors, 0) <= 2


def preset_for_seeds(image: Image, settings: Settings, seeds: NDArray[Any] | None) -> Choice | None:
    """The general preset, if no preset is named and the seeds mark one object."""
    # On a head, two kinds of seeds are two of its three tissues, unless two clusters are asked for.
    head = image.acquisition.structural_head or settings.contrast
    if not marks_one_object(settings, seeds) or (head and settings.clusters == "auto"):
        return None
    preset = "photo" if image.colour and image.ndim == 2 else "scan"
    return Choice(preset, "the seeds mark one object")


def needs_no_fit(settings: Settings) -> bool:
    """Whether the settings ask nothing of a fit that an object's own cut does not give."""
    return settings.model_dump(include=_OF_THE_FIT) in _general_settings()


@cache
def _general_settings() -> list[dict[str, Any]]:
    general = (Request({}).settings(preset) for preset in ("scan", "photo"))
    return [settings.model_dump(include=_OF_THE_FIT) for settings in general]


def for_cutting(settings: Settings) -> Settings:
    """The settings under which an object is cut out."""
    # People mark the ground in the air around a scan too, so that has to stay in.
    changes = {"clusters": 2} | ({"mask": "none"} if settings.mask == "auto" else {})
    if needs_no_fit(settings):
        changes = {**_general_settings()[0], **changes, "denoise": "none"}
    return settings.model_copy(update=changes)


def cut_object(
    image: PreprocessedImage, auxiliary: AuxiliaryInputs, fitted: Floats | None = None
) -> Floats:
    """The memberships, (2, z, y, x). Those of a fit, if there was one, are a further channel."""
    stage("Cutting out")
    values, seeds = to_host(image.values), seed_map(image, auxiliary)
    assert seeds is not None
    return strokes.cut_out(
        values if fitted is None else np.concatenate([values, to_host(fitted)[1:]]),
        _as_labels(seeds, drawn_numbers(auxiliary.seeds), 2),
        mask=image.grid.mask,
        spacing=image.grid.steps,
        channel_axis=0,
        rgb=image.colour and fitted is None,
    )


def model_of_cut(image: PreprocessedImage, settings: Settings, memberships: Floats) -> Model:
    """The two centres of the channels that these memberships give."""
    channels = image.values.shape[0]
    values = to_host(image.values).reshape(channels, -1)
    weights = memberships.reshape(2, -1) ** 2
    centers = (weights @ values.T / weights.sum(axis=1, keepdims=True)).astype(float)
    return Model(
        settings,
        image.normalisation.shared(),
        Projection(np.zeros(channels), np.eye(channels)),
        centers,
        plain_centers=centers,
        levels=centers,
        given_order=np.arange(2),
        own_gain=np.ones(channels),
    )


def with_strokes(
    found: Partition, image: PreprocessedImage, auxiliary: AuxiliaryInputs
) -> Partition:
    """`found`, mended by any corrections, and with all strokes in its own label numbers."""
    clusters, corrections = len(found.memberships), auxiliary.corrections
    if auxiliary.seeds is not None:
        seeds = _as_labels(auxiliary.seeds, drawn_numbers(auxiliary.seeds), clusters)
        found = replace(found, seeds=seeds)
    if corrections is None:
        return found
    stage("Correcting")
    if (colours := auxiliary.correction_colours) is not None:
        from segfcm.strokes.drawings import labels_of_colours

        labels = labels_of_colours(colours, palette(found.tissues)[1 : clusters + 1])
        corrections = np.append(0, labels)[corrections]
    memberships = strokes.mend(
        found.memberships,
        corrections,
        image.uncrop(to_host(image.values)),
        spacing=image.grid.steps[-corrections.ndim :],
        channel_axis=0,
        rgb=image.colour,
    )
    flat = memberships.reshape(clusters, -1)
    if found.seeds is not None:
        hold_seeds(flat, (found.seeds * (corrections == 0) * (found.labels > 0)).ravel())
    labels = backend(flat).strongest(flat).reshape(found.labels.shape)
    corrections = corrections.astype(np.uint8)
    return replace(found, labels=labels, memberships=memberships, corrections=corrections)


def _as_labels(seeds: NDArray[Any], drawn: list[int], clusters: int) -> NDArray[np.uint8]:
    labels = np.zeros(seeds.shape, np.uint8)
    for number, label in seed_labels(drawn, clusters).items():
        labels[seeds == number] = label
    return labels
