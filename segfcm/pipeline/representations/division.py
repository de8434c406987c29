"""A 2-D image divided into superpixels, or into the palette of a drawing, with their features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.config.features import POINTWISE_FEATURES
from segfcm.errors import InputError
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.features import scaling
from segfcm.features.blocks import feature_block, fit_projection
from segfcm.features.descriptors import describe_regions
from segfcm.features.superpixels import Canvas, Superpixels, find_palette, paint
from segfcm.grid import Grid
from segfcm.kernels import to_host
from segfcm.model import Projection
from segfcm.ndimage.types import Floats
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.refine.graph import RegionGraph
from segfcm.refine.merging import merge_regions

_PLAIN = {*POINTWISE_FEATURES, "position"}


@dataclass(frozen=True, eq=False)
class Division:
    """Arrays have one column a superpixel."""

    areas: NDArray[np.float64]
    """Shares of the mask."""
    values: NDArray[Any]
    """The mean of each channel."""
    features: Floats
    projection: Projection
    seeds: NDArray[np.intp]
    """The seed drawn on each superpixel, or 0."""
    graph: RegionGraph | None
    """None for a drawing, whose colours are not smoothed."""
    enlarge: Callable[[Floats], Floats]
    """From (n, superpixels) to (n, 1, y, x)."""


def divide(
    image: PreprocessedImage,
    settings: Settings,
    seeds: NDArray[Any] | None,
    projection: Projection | None,
) -> Division:
    """Divide the image and describe each superpixel. `seeds` has the shape (y, x)."""
    stack, names = to_host(image.values), set(settings.features)
    if not image.colour:
        settings = _without_lab(settings)
    if drawing := find_palette(stack, image.grid):
        if drawing[0].shape[1] == 1 and projection is None:
            raise TooFewValuesError(1, 2)
        if seeds is None and names & POINTWISE_FEATURES and names <= _PLAIN:
            return _of_drawing(*drawing, image.colour, settings, projection)
    most = settings.max_clusters if settings.clusters == "auto" else settings.clusters
    count = max(settings.superpixels, 4 * most)
    tiles = Superpixels.of(Canvas(stack, image.grid, image.colour, count), count)
    tiles, marks = _split_at_seeds(tiles, seeds)
    blocks = [_pooled(name, tiles, settings) for name in settings.features]
    # Whitening compares neighbours, so it needs the superpixels in their places.
    step = int(tiles.sizes.mean() ** 0.5 / 2) + 1
    layout = tiles.labels[::step, ::step] if settings.whiten else None
    features, projection = _projected(
        blocks, layout, len(stack), image.colour, settings, projection
    )
    further = (
        features[:0] if names <= _PLAIN else features
    )  # The descriptors already hold the colour.
    graph = region_graph(tiles, further, marks, settings.spatial_strength)
    values = tiles.mean(tiles.canvas.values)
    return Division(graph.areas, values, features, projection, marks, graph, tiles.enlarge)


def region_graph(
    tiles: Superpixels, features: Floats, seeds: NDArray[np.intp], strength: float | None
) -> RegionGraph:
    """Merge superpixels by their descriptors and by `features`, (n, superpixels), if n is not 0."""
    descriptors = describe_regions(tiles)
    if len(features):
        steps = np.square(np.diff(features[:, descriptors.pairs])).sum(axis=(0, 2))
        descriptors = descriptors._replace(
            contrasts=descriptors.contrasts + 0.3 * np.log(steps + 0.02)
        )
    tree = merge_regions(*descriptors, features.T, seeds)
    strength = 1 if strength is None else strength
    return RegionGraph(
        descriptors.areas, tiles.colours, descriptors.pairs, descriptors.lengths, tree, strength
    )


def _without_lab(settings: Settings) -> Settings:
    """Where there is no colour, the channels themselves stand in for Lab."""
    if "lab" not in settings.features:
        return settings
    names = dict.fromkeys("intensity" if name == "lab" else name for name in settings.features)
    weights = {"intensity": settings.feature_weights.get("lab", 1), **settings.feature_weights}
    return settings.model_copy(update={"features": tuple(names), "feature_weights": weights})


def _of_drawing(
    colours: Floats,
    labels: NDArray[np.int8],
    colour: bool,
    settings: Settings,
    projection: Projection | None,
) -> Division:
    count = colours.shape[1]
    row = Canvas(colours[:, None, None], Grid(np.ones((1, 1, count), bool)), colour, count)
    tiles = Superpixels.of(row, count)
    blocks = [
        np.full((2, count), 0.5) if name == "position" else _pooled(name, tiles, settings)
        for name in settings.features
    ]
    features, projection = _projected(blocks, None, len(colours), colour, settings, projection)
    sizes = np.bincount(labels[labels >= 0])
    painted, unseeded = partial(paint, labels=labels), np.zeros(count, np.intp)
    return Division(sizes / sizes.sum(), colours, features, projection, unseeded, None, painted)


def _split_at_seeds(
    tiles: Superpixels, seeds: NDArray[Any] | None
) -> tuple[Superpixels, NDArray[np.intp]]:
    """Make the part of a superpixel under a seed a superpixel. Return each superpixel's seed."""
    if seeds is None:
        return tiles, np.zeros(len(tiles.sizes), np.intp)
    labels, inside, (y, x) = tiles.labels.copy(), tiles.canvas.mask, np.nonzero(seeds > 0)
    drawn = np.zeros(labels.shape, np.intp)
    drawn[y // tiles.canvas.side, x // tiles.canvas.side] = seeds[y, x]
    if len(np.setdiff1d(seeds[y, x], drawn)):
        raise InputError("seeds of different labels lie too close together; draw longer strokes")
    keys, labels[inside] = np.unique((drawn * labels.size + labels)[inside], return_inverse=True)
    return Superpixels(tiles.canvas, labels), keys // labels.size


def _pooled(name: str, tiles: Superpixels, settings: Settings) -> NDArray[Any]:
    """The mean of one feature block in each superpixel."""
    canvas = tiles.canvas
    if name == "lab":
        return tiles.colours
    if name == "position":
        return tiles.places * np.divide(canvas.mask.shape, max(canvas.mask.shape))[:, None]
    if name == "deep":
        from segfcm.features.deep import between_patches, patch_features

        picture = canvas.values[:, 0]
        patches = patch_features(picture, canvas.mask, canvas.colour, settings.deep_model)
        return between_patches(patches, *tiles.places)
    return tiles.mean(feature_block(name, canvas.values, canvas.grid, canvas.colour, settings))


def _projected(
    blocks: list[NDArray[Any]],
    layout: NDArray[np.int32] | None,
    channels: int,
    colour: bool,
    settings: Settings,
    projection: Projection | None,
) -> tuple[Floats, Projection]:
    """The blocks, each (n, superpixels), in the space of the centres; and the map used."""
    rows = [block.astype(np.float32) for block in blocks]
    in_line = np.arange(rows[0].shape[1], dtype=np.int32)[None]
    if projection is None:
        layout = in_line if layout is None or (layout < 0).all() else layout
        painted = [paint(block, layout) for block in rows]
        projection = fit_projection(painted, Grid(layout[None] >= 0), settings, channels, colour, 2)
    return scaling.project(rows, Grid(in_line[None] >= 0), projection)[:, 0, 0], projection
