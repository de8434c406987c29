"""A cohort as one source of samples, in the space of a model that was fitted on one case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segfcm.config import Settings
from segfcm.fcm.samples import Centers
from segfcm.fcm.subsampling import draw
from segfcm.methods import METHODS
from segfcm.model import Model, Normalisation, Projection
from segfcm.ndimage.subsampling import subsample
from segfcm.pipeline import patches
from segfcm.pipeline.gain import fit_gain
from segfcm.pipeline.sample import Sample, Source

_PATCH_UNITS = 16  # For each sampled unit, since the voxels of one patch say much the same.


@dataclass(eq=False)
class Pool:
    """See `Source`. Every case has the same total weight."""

    settings: Settings
    normalisation: Normalisation
    projection: Projection
    colour: bool
    plain: Sample
    smoothed: Sample
    counting: Sample
    scores: list[dict[int, float]]
    patches: list[Sample]

    @classmethod
    def of(cls, case: Source, reference: Model, size: int) -> "Pool":
        """What one case adds: about `size` units of each kind."""
        settings, clusters = case.settings, len(reference.centers)
        gain, weights = fit_gain(reference, case), np.diag(reference.projection.matrix)

        def in_model_space(sample: Sample) -> Sample:
            if gain is None:
                return sample
            features = gain.to_model(sample.features.T).T
            values = (gain.to_model(sample.values.T * weights) / weights).T
            squared = float(np.mean(gain.factor**2))
            penalty = None if sample.penalty is None else sample.penalty / squared
            features, values = (np.ascontiguousarray(each, "f4") for each in (features, values))
            return replace(sample, features=features, values=values, penalty=penalty)

        def reduced(sample: Sample) -> Sample:
            assert sample.weights is not None
            index, odds = draw(sample.weights, size, np.random.default_rng(0))
            if len(sample.weights) > size:
                sample = sample.subset(index, odds)
            assert sample.weights is not None
            return in_model_space(replace(sample, weights=sample.weights / sample.weights.sum()))

        centers = reference.plain_centers
        plain = reduced(case.sample(clusters))
        smoothed = reduced(case.sample(clusters, gain.to_image(centers) if gain else centers))
        counts = settings.clusters == "auto"
        scores = case.count_scores() if counts else {}
        counting = reduced(case.counting_sample()) if counts and not scores else plain
        wholes = case.whole(clusters) if METHODS[settings.method].problem else []
        cut = [in_model_space(_patches(whole, _PATCH_UNITS * size)) for whole in wholes]
        space = reference.normalisation, reference.projection, case.colour
        return cls(settings, *space, plain, smoothed, counting, [scores], cut)

    @classmethod
    def joined(cls, cases: Sequence["Pool"]) -> "Pool":
        def samples(kind: str) -> Sample:
            joint = Sample.joined([getattr(case, kind) for case in cases])
            assert joint.weights is not None
            # Choosing a count takes the weights for numbers of observations.
            return replace(joint, weights=joint.weights / joint.weights.mean())

        return replace(
            cases[0],
            plain=samples("plain"),
            smoothed=samples("smoothed"),
            counting=samples("counting"),
            scores=[scores for case in cases for scores in case.scores],
            patches=[each for case in cases for each in case.patches],
        )

    def sample(self, clusters: int = 2, plain_centers: Centers | None = None) -> Sample:
        return self.plain if plain_centers is None else self.smoothed

    def counting_sample(self) -> Sample:
        return self.counting

    def count_scores(self) -> dict[int, float]:
        """The mean over the cases. One that cannot hold a count scores as at its highest."""
        counts = sorted({count for scores in self.scores for count in scores})
        return {
            count: float(np.mean([scores[min(count, max(scores))] for scores in self.scores]))
            for count in counts
        }

    def whole(self, clusters: int) -> list[Sample]:
        return self.patches or [self.plain]


def _patches(whole: Sample, most: int) -> Sample:
    """About `most` units of a grid, with their neighbours in place."""
    grid = whole.grid
    assert grid is not None
    if grid.mask.size <= most:
        return replace(whole.take(np.arange(grid.mask.size)), grid=grid)
    size = patches.patch_size(grid.mask.shape, patches.wide_side(grid.mask.shape))
    middles = grid.places(subsample(grid.sample, max(most // int(size.prod()), 1)))
    index = patches.cut(np.arange(grid.mask.size).reshape(grid.mask.shape), middles, size)
    inside = patches.cut(grid.mask, middles, size)
    inside[..., -1] = False
    taken = whole.take(patches.side_by_side(index).ravel())
    return replace(taken, grid=replace(grid, mask=patches.side_by_side(inside)))
