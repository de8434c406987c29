"""Settings for what is measured at each voxel."""

from typing import Literal

from pydantic import Field, PositiveFloat

from segfcm.config.group import Group, Items, Pairs, Word

Feature = Literal[
    "intensity", "rgb", "hsv", "lab", "position", "glcm", "wavelet", "filter-bank", "deep"
]


class FeatureSettings(Group):
    """Features"""

    features: Items[Word[Feature]] = Field(
        ("intensity",), min_length=1, description="Feature blocks, separated by commas."
    )
    feature_weights: Pairs[dict[Feature, PositiveFloat]] = Field(
        {}, description="The weight of a block, as in lab=1,position=0.3. The default is 1."
    )
    texture_refinement: bool = Field(
        False, description="Whiten the features, then redraw the borders between textures."
    )
