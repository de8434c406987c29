"""Clustering textures: wide windows tell which there are, and narrow ones where each ends."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import SettingsError
from segfcm.fcm.samples import Samples
from segfcm.features import scaling
from segfcm.features.blocks import cell_block, fit_projection
from segfcm.features.stencils import LocalMean
from segfcm.features.texture import TextureSampling
from segfcm.kernels import Array, beside, to_host
from segfcm.partition import Calibration, Model, Projection, Record
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.route import fit_options
from segfcm.pipeline.scene import Scene
from segfcm.pipeline.voxels import VoxelRoute
from segfcm.progress import stage
from segfcm.features.borders import redraw_borders

Stack = NDArray[np.float32]

_WINDOW_IN_CELLS = 2.5
_BORDER_STRENGTH = 6.0


class TextureRoute:
    """See `Route`. A `VoxelRoute` does the clustering, on an image whose voxels are cells."""

    def __init__(
        self, scene: Scene, settings: Settings, guidance: Guidance, projection: Projection | None
    ) -> None:
        for name in ("centers", "ranges"):
            if getattr(settings, name):
                raise SettingsError(f"{name} are intensities, and textures have none; use --seeds")
        stage("Measuring texture")
        self.scene, self.settings, self.guidance = scene, settings, guidance
        sampling, stack = TextureSampling(scene.grid, settings.texture_scale), to_host(scene.values)
        self.cells, grid = sampling.cells, sampling.cells.grid
        self.window = settings.texture_window or _WINDOW_IN_CELLS * grid.finest
        widened = LocalMean(grid, self.window)
        blocks = [
            cell_block(name, stack, sampling, scene.colour, settings) for name in settings.features
        ]
        self.projection = projection or fit_projection(
            blocks, grid, settings, len(stack), scene.colour, self.window, widened
        )
        self.narrow = scaling.project(blocks, grid, self.projection)
        self.wide = self._cell_route(np.stack([widened(feature) for feature in self.narrow]))
        self.warnings = self.wide.warnings

    def sample(self) -> Samples:
        return self.wide.sample()

    def fit(self) -> tuple[Model, Record]:
        model, record = self.wide.fit()
        own = {"calibration": self.scene.calibration, "projection": self.projection}
        return replace(model, **own, mrf_strength=self.settings.mrf_strength), record

    def apply(self, model: Model) -> Array:
        memberships = to_host(self.wide.apply(model))
        if self.settings.mrf:
            stage("Refining")
            strength = _BORDER_STRENGTH if model.mrf_strength is None else model.mrf_strength
            memberships = redraw_borders(
                memberships, self.narrow, model.centers, self.cells.grid, self.window, strength
            )
        return beside(self.scene.values, self.cells.enlarge(memberships))

    def _cell_route(self, features: Stack) -> VoxelRoute:
        grid, count = self.cells.grid, len(features)
        as_is = Calibration(np.zeros(count), np.ones(count))
        values = beside(self.scene.values, features)
        scene = Scene(values, grid, False, as_is, (slice(None),) * 3, grid.mask.shape)
        done = {"features": ("intensity",), "whiten": False, "components": None, "window": None}
        settings = self.settings.model_copy(update=done | {"mrf": False})
        return VoxelRoute(scene, settings, Guidance(), Projection(as_is.offset, np.eye(count)))
