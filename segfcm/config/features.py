"""Settings for what is measured at each voxel."""

from typing import Literal

from pydantic import Field, PositiveFloat, field_validator

from segfcm.config.group import Group, Items, Pairs, Word

Feature = Literal[
    "intensity", "rgb", "hsv", "lab", "position", "glcm", "wavelet", "filter-bank", "deep"
]
POINTWISE_FEATURES = frozenset({"intensity", "rgb", "hsv", "lab"})
"""Those that depend on a voxel's own value alone."""
TEXTURE_FEATURES = frozenset({"glcm", "wavelet", "filter-bank"})


class FeatureSettings(Group):
    """Features"""

    features: Items[Word[Feature]] = Field(
        ("intensity",), min_length=1, description="Feature blocks, separated by commas."
    )
    feature_weights: Pairs[dict[Feature, PositiveFloat]] = Field(
        {}, description="The weight of a block, as in lab=1,position=0.3. The default is 1."
    )
    whiten: bool = Field(
        False, description="Scale the features by how they vary within a region, not overall."
    )
    components: int | None = Field(
        None, ge=1, description="Keep at most this many principal components. By default, all."
    )
    texture_scale: PositiveFloat | None = Field(
        None, description="The finest detail of a texture, in mm or pixels. By default, one voxel."
    )
    texture_window: PositiveFloat | None = Field(
        None, description="The sigma over which texture is averaged. It follows texture_scale."
    )
    glcm_levels: int = Field(32, ge=2, le=256, description="The grey levels of glcm features.")
    texture_refinement: bool = Field(
        False, description="Cluster wide windows, then redraw the borders from narrow ones."
    )

    @field_validator("features")
    @classmethod
    def _once_each(cls, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(features))
