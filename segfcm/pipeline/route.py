"""What the second half of the chain looks like, whether it clusters voxels or superpixels."""

from typing import Protocol

from segfcm.config import Settings
from segfcm.fcm.fitting import Options
from segfcm.fcm.samples import Samples
from segfcm.kernels import Array
from segfcm.partition import Model, Record
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.scene import Scene


class Route(Protocol):
    """Features, fit and refinement for one scene."""

    warnings: list[str]

    def sample(self) -> Samples:
        """Weighted samples, in main memory and in the centres' space, that stand for the scene."""

    def fit(self) -> tuple[Model, Record]:
        """Find the centres, and their count if that is "auto"."""

    def apply(self, model: Model) -> Array:
        """The final memberships, float32 (clusters, z, y, x), on the scene's grid."""


def route_for(scene: Scene, settings: Settings, guidance: Guidance, model: Model | None) -> Route:
    """The route that the settings ask for. With `model`, features use its projection."""
    projection = None if model is None else model.projection
    if settings.superpixels:
        from segfcm.pipeline.superpixels import SuperpixelRoute

        return SuperpixelRoute(scene, settings, guidance, projection)
    if settings.texture_refinement:
        from segfcm.pipeline.textures import TextureRoute

        return TextureRoute(scene, settings, guidance, projection)
    from segfcm.pipeline.voxels import VoxelRoute

    return VoxelRoute(scene, settings, guidance, projection)


def fit_options(settings: Settings) -> Options:
    """The settings that the solver takes."""
    return Options(**{name: getattr(settings, name) for name in Options.__dataclass_fields__})
