"""What the user said of the clusters, as the solver takes it: first centres, and a prior."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.config.solver import MOST_CLUSTERS
from segfcm.errors import InputError, SettingsError
from segfcm.kernels import to_host
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.classes import CLASSES
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.sample import Sample, Source, drawn_numbers
from segfcm.pipeline.tissues import TISSUES

_FURTHEST_CENTER = 1000  # In ranges of the image. Further out, float32 costs lose all contrast.


class Start(NamedTuple):
    """Where the centres begin."""

    centers: NDArray[np.float64]
    """Shape (clusters, features). NaN rows are left to the seeding rule."""
    fixed: NDArray[np.bool_]

    @property
    def given(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.centers[:, 0])


def prior_maps(
    image: PreprocessedImage, settings: Settings, auxiliary: AuxiliaryInputs
) -> NDArray[np.float32] | None:
    """Prior maps and ranges as factors, (n, z, y, x), on the first n clusters; None if n is 0."""
    if auxiliary.priors:
        given = [np.nan_to_num(image.crop(each), posinf=0).clip(0) for each in auxiliary.priors]
        priors = np.array(given, np.float32)
        priors /= max(priors.max(), 1e-30)  # Maps may run to 1, 100 or 255.
    elif (known := TISSUES[settings.tissues].priors(image, settings)) is not None:
        priors = known
    else:
        priors = np.ones((0, *image.grid.mask.shape), np.float32)
    if settings.ranges:
        priors = _padded(priors, max(len(priors), *settings.ranges))
        first = to_host(image.values)[0]
        for label, ends in settings.ranges.items():
            low, high = image.normalisation.from_input(np.array(ends)[:, None])[:, 0]
            priors[label - 1] *= (first >= low - 1e-6) & (first <= high + 1e-6)
    return priors if len(priors) else None


def seed_map(image: PreprocessedImage, auxiliary: AuxiliaryInputs) -> NDArray[np.integer] | None:
    """The seeds inside the mask, (z, y, x)."""
    if auxiliary.seeds is None:
        return None
    if not (auxiliary.seeds > 0).any():
        raise InputError("the seed map holds no seed; draw them with values from 1")
    seeds = image.crop(auxiliary.seeds).clip(0) * image.grid.mask
    if not seeds.any():
        raise InputError("no seed lies inside the mask; draw seeds on the subject")
    if (classes := len(drawn_numbers(seeds))) > MOST_CLUSTERS:
        raise InputError(
            f"the seeds hold {classes} different values, but there are {MOST_CLUSTERS} labels at "
            "most; draw each class in one value"
        )
    return seeds


def clusters_described(settings: Settings, drawn: Sequence[int]) -> tuple[int, bool]:
    """How many clusters the constraints speak of, and whether they list them all."""
    if settings.fix_centers and not settings.centers:
        raise SettingsError("fix_centers needs centers; give them with --centers")
    listed = {len(settings.centers or ()), len(settings.priors)} - {0}
    least = max(*listed, *settings.ranges, *settings.anchors, len(drawn), 0)
    if settings.clusters == "auto" and not listed and drawn and drawn[-1] <= settings.max_clusters:
        least = max(least, drawn[-1])
    wanted = least if settings.clusters == "auto" else settings.clusters
    if listed - {wanted} or least > wanted or (listed and wanted < 2):
        raise SettingsError(
            f"the centres, anchors, ranges, priors or seeds describe "
            f"{min(listed - {wanted} or [least])} clusters, not {max(wanted, 2)}; "
            "give one for each cluster, or change --clusters"
        )
    return least, bool(listed)


def seed_labels(drawn: Sequence[int], clusters: int) -> dict[int, int]:
    """The label of each drawn number: itself, or one of the last if it is past the count.

    >>> seed_labels([1, 3], 3), seed_labels([128, 255], 3), seed_labels([1, 255], 4)
    ({1: 1, 3: 3}, {128: 2, 255: 3}, {1: 1, 255: 4})
    """
    past = [number for number in drawn if number > clusters]
    free = [label for label in range(1, clusters + 1) if label not in drawn]
    last = dict(zip(past, free[len(free) - len(past) :], strict=True))
    return {number: last.get(number, number) for number in drawn}


def membership_prior(sample: Sample, given_order: NDArray[np.intp]) -> NDArray[np.float32] | None:
    """The factor on each membership, (clusters, n). Row k is of the prior `given_order[k]`."""
    if sample.priors is None and sample.seeds is None:
        return None
    clusters = len(given_order)
    if sample.priors is None:
        prior = np.ones((clusters, sample.features.shape[1]), np.float32)
    else:
        rows = sample.priors if len(sample.priors) == clusters else _padded(sample.priors, clusters)
        in_order = (np.diff(given_order) == 1).all()
        if in_order and sample.seeds is None and rows[0].min() > 0:  # Spare a copy of the image.
            return rows
        prior = rows[given_order]
        prior[:, ~prior.any(axis=0)] = 1
    if sample.seeds is not None:
        hold_seeds(prior, sample.seeds)
    return prior


def hold_seeds(memberships: NDArray[np.float32], seeds: NDArray[np.integer]) -> None:
    """Give each drawn unit wholly to its label, in place. Shapes are (clusters, n) and (n,)."""
    index = np.flatnonzero(seeds)
    drawn, which = np.unique(seeds[index], return_inverse=True)
    labels = np.array([*seed_labels(drawn.tolist(), len(memberships)).values()])
    memberships[:, index] = 0
    memberships[labels[which] - 1, index] = 1


def first_centers(
    source: Source, sample: Sample, clusters: int, anchors: Mapping[int, float]
) -> Start:
    """Combine prior maps, ranges, anchors, seeds and given centres. Later ones overrule."""
    settings, features = source.settings, sample.features
    centers, fixed = np.full((clusters, len(features)), np.nan), np.zeros(clusters, bool)
    if known := CLASSES.get(settings.tissues):
        centers[:], fixed[:] = known.centers, True
    for k, prior in enumerate(() if known or sample.priors is None else sample.priors):
        if not prior.any():
            raise InputError(f"the range or prior of label {k + 1} leaves it no voxel; widen it")
        if k < len(settings.priors) or prior.min() < 1:
            centers[k] = np.average(features, axis=1, weights=prior)
    seeded = seed_labels(sample.drawn, clusters)
    for label, level in anchors.items():
        # A single class of seeds marks something new, so an anchor of that number makes way.
        if [label] == [*seeded.values()]:
            label = next((k for k in range(1, clusters + 1) if k not in anchors), label)
        centers[label - 1], fixed[label - 1] = _anchor(source, sample, level), True
    for number, label in seeded.items():
        # Left free, a small lesion's centre would drift into the tissue beside it.
        centers[label - 1] = features[:, sample.seeds == number].mean(axis=1)
        fixed[label - 1] = True
    if settings.centers:
        centers, fixed[:] = _given_centers(source), settings.fix_centers
    return Start(centers, fixed)


def _padded(priors: NDArray[np.float32], clusters: int) -> NDArray[np.float32]:
    free = np.ones((clusters - len(priors), *priors.shape[1:]), np.float32)
    return np.concatenate([priors, free])


def _anchor(source: Source, sample: Sample, level: float) -> NDArray[np.float64]:
    """A centre whose first channel is `level`, with the other features of the nearest units."""
    value = _within_reach(source.normalisation.from_input(level)[0], "anchors")
    distances = np.abs(sample.values[0] - value)
    center = sample.features[:, distances <= np.quantile(distances, 0.01)].mean(axis=1)
    if source.settings.plain_intensity:
        center[0] = value * source.projection.matrix[0, 0]
    return center


def _given_centers(source: Source) -> NDArray[np.float64]:
    centers, channels = source.settings.centers or (), len(source.normalisation.scale)
    if not source.settings.plain_intensity:
        raise SettingsError("centers are intensities; use them with --features intensity")
    if any(len(center) != channels for center in centers):
        raise SettingsError(f"each centre needs {channels} values, one a channel")
    values = _within_reach(source.normalisation.from_input(centers), "centers")
    return (values - source.projection.mean) @ source.projection.matrix.T


def _within_reach(values: NDArray[np.float64], name: str) -> NDArray[np.float64]:
    if np.abs(values).max() > _FURTHEST_CENTER:
        raise SettingsError(f"{name} lie far outside the image's range; give them in its units")
    return values
