"""From an `Image` to a `Partition`, touching no file."""

from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.run import partition, stages

__all__ = ["Guidance", "partition", "stages"]
