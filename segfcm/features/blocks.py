"""Feature blocks by name, and their projection into one space."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.config.features import TEXTURE_FEATURES
from segfcm.errors import InputError, SettingsError
from segfcm.features import colour as colours
from segfcm.features import scaling
from segfcm.features.filter_bank import derivative_energies
from segfcm.features.glcm import cooccurrence
from segfcm.features.texture import Measure, TextureSampling
from segfcm.features.wavelet import wavelet_energies
from segfcm.grid import Grid
from segfcm.model import Projection
from segfcm.ndimage.types import Floats

_COLOUR_BLOCKS = {"rgb": colours.rgb_block, "hsv": colours.hsv_block, "lab": colours.lab_block}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def feature_block(name: str, stack: Floats, grid: Grid, colour: bool, settings: Settings) -> Floats:
    """The raw features of one block, (features, z, y, x), from the preprocessed channels."""
    if name == "intensity":
        return stack
    if name == "position":
        return _position(grid)
    if name == "deep":
        from segfcm.features.deep import deep_block

        return deep_block(stack, grid, colour, settings)
    if name in _COLOUR_BLOCKS:
        if not colour:
            raise InputError(f"{name} features need a colour image; use --features intensity")
        return _COLOUR_BLOCKS[name](stack).astype(np.float32, copy=False)
    sampling = TextureSampling(grid, settings.texture_scale)
    measured = pooled_block(name, stack, sampling, colour, settings)
    return sampling.at_voxels(measured, settings.texture_window)


def pooled_block(
    name: str, stack: Floats, sampling: TextureSampling, colour: bool, settings: Settings
) -> Floats:
    """`feature_block` on the pooling blocks. A colour image's texture is that of its luma."""
    textures: dict[str, Measure] = {
        "filter-bank": derivative_energies,
        "wavelet": wavelet_energies,
        "glcm": partial(cooccurrence, levels=settings.glcm_levels),
    }
    if name in textures:
        channels = np.einsum("c,c...->...", _LUMA, stack)[None] if colour else stack
        return sampling.measure(textures[name], channels)
    block = feature_block(name, stack, sampling.grid, colour, settings)
    return np.stack([sampling.pooling.mean(feature) for feature in block])


def projected_features(
    stack: Floats, grid: Grid, colour: bool, settings: Settings, projection: Projection | None
) -> tuple[Floats, Projection]:
    """All chosen blocks in the space of the centres, 0 outside the mask, and the map used."""
    blocks = [feature_block(name, stack, grid, colour, settings) for name in settings.features]
    if projection is None:
        lag = settings.texture_window or 4 * (settings.texture_scale or grid.finest)
        projection = fit_projection(blocks, grid, settings, len(stack), colour, lag)
    return scaling.project(blocks, grid, projection), projection


def fit_projection(
    blocks: Sequence[Floats],
    grid: Grid,
    settings: Settings,
    channels: int,
    colour: bool,
    lag: float,
    prepared: Callable[[Floats], Floats] = lambda feature: feature,
) -> Projection:
    """Weight, scale, whiten and reduce the blocks as the settings ask.

    Whitening compares voxels `lag` apart. Statistics are taken of `prepared(feature)`.
    """
    features = (prepared(feature) for block in blocks for feature in block)
    mean, total, local = scaling.covariances(features, grid, lag if settings.whiten else None)
    owner = np.repeat(settings.features, [len(block) for block in blocks])
    weights = np.array([settings.feature_weights.get(name, 1) for name in owner], float)
    within = np.ones(len(owner))
    for name in settings.features:
        within[owner == name] = _channel_weights(settings, name, owner, channels, colour)
    variance = (owner[:, None] == owner) @ (np.diag(total) * within**2)
    weights *= within
    matrix = np.diag(weights / np.sqrt(np.where(variance > 0, variance, np.inf)))
    # Position hardly changes between neighbours, so whitening would let it swamp the rest.
    if settings.whiten and (seen := owner != "position").any():
        part = np.ix_(seen, seen)
        axes = scaling.whitening(total[part], local[part], weights[seen], settings.components)
        matrix = np.vstack([axes @ np.eye(len(seen))[seen] * weights[seen].max(), matrix[~seen]])
    if settings.components is not None and settings.components < len(matrix):
        matrix = scaling.principal(matrix, total, settings.components)
    return Projection(mean, matrix)


def _channel_weights(
    settings: Settings, name: str, owner: NDArray[np.str_], channels: int, colour: bool
) -> NDArray[np.float64] | float:
    """The weight of each feature of a block by the channel that it was measured on."""
    by_channel = {"intensity", "rgb"} if colour else {"intensity", *TEXTURE_FEATURES}
    if (given := settings.channel_weights) is None:
        return 1.0
    if len(given) != channels:
        raise SettingsError(f"channel_weights needs {channels} values, one a channel")
    if by_channel.isdisjoint(settings.features):
        raise SettingsError(
            "channel_weights has no effect on features that mix the channels; use feature_weights"
        )
    each = np.count_nonzero(owner == name) // channels
    return np.repeat(given, each) / max(given) if name in by_channel else 1.0


def _position(grid: Grid) -> Floats:
    """Each voxel's place along the axes that the image spans, as a share of its longest side."""
    shape, spanned = grid.mask.shape, np.flatnonzero(grid.nearness)
    longest = np.multiply(shape, grid.steps)[spanned].max(initial=0)
    out = np.empty((len(spanned), *shape), np.float32)
    for feature, axis in zip(out, spanned, strict=True):
        place = (np.indices(shape, sparse=True)[axis] + 0.5) * grid.steps[axis] / longest
        np.multiply(place.astype(np.float32), grid.mask, out=feature)
    return out
