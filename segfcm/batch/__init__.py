"""Many images, on this machine or a Dask cluster, and volumes larger than memory."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(__name__, runner="run", blockwise="segment_blockwise")
