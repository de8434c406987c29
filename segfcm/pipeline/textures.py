"""Clustering textures: wide windows tell which there are, and narrow ones where each ends."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError, SettingsError
from segfcm.fcm import fitting
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.fcm.solver import Fit
from segfcm.features import scaling
from segfcm.features.blocks import fit_projection, pooled_block
from segfcm.features.borders import description_length, redraw_borders
from segfcm.features.pooling import textured_axes
from segfcm.features.texture import TextureSampling
from segfcm.kernels import Array, beside, to_host
from segfcm.ndimage.filters import LocalMean
from segfcm.partition import Calibration, Model, Projection, Record
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.knowledge import clusters_described
from segfcm.pipeline.run import label_order
from segfcm.pipeline.scene import Scene
from segfcm.pipeline.voxels import VoxelRoute
from segfcm.progress import stage

Stack = NDArray[np.float32]

_PLANE_WINDOW, _VOLUME_WINDOW = 2.5, 1.5  # Sigmas in cells. Both hold about 1,200 voxels.
_FEWEST_WINDOWS = 12  # Along the longest side. Only a thumbnail narrows the window.
_BORDER_STRENGTH = 6.0
# Settings that are served here, and that the voxel route must not serve again.
_SERVED = {
    "features": ("intensity",),
    "whiten": False,
    "components": None,
    "window": None,
    "mrf": False,
}


class TextureRoute(VoxelRoute):
    """The voxel route on an image whose voxels are cells and whose channels are features."""

    def __init__(
        self, scene: Scene, settings: Settings, guidance: Guidance, projection: Projection | None
    ) -> None:
        for name in ("centers", "anchors", "ranges"):
            if getattr(settings, name):
                raise SettingsError(f"{name} are intensities, and a texture has many; use --seeds")
        stage("Measuring texture")
        self.whole, self.asked = scene, settings
        sampling, stack = TextureSampling(scene.grid, settings.texture_scale), to_host(scene.values)
        self.pooling, grid = sampling.pooling, sampling.pooling.grid
        usual = _VOLUME_WINDOW if textured_axes(scene.grid).all() else _PLANE_WINDOW
        widest = max(max(grid.mask.shape) / _FEWEST_WINDOWS, 1)
        self.window = settings.texture_window or min(usual, widest) * grid.finest
        widened = LocalMean(grid.mask, self.window, grid.steps)
        blocks = [
            pooled_block(name, stack, sampling, scene.colour, settings)
            for name in settings.features
        ]
        self.whitening = projection or fit_projection(
            blocks, grid, settings, len(stack), scene.colour, self.window, widened
        )
        self.narrow = scaling.project(blocks, grid, self.whitening)
        wide = beside(scene.values, np.stack([widened(feature) for feature in self.narrow]))
        as_is = Calibration(np.zeros(len(self.narrow)), np.ones(len(self.narrow)))
        self.seeds = None
        if guidance.seeds is not None:
            self.seeds = scene.crop(guidance.seeds) * scene.grid.mask
        priors = (
            self.pooling.mean(np.nan_to_num(scene.crop(p), posinf=0)) for p in guidance.priors
        )
        super().__init__(
            Scene(wide, grid, False, as_is, (slice(None),) * 3, grid.mask.shape),
            settings.model_copy(update=_SERVED),
            Guidance(priors=tuple(priors), seeds=self._cell_seeds()),
            Projection(as_is.offset, np.diag(as_is.scale)),
        )

    def fit(self) -> tuple[Model, Record]:
        least, listed = clusters_described(self.settings, self.guidance)
        scores = self._count_scores() if self.settings.clusters == "auto" and not listed else {}
        if scores:
            count = max(min(scores, key=scores.__getitem__), least)
            self.settings = self.settings.model_copy(update={"clusters": count})
        model, record = super().fit()
        model = replace(
            model,
            calibration=self.whole.calibration,
            projection=self.whitening,
            mrf_strength=self.asked.mrf_strength,
        )
        return model, replace(record, count_scores=scores)

    def apply(self, model: Model) -> Array:
        coarse = to_host(super().apply(model))
        given = self.asked.mrf_strength if model.mrf_strength is None else model.mrf_strength
        if self.asked.mrf and (strength := _BORDER_STRENGTH if given is None else given):
            stage("Refining")
            prior = self.known.prior
            coarse = redraw_borders(coarse, self.narrow, self.grid, self.window, strength, prior)
        memberships = self.pooling.enlarge(coarse)
        for label in self._drawn():  # Interpolation between cells must not overrule a seed.
            own = coarse[:, self.guidance.seeds == label].sum(axis=1).argmax()
            memberships[:, self.seeds == label] = np.eye(len(coarse))[own, :, None]
        return beside(self.whole.values, memberships)

    def _count_scores(self) -> dict[int, float]:
        """Judged in the image, since the mixed band along each border is a mode of the features."""
        stage("Counting textures")
        sample, scores = self.sample(), {}
        for count in range(2, self.settings.max_clusters + 1):
            try:
                fitted = fitting.fit(sample, count, self.options)
            except TooFewValuesError:
                break
            scores[count] = description_length(self._labels(fitted), count, self.narrow, self.grid)
        return scores

    def _labels(self, fitted: Fit) -> NDArray[np.intp]:
        return to_host(fitting.memberships(self._everything(), fitted, self.options)).argmax(axis=0)

    def _ascending(self, model: Model) -> Model:
        """Sort by brightness, which no feature need hold, by lending the centres their rank."""
        index, count = self.grid.sample, len(model.centers)
        labels = self._labels(Fit(model.centers, norms=model.norms))[index]
        channels = (self.pooling.mean(each).take(index) for each in to_host(self.whole.values))
        sums = np.array([np.bincount(labels, channel, count) for channel in channels])
        means = (sums / np.maximum(np.bincount(labels, minlength=count), 1)).T
        rank = np.argsort(label_order(means, self.whole.colour))
        model = super()._ascending(replace(model, centers=np.column_stack([rank, model.centers])))
        return replace(model, centers=np.ascontiguousarray(model.centers[:, 1:]))

    def _drawn(self) -> list[int]:
        return [] if self.seeds is None else np.unique(self.seeds[self.seeds > 0]).tolist()

    def _cell_seeds(self) -> NDArray[np.intp] | None:
        """The label that is drawn most in each cell, or 0."""
        if self.seeds is None:
            return None
        if not (drawn := self._drawn()):
            raise InputError("no seed lies inside the mask; draw seeds on the subject")
        shares = np.array([self.pooling.mean(self.seeds == label) for label in drawn])
        seeds = np.take(drawn, shares.argmax(axis=0)) * shares.any(axis=0)
        if len(np.setdiff1d(drawn, seeds)):
            raise InputError(
                "seeds of different labels lie too close together; draw longer strokes"
            )
        return seeds
