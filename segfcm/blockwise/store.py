"""The preprocessed volume on disk, so that the fit and the prediction share one denoising."""

from pathlib import Path

import numpy as np

from segfcm.blockwise import blocks
from segfcm.blockwise.overview import Overview
from segfcm.blockwise.patches import PatchCutter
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

        self._overview, self._settings = overview, settings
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

    def fill(self, cutter: PatchCutter | None = None) -> None:
        """Preprocess each block, and let `cutter` take its patches from it."""
        overview, settings, like = self._overview, self._settings, self._like
        shape, overlap = overview.volume.shape, cutter.reach if cutter else 0
        reach = blocks.stage_reach(settings, like) + overlap + overlap % 2
        parts = blocks.boxes(shape, overview.block)
        for box in counted(parts, len(parts), "blocks preprocessed"):
            outer = blocks.widened(box, reach, shape)
            (image, mask), core = overview.read(outer), blocks.within(box, outer)
            if mask[core].any():
                with quiet():
                    block = preprocess(image, settings, AuxiliaryInputs(mask), like.normalisation)
                values = block.uncrop(to_host(block.values))
                if cutter:
                    shown = blocks.within(wider := blocks.widened(box, overlap, shape), outer)
                    cutter.add(box, wider, values[:, *shown], mask[shown])
                np.copyto(values[:, *core], np.nan, where=~mask[core])
                self._array[:, *box] = values[:, *core]

    def image(self, box: Box) -> PreprocessedImage:
        """`box` as an image of its own."""
        values, like = np.asarray(self._array[:, *box]), self._like
        outside = np.isnan(values[0])
        np.copyto(values, 0, where=outside)
        mask = ~outside
        grid = Grid(as_volume(mask), like.grid.steps)
        stack = self._device.upload(values.reshape(-1, *grid.mask.shape))
        return PreprocessedImage(stack, grid, like.colour, like.normalisation, shape=mask.shape)
