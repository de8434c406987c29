"""Settings for superpixels and connected regions."""

from pydantic import Field

from segfcm.config.group import File, Group

DEEP_MODEL = "facebook/dinov2-small"


class RegionSettings(Group):
    """Superpixels and regions"""

    superpixels: int = Field(0, ge=0, description="Cluster about this many superpixels; 0: voxels.")
    deep_model: File = Field(
        DEEP_MODEL, description="The DINOv2 model of deep features: a name on the hub, or a folder."
    )
    regions: bool = Field(False, description="Also write the clusters' connected regions.")
    min_region: int | None = Field(
        None,
        ge=1,
        description="A region of fewer voxels joins a neighbour. By default 1 in 2000, 64 at most.",
    )
