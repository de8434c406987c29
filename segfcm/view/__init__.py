"""Pictures of a result: overlay.png, figures, a notebook viewer, the report and a batch's index."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(__name__, overlay="write_overlay")
