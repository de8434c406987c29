"""Settings for cells, stains and the objects in a cluster."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator

from segfcm.config.group import Group, Items, Word, word

KNOWN_CLASSES = {"cells": 2, "stains": 3, "body": 5}
"""The values of `tissues` whose clusters are known before any fit, and how many they have."""

Clusters = Items[Annotated[int | str, Field(union_mode="left_to_right")]]
"""Label numbers or tissue names."""


class ObjectSettings(Group):
    """Objects and cut-outs"""

    objects: Clusters = Field(
        (), description="Number and measure the separate things of this label or tissue, or none."
    )
    split_objects: bool = Field(True, description="Cut objects that touch apart at their necks.")
    min_object: int | None = Field(
        None, ge=1, description="Drop objects of fewer voxels. By default, far below the typical."
    )
    min_membership: float = Field(
        0, ge=0, le=1, description="Drop objects whose mean membership is lower."
    )
    cutout: Clusters = Field(
        (), description="Write this label or tissue as a mask, and a picture as a transparent PNG."
    )

    @field_validator("objects", "cutout", mode="before")
    @classmethod
    def _named(cls, value: Any) -> Any:
        if value is True:
            raise ValueError("name a label, such as 2, or a tissue")
        return () if value is False or word(value) == "none" else value


class MicroscopySettings(Group):
    """Cells and stains"""

    diameter: PositiveFloat | None = Field(
        None, description="The width of a cell or nucleus in pixels. By default it is measured."
    )
    polarity: Word[Literal["auto", "bright", "dark"]] = Field(
        "auto", description="Whether cells are brighter or darker than their ground."
    )
    stain: Word[Literal["auto", "eosin", "dab"]] = Field(
        "auto", description="The stain beside haematoxylin."
    )
    dab_threshold: PositiveFloat = Field(
        0.6, description="The optical density that the core of a positive patch exceeds."
    )
