"""Each pooling block as a unit. Wide windows tell the textures apart, narrow ones their borders."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError, SettingsError
from segfcm.fcm import fitting
from segfcm.fcm.count import best_count
from segfcm.fcm.solver import Fit
from segfcm.features import scaling
from segfcm.features.blocks import fit_projection, pooled_block
from segfcm.features.borders import description_length, redraw_borders
from segfcm.features.pooling import PoolingBlocks, textured_axes
from segfcm.features.texture import TextureSampling
from segfcm.kernels import Array, beside, to_host
from segfcm.model import Model, Projection
from segfcm.ndimage.filters import LocalMean
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.constraints import prior_maps, seed_map
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations.voxels import VoxelRepresentation
from segfcm.progress import stage

_PLANE_WINDOW, _VOLUME_WINDOW = 2.5, 1.5  # Sigmas in blocks. Both hold about 1,200 voxels.
_FEWEST_WINDOWS = 12  # Along the longest side. Only a thumbnail narrows the window.
_BORDER_STRENGTH = 6.0


class TextureRepresentation(VoxelRepresentation):
    """The voxel representation of a coarser image, whose voxels are the pooling blocks."""

    def __init__(
        self,
        image: PreprocessedImage,
        settings: Settings,
        auxiliary: AuxiliaryInputs,
        projection: Projection | None,
    ) -> None:
        for name in ("centers", "anchors", "ranges"):
            if getattr(settings, name):
                raise SettingsError(f"{name} are intensities, and a texture has many; use --seeds")
        stage("Measuring texture")
        sampling, stack = TextureSampling(image.grid, settings.texture_scale), to_host(image.values)
        self.pooling, grid = sampling.pooling, sampling.pooling.grid
        usual = _VOLUME_WINDOW if textured_axes(image.grid).all() else _PLANE_WINDOW
        widest = max(max(grid.mask.shape) / _FEWEST_WINDOWS, 1)
        self.window = settings.texture_window or min(usual, widest) * grid.finest
        widened = LocalMean(grid.mask, self.window, grid.steps)
        blocks = [
            pooled_block(name, stack, sampling, image.colour, settings)
            for name in settings.features
        ]
        projection = projection or fit_projection(
            blocks, grid, settings, len(stack), image.colour, self.window, widened
        )
        self.narrow = scaling.project(blocks, grid, projection)
        wide = beside(image.values, np.stack([widened(feature) for feature in self.narrow]))

        def pooled(maps: NDArray[np.float32]) -> NDArray[np.float32]:
            return np.stack([self.pooling.mean(each) for each in maps])

        priors, seeds = prior_maps(image, settings, auxiliary), seed_map(image, auxiliary)
        super().__init__(
            PreprocessedImage(pooled(stack), grid, image.colour, image.normalisation.shared()),
            settings,
            projection,
            wide,
            None if priors is None else pooled(priors),
            None if seeds is None else _pooled_seeds(seeds, self.pooling),
        )
        self.seeds = seeds

    def count_scores(self) -> dict[int, float]:
        """Judged in the image, since the mixed band along each border is a mode of the features."""
        stage("Counting textures")
        options = self.settings
        sample, units = (
            each.for_solver(self.settings.m) for each in (self.sample(), self.units(2))
        )

        def fit(count: int) -> Fit:
            return fitting.fit(sample, count, options)

        def score(fitted: Fit) -> float:
            labels = to_host(fitting.memberships(units, fitted, options)).argmax(axis=0)
            return description_length(labels, len(fitted.centers), self.narrow, self.grid)

        return best_count(fit, score, options.max_clusters).count_scores

    def to_voxels(
        self, memberships: Array, prior: NDArray[np.float32] | None, model: Model
    ) -> Array:
        coarse, given = to_host(self.finished(memberships, prior)), self.settings.mrf_strength
        strength = _BORDER_STRENGTH if given is None else given
        if self.settings.mrf and strength:
            stage("Refining")
            coarse = redraw_borders(coarse, self.narrow, self.grid, self.window, strength, prior)
        return beside(memberships, self.pooling.enlarge(coarse))


def _pooled_seeds(seeds: NDArray[np.integer], pooling: PoolingBlocks) -> NDArray[np.integer]:
    """The number that is drawn most in each block, or 0."""
    drawn = np.unique(seeds[seeds > 0])
    shares = np.array([pooling.mean(seeds == number) for number in drawn])
    pooled = drawn[shares.argmax(axis=0)] * shares.any(axis=0)
    if len(np.setdiff1d(drawn, pooled)):
        raise InputError("seeds of different labels lie too close together; draw longer strokes")
    return pooled
