"""Stages that come after clustering."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(__name__, mrf="refine_mrf", regions="connected_regions")
