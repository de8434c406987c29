"""The preprocessed volume on disk, so that the fit and the prediction share one denoising."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from segfcm.blockwise import blocks
from segfcm.blockwise.overview import Mask, Overview
from segfcm.config import Settings
from segfcm.grid import Grid
from segfcm.io.zarr import Box
from segfcm.kernels import on_device, to_host
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.preprocess import preprocess
from segfcm.pipeline.preprocessed import PreprocessedImage, as_volume
from segfcm.progress import counted, quiet

_CHUNK = {2: 512, 3: 64}


class PreprocessedStore:
    """Float32 values, and NaN outside the mask. `like` holds what was measured for all blocks."""

    def __init__(
        self, overview: Overview, settings: Settings, like: PreprocessedImage, path: Path
    ) -> None:
        import zarr

        self._like, self._device = like, on_device(settings.device)
        shape, channels = overview.volume.shape, overview.volume.channels
        chunks = [min(size, _CHUNK[len(shape)]) for size in overview.block]
        chunks[-1] = overview.block[-1]
        self._array = zarr.create_array(
            path,
            shape=(channels, *shape),
            chunks=(1, *map(min, chunks, shape)),
            dtype="f4",
            fill_value=np.nan,
            compressors=None,
            config={"write_empty_chunks": True},  # Looking for them costs more than it saves.
        )

    def fill(
        self,
        overview: Overview,
        settings: Settings,
        watch: Callable[[Box, Box, NDArray[np.float32], Mask], None] = lambda *_: None,
        overlap: int = 0,
    ) -> None:
        """Preprocess each block. `watch` gets its box, one `overlap` wider, its values and mask."""
        shape, like = overview.volume.shape, self._like
        reach = blocks.stage_reach(settings, like) + overlap + overlap % 2
        parts = blocks.boxes(shape, overview.block)
        for box in counted(parts, len(parts), "blocks preprocessed"):
            outer, wider = blocks.widened(box, reach, shape), blocks.widened(box, overlap, shape)
            (image, mask), core = overview.read(outer), blocks.within(box, outer)
            if mask[core].any():
                with quiet():
                    block = preprocess(image, settings, AuxiliaryInputs(mask), like.normalisation)
                values, shown = block.uncrop(to_host(block.values)), blocks.within(wider, outer)
                watch(box, wider, values[:, *shown], mask[shown])
                np.copyto(values[:, *core], np.nan, where=~mask[core])
                self._array[:, *box] = values[:, *core]

    def image(self, box: Box) -> PreprocessedImage:
        """`box` as an image of its own."""
        values, like = np.asarray(self._array[:, *box]), self._like
        np.copyto(values, 0, where=(outside := np.isnan(values[0])))
        mask = ~outside
        grid = Grid(as_volume(mask), like.grid.steps)
        stack = self._device.upload(values.reshape(-1, *grid.mask.shape))
        return PreprocessedImage(stack, grid, like.colour, like.normalisation, shape=mask.shape)
