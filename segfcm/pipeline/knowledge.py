"""Prior knowledge as the solver takes it: first centres, and a factor on each membership."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError, SettingsError
from segfcm.kernels import Array, backend, to_host
from segfcm.partition import Projection
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.scene import Scene


@dataclass(eq=False)
class Knowledge:
    """What the user said about the clusters."""

    clusters: int | str
    start: NDArray[np.float64] | None = None
    """(clusters, features); NaN rows are left to the seeding rule."""
    fixed: NDArray[np.bool_] | None = None
    prior: NDArray[np.float32] | None = None
    """(clusters, voxels)."""
    named: set[int] = field(default_factory=set)
    """The clusters that the user referred to by number."""


def gather(
    scene: Scene, features: Array, projection: Projection, settings: Settings, guidance: Guidance
) -> Knowledge:
    """Combine given centres, intensity ranges, prior maps and seeds."""
    seeds = np.zeros(0, int) if guidance.seeds is None else _seed_labels(scene, guidance.seeds)
    drawn = np.unique(seeds[seeds > 0])
    clusters = _count(settings, guidance, drawn)
    if isinstance(clusters, str):
        return Knowledge(clusters)
    rows = features.reshape(features.shape[0], -1)
    known = Knowledge(clusters, np.full((clusters, rows.shape[0]), np.nan))
    assert known.start is not None
    inside, take = scene.grid.mask.reshape(-1), backend(features).take
    if settings.ranges or guidance.priors or len(drawn):
        prior = known.prior = np.ones((clusters, len(inside)), np.float32)
        for k, given in enumerate(guidance.priors):
            prior[k] = np.nan_to_num(scene.crop(given)).clip(0).reshape(-1)
        # Whether maps run to 1, 100 or 255 makes no difference.
        prior /= max(prior.max(), 1e-30)
        for label, (low, high) in settings.ranges.items():
            offset, scale = scene.calibration.offset[0], scene.calibration.scale[0]
            first = to_host(scene.values)[0].reshape(-1)
            prior[label - 1] *= (first >= (low - offset) / scale) & (
                first <= (high - offset) / scale
            )
        for k in {*range(len(guidance.priors)), *(label - 1 for label in settings.ranges)}:
            if not len(index := np.flatnonzero((prior[k] > 0) & inside)):
                raise InputError(f"the range or prior of label {k + 1} leaves it no voxel")
            known.start[k] = np.average(take(rows, index), axis=1, weights=prior[k, index])
            known.named.add(k)
        prior[:, ~prior.any(axis=0)] = 1
        known.fixed = np.zeros(clusters, bool)
        # Seeds numbered past the count, as from a painted 255, take the last clusters.
        seeded = (
            drawn - 1 if drawn.max(initial=0) <= clusters else np.arange(clusters)[-len(drawn) :]
        )
        for k, label in zip(seeded, drawn, strict=True):
            index = np.flatnonzero(seeds == label)
            prior[:, index] = np.eye(clusters, dtype=np.float32)[k, :, None]
            # A small lesion's centre would drift into the tissue beside it.
            known.start[k], known.fixed[k] = take(rows, index).mean(axis=1), True
            known.named.add(int(k))
    if settings.centers:
        known.start, known.named = _given_centers(scene, projection, settings), {*range(clusters)}
        known.fixed = np.full(clusters, settings.fix_centers)
    return known


def _seed_labels(scene: Scene, seeds: NDArray[np.integer]) -> NDArray[np.integer]:
    labels = np.where(scene.grid.mask, scene.crop(seeds), 0).reshape(-1)
    if not labels.any():
        raise InputError("no seed lies inside the mask; draw seeds on the subject")
    return labels


def _count(settings: Settings, guidance: Guidance, drawn: NDArray[np.integer]) -> int | str:
    clusters, listed = settings.clusters, {len(settings.centers or ()), len(guidance.priors)} - {0}
    if settings.fix_centers and not settings.centers:
        raise SettingsError("fix_centers needs centers; give them with --centers")
    if clusters == "auto":
        if not (listed or settings.ranges or len(drawn)):
            return clusters
        clusters = max(*listed, *settings.ranges, len(drawn), 2)
    if listed - {clusters} or max(len(drawn), *settings.ranges, 0) > clusters:
        named = max(*listed, *settings.ranges, len(drawn), 0)
        raise SettingsError(
            f"the centres, ranges, priors or seeds describe {named} clusters, not {clusters}; "
            "give one for each cluster, or change --clusters"
        )
    return clusters


def _given_centers(scene: Scene, projection: Projection, settings: Settings) -> NDArray[np.float64]:
    calibration, centers = scene.calibration, settings.centers or ()
    if settings.features != ("intensity",):
        raise SettingsError("centers are intensities; use them with --features intensity")
    if any(len(center) != len(calibration.scale) for center in centers):
        raise SettingsError(f"each centre needs {len(calibration.scale)} values, one a channel")
    scaled = (np.array(centers) - calibration.offset) / calibration.scale
    return (scaled - projection.mean) @ projection.matrix.T
