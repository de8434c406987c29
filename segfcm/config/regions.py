"""Settings for superpixels and connected regions."""

from pydantic import Field

from segfcm.config.group import Group


class RegionSettings(Group):
    """Superpixels and regions"""

    superpixels: int = Field(0, ge=0, description="Cluster about this many superpixels; 0: voxels.")
    regions: bool = Field(False, description="Also write the clusters' connected regions.")
