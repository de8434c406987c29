"""The units that are clustered: voxels, superpixels, or the pooling blocks of a texture."""

from segfcm.config import Settings
from segfcm.model import Projection
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations.base import Representation


def represent(
    image: PreprocessedImage,
    settings: Settings,
    auxiliary: AuxiliaryInputs,
    projection: Projection | None = None,
) -> Representation:
    """The representation that the settings ask for. A model brings its own `projection`."""
    if settings.superpixels:
        from segfcm.pipeline.representations.superpixels import SuperpixelRepresentation

        return SuperpixelRepresentation(image, settings, auxiliary, projection)
    if settings.texture_refinement:
        from segfcm.pipeline.representations.textures import TextureRepresentation

        return TextureRepresentation(image, settings, auxiliary, projection)
    from segfcm.pipeline.representations.voxels import voxel_representation

    return voxel_representation(image, settings, auxiliary, projection)
