"""Pictures of a result: overlay.png, figures, a notebook viewer, the report and a batch's index."""

from segfcm.lazy import exports

__all__, __getattr__ = exports(
    __name__,
    explorer="explore",
    figures="compare plot",
    index="IndexCase write_index",
    overlay="write_overlay",
    report="notebook_html write_report",
)
