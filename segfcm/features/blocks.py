"""Feature blocks by name, and their projection into one space."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.features import colour as colours
from segfcm.grid import Grid
from segfcm.partition import Projection

Stack = NDArray[np.float32]

_COLOUR_BLOCKS = {"rgb": colours.rgb_block, "hsv": colours.hsv_block, "lab": colours.lab_block}


def feature_block(name: str, stack: Stack, grid: Grid, colour: bool, settings: Settings) -> Stack:
    """The raw features of one block, (features, z, y, x), from the preprocessed channels."""
    if name == "intensity":
        return stack
    if not colour:
        raise InputError(f"{name} features need a colour image; use --features intensity")
    return _COLOUR_BLOCKS[name](stack).astype(np.float32)


def projected_features(
    stack: Stack, grid: Grid, colour: bool, settings: Settings, projection: Projection | None
) -> tuple[Stack, Projection]:
    """All chosen blocks in the space of the centres, 0 outside the mask, and the map used."""
    blocks = [feature_block(name, stack, grid, colour, settings) for name in settings.features]
    rows = [block.reshape(len(block), -1) for block in blocks]
    if projection is None:
        samples = [block[:, grid.sample].astype(float) for block in rows]
        gains = [
            np.full(len(block), settings.feature_weights.get(name, 1))
            / (np.sqrt(block.var(axis=1).sum()) or 1)
            for name, block in zip(settings.features, samples, strict=True)
        ]
        projection = Projection(np.vstack(samples).mean(axis=1), np.diag(np.concatenate(gains)))
    centred = np.vstack(rows) - projection.mean.astype(np.float32)[:, None]
    features = projection.matrix.astype(np.float32) @ centred
    return features.reshape(-1, *grid.mask.shape) * grid.mask, projection
