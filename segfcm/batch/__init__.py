"""Many images, on this machine or a Dask cluster, and volumes larger than memory."""

from typing import TYPE_CHECKING

from segfcm.lazy import exports

if TYPE_CHECKING:
    from segfcm.batch.runner import run
    from segfcm.blockwise.run import segment_blockwise
else:
    _, __getattr__ = exports(
        __name__, runner="run", **{"segfcm.blockwise.run": "segment_blockwise"}
    )

__all__ = ["run", "segment_blockwise"]
