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

    start: NDArray[np.float64] | None = None
    """(clusters, features); NaN rows are left to the seeding rule."""
    fixed: NDArray[np.bool_] | None = None
    prior: NDArray[np.float32] | None = None
    """(clusters, voxels)."""
    named: set[int] = field(default_factory=set)
    """The clusters that the user referred to by number."""

    def reorder(self, order: NDArray[np.intp]) -> list[tuple[int, int]]:
        """Put the prior in label order. Return each given number that changes, with its label."""
        if self.prior is not None:
            self.prior = self.prior[order]
        numbers = enumerate((order + 1).tolist(), 1)
        return [
            (given, label) for label, given in numbers if given != label and given - 1 in self.named
        ]


def clusters_described(settings: Settings, guidance: Guidance) -> tuple[int, bool]:
    """How many clusters the prior knowledge speaks of, and whether it lists them all."""
    if settings.fix_centers and not settings.centers:
        raise SettingsError("fix_centers needs centers; give them with --centers")
    if guidance.seeds is not None and not (guidance.seeds > 0).any():
        raise InputError("the seed map holds no seed; draw them with values from 1")
    listed = {len(settings.centers or ()), len(guidance.priors)} - {0}
    drawn = 0 if guidance.seeds is None else len(np.unique(guidance.seeds[guidance.seeds > 0]))
    least = max(*listed, *settings.ranges, *settings.anchors, drawn, 0)
    wanted = least if settings.clusters == "auto" else settings.clusters
    if listed - {wanted} or least > wanted or (listed and wanted < 2):
        raise SettingsError(
            f"the centres, anchors, ranges, priors or seeds describe {min(listed or [least])} "
            f"clusters, not {max(wanted, 2)}; give one for each cluster, or change --clusters"
        )
    return least, bool(listed)


def gather(
    scene: Scene,
    features: Array,
    projection: Projection,
    settings: Settings,
    guidance: Guidance,
    clusters: int,
) -> Knowledge:
    """Combine given centres, anchors, intensity ranges, prior maps and seeds."""
    rows, take = features.reshape(features.shape[0], -1), backend(features).take
    start, fixed = np.full((clusters, rows.shape[0]), np.nan), np.zeros(clusters, bool)
    prior, inside = None, scene.grid.mask.reshape(-1)
    if settings.ranges or guidance.priors or guidance.seeds is not None:
        prior = _prior(scene, settings, guidance, clusters)
        for k in {*range(len(guidance.priors)), *(label - 1 for label in settings.ranges)}:
            if not len(index := np.flatnonzero((prior[k] > 0) & inside)):
                raise InputError(
                    f"the range or prior of label {k + 1} leaves it no voxel; widen it"
                )
            start[k] = np.average(take(rows, index), axis=1, weights=prior[k, index])
        prior[:, ~prior.any(axis=0)] = 1
    for label, level in settings.anchors.items():
        start[label - 1], fixed[label - 1] = _anchor(scene, rows, projection, settings, level), True
    if prior is not None and guidance.seeds is not None:
        seeds = _seed_labels(scene, guidance.seeds)
        drawn = np.unique(seeds[seeds > 0])
        # Seeds numbered past the count, as from a painted 255, take the last clusters.
        seeded = drawn - 1 if drawn[-1] <= clusters else np.arange(clusters)[-len(drawn) :]
        # One class of seeds marks something that the free clusters do not already describe.
        if len(drawn) == 1 and fixed[seeded[0]]:
            seeded = np.array([clusters - 1])
        for k, label in zip(seeded, drawn, strict=True):
            index = np.flatnonzero(seeds == label)
            prior[:, index] = np.eye(clusters, dtype=np.float32)[k, :, None]
            # A small lesion's centre would drift into the tissue beside it.
            start[k], fixed[k] = take(rows, index).mean(axis=1), True
    if settings.centers:
        start, fixed[:] = _given_centers(scene, projection, settings), settings.fix_centers
    named = set(np.flatnonzero(~np.isnan(start[:, 0])).tolist())
    return Knowledge(start, fixed, prior, named) if named else Knowledge()


def _prior(
    scene: Scene, settings: Settings, guidance: Guidance, clusters: int
) -> NDArray[np.float32]:
    prior = np.ones((clusters, scene.grid.mask.size), np.float32)
    for k, given in enumerate(guidance.priors):
        prior[k] = np.nan_to_num(scene.crop(given), posinf=0).clip(0).reshape(-1)
    prior /= max(prior.max(), 1e-30)  # Maps may run to 1, 100 or 255.
    for label, ends in settings.ranges.items():
        low, high = (np.array(ends) - scene.calibration.offset[0]) / scene.calibration.scale[0]
        first = to_host(scene.values)[0].reshape(-1)
        prior[label - 1] *= (first >= low - 1e-6) & (first <= high + 1e-6)
    return prior


def _anchor(
    scene: Scene, rows: Array, projection: Projection, settings: Settings, level: float
) -> NDArray[np.float64]:
    """A centre whose first channel is `level`; its other features are its nearest voxels'."""
    index = scene.grid.sample
    scaled = (level - scene.calibration.offset[0]) / scene.calibration.scale[0]
    distances = np.abs(scene.at(index)[0] - scaled)
    center = backend(rows).take(rows, index[distances <= np.quantile(distances, 0.01)]).mean(axis=1)
    if settings.plain_intensity:
        center[0] = scaled * projection.matrix[0, 0]
    return center


def _seed_labels(scene: Scene, seeds: NDArray[np.integer]) -> NDArray[np.integer]:
    labels = np.where(scene.grid.mask, scene.crop(seeds), 0).reshape(-1)
    if not labels.any():
        raise InputError("no seed lies inside the mask; draw seeds on the subject")
    return labels


def _given_centers(scene: Scene, projection: Projection, settings: Settings) -> NDArray[np.float64]:
    calibration, centers = scene.calibration, settings.centers or ()
    if not settings.plain_intensity:
        raise SettingsError("centers are intensities; use them with --features intensity")
    if any(len(center) != len(calibration.scale) for center in centers):
        raise SettingsError(f"each centre needs {len(calibration.scale)} values, one a channel")
    scaled = (np.array(centers) - calibration.offset) / calibration.scale
    return (scaled - projection.mean) @ projection.matrix.T
