"""The whole chain, in its fixed order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings, request
from segfcm.errors import SettingsError
from segfcm.image import Image
from segfcm.kernels import backend, to_host
from segfcm.ndimage.subsampling import subsample
from segfcm.parallel import map_ranges
from segfcm.partition import Model, Partition, Record
from segfcm.pipeline.gain import at_gain, has_gain
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.route import route_for
from segfcm.pipeline.scene import Scene, channels_of, prepare
from segfcm.pipeline.tissues import brain_contrast, tissue_names

_LUMA = np.array([0.2126, 0.7152, 0.0722])


def partition(
    image: Image, settings: Settings, guidance: Guidance, model: Model | None = None
) -> Partition:
    """Segment `image`. With `model`, apply it instead of fitting, and keep its label order."""
    if "bias-field" in settings.maps and settings.illumination == "none":
        raise SettingsError("there is no bias field to write; add --illumination bias-field")
    settings.refuse_idle(request({"preset": settings.preset}).settings())
    scene = prepare(image, settings, guidance, None if model is None else model.calibration)
    route = route_for(scene, settings, guidance, model)
    if model is not None and has_gain(model, scene.colour, settings):
        model = at_gain(model, scene.calibration, route.sample())
    fitted, record = route.fit() if model is None else (model, Record())
    memberships = route.apply(fitted)
    warnings = [*image.notes, *scene.warnings, *route.warnings]
    del route  # Its features are as large as the image.

    flat = memberships.reshape(len(fitted.centers), -1)
    centers = _input_centers(scene, settings, fitted, flat)
    order = label_order(centers, scene.colour)
    if model is None and (np.diff(order) < 0).any():
        flat, centers = _reordered(to_host(flat), order), centers[order]
        fitted = fitted.reordered(order)
    box = scene.grid.mask.shape
    labels = scene.uncrop(backend(flat).strongest(flat).reshape(1, *box))[0]
    if record.stop == "max_iter":
        warnings.append(f"the fit did not converge in {settings.max_iter} iterations")
    maps = _illumination_maps(image, settings, guidance, scene)
    if settings.regions:
        from segfcm.refine.regions import region_map

        maps["regions"] = region_map(labels, settings)
    contrast = brain_contrast(image, settings)
    return Partition(
        labels,
        scene.uncrop(to_host(flat).reshape(-1, *box)),
        centers,
        fitted,
        record,
        contrast,
        tissue_names(contrast, centers),
        maps,
        tuple(warnings),
    )


def label_order(centers: NDArray[np.float64], colour: bool) -> NDArray[np.intp]:
    """The clusters by ascending lightness, or first channel, of centres in the input's units."""
    return np.argsort(centers**2 @ _LUMA if colour else centers[:, 0], kind="stable")


def _reordered(rows: NDArray[np.float32], order: NDArray[np.intp]) -> NDArray[np.float32]:
    """`rows[order]` in place, since a copy would double the peak memory."""
    map_ranges(lambda a, b: np.copyto(rows[:, a:b], rows[order, a:b]), rows.shape[1], 1 << 16)
    return rows


def stages(
    image: Image, settings: Settings, guidance: Guidance, model: Model
) -> dict[str, NDArray[np.float32]]:
    """The image after each preprocessing stage, in its own units and layout; 0 outside the mask."""
    seen = {}

    def watch(name: str, scene: Scene) -> None:
        values = scene.in_input_units(np.moveaxis(to_host(scene.values), 0, -1))
        inside = np.moveaxis(values.astype(np.float32), -1, 0) * scene.grid.mask
        seen[name] = _channels_last(scene.uncrop(inside))

    prepare(image, settings, guidance, model.calibration, watch)
    return seen


def _input_centers(
    scene: Scene, settings: Settings, model: Model, memberships: Any
) -> NDArray[np.float64]:
    """The centres in the input's units: as fitted if the features are those, else by weighting."""
    if settings.plain_intensity and settings.metric != "cosine":
        return scene.in_input_units(model.centers / np.diag(model.projection.matrix))
    index = subsample(scene.grid.sample, 20_000)
    weights = backend(memberships).take(memberships, index).astype(float) ** settings.m + 1e-30
    sums = np.einsum("kn,cn->kc", weights, scene.at(index))
    return scene.in_input_units(sums / weights.sum(axis=1, keepdims=True))


def _illumination_maps(
    image: Image, settings: Settings, guidance: Guidance, scene: Scene
) -> dict[str, NDArray[Any]]:
    maps = {}
    field = np.ones((1, 1, 1, 1), np.float32) if scene.field is None else scene.field
    if "bias-field" in settings.maps:
        maps["bias_field"] = _channels_last(scene.uncrop(field * scene.grid.mask))
    if "corrected" in settings.maps:
        raw = np.stack([scene.crop(each) for each in channels_of(image, guidance)], dtype="f4")
        zero = scene.calibration.offset.astype(np.float32)[:, None, None, None]
        corrected = np.where(scene.grid.mask, (raw - zero) / field + zero, 0)
        maps["corrected"] = _channels_last(scene.uncrop(corrected))
    return maps


def _channels_last(stack: NDArray[np.float32]) -> NDArray[np.float32]:
    return stack[0] if len(stack) == 1 else np.moveaxis(stack, 0, -1)
