"""The first half of the chain: mask, calibrate, denoise and correct the illumination."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.fcm.seeding import TooFewValuesError
from segfcm.grid import Grid
from segfcm.image import Image
from segfcm.kernels import Array, backend, beside, on_device, to_host
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.subsampling import subsample
from segfcm.parallel import map_ranges
from segfcm.partition import Calibration
from segfcm.pipeline.calibration import measure, scaled, scaled_limits
from segfcm.pipeline.gain import is_relative
from segfcm.pipeline.guidance import Guidance
from segfcm.pipeline.masking import choose_mask
from segfcm.preprocess import denoise
from segfcm.preprocess.noise import measure_noise
from segfcm.progress import stage

Stack = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Scene:
    """An image cut to its mask and ready for features."""

    values: Array
    """float32 (channel, z, y, x) on the chosen device; about 0 to 1, and 0 outside the mask."""
    grid: Grid
    colour: bool
    """Whether `values` are sRGB, exactly from 0 to 1."""
    calibration: Calibration
    box: tuple[slice, ...]
    """Where the grid lies in the whole image, as a volume."""
    shape: tuple[int, ...]
    """The shape of the whole image's grid."""
    field: Stack | None = None
    """The illumination that was divided out, kept only if a map needs it."""
    warnings: tuple[str, ...] = ()
    was_clipped: NDArray[np.bool_] | None = None
    """`clipped()` as it was before any filter moved the values."""

    def clipped(self) -> NDArray[np.bool_]:
        """Which voxels of the grid's sample lay past the limits, as outliers and bone do."""
        if self.was_clipped is not None:
            return self.was_clipped
        if self.colour or self.calibration.limits is None:
            return np.zeros(len(self.grid.sample), bool)
        ends = scaled_limits(self.calibration)[..., None]
        values = self.at(self.grid.sample)
        return ((values <= ends[0]) | (values >= ends[1])).any(axis=0)

    def crop(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array of the image's shape, as (z, y, x) on the scene's grid."""
        return _as_volume(array)[self.box]

    def uncrop(self, stack: NDArray[Any]) -> NDArray[Any]:
        """(n, z, y, x) on the scene's grid, as (n, *shape) with 0 around it."""
        if stack[0].size == np.prod(self.shape):
            return stack.reshape(len(stack), *self.shape)
        whole = np.zeros((len(stack), *self.shape), stack.dtype)
        inner = whole.reshape(len(stack), -1, *self.shape[-2:])[(slice(None), *self.box)]
        map_ranges(lambda a, b: np.copyto(inner[:, a:b], stack[:, a:b]), stack.shape[1], 16)
        return whole

    def at(self, index: NDArray[np.intp]) -> NDArray[np.float32]:
        """The values, (channel, n), at flat indices of the grid."""
        return backend(self.values).take(self.values.reshape(self.values.shape[0], -1), index)

    def in_input_units(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Convert values whose last axis is the channel."""
        return values * self.calibration.scale + self.calibration.offset


def prepare(
    image: Image,
    settings: Settings,
    guidance: Guidance,
    calibration: Calibration | None = None,
    watch: Callable[[str, Scene], None] = lambda name, scene: None,
) -> Scene:
    """Run the stages before features. `watch` sees the scene after each one."""
    scene = _calibrated(image, settings, guidance, calibration)
    watch("input", scene)
    if settings.denoise != "none":
        stage("Denoising")
        scene = replace(scene, values=_denoised(scene, settings))
        watch("denoised", scene)
    if settings.illumination != "none":
        stage("Correcting illumination")
        scene = _evenly_lit(scene, settings)
        watch("corrected", scene)
    return scene


def channels_of(image: Image, guidance: Guidance) -> list[NDArray[Any]]:
    """The input's channels, then the further ones, each in the shape of the grid."""
    own = np.moveaxis(image.array, -1, 0) if image.channels > 1 else [image.array]
    return [*own, *guidance.channels]


def _as_volume(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.ndim == 3 else array[None]


def _calibrated(
    image: Image, settings: Settings, guidance: Guidance, given: Calibration | None
) -> Scene:
    stage("Masking")
    channels = channels_of(image, guidance)
    if given is not None and len(given.scale) != len(channels):
        raise InputError(
            f"the model was fitted on {len(given.scale)} channels, but this has {len(channels)}"
        )
    mask, warnings = choose_mask(image, channels, guidance.mask, settings)
    box = bounding_box(_as_volume(mask))
    steps = (1.0, *image.geometry.steps(image.ndim))[-3:]
    grid = Grid(np.ascontiguousarray(_as_volume(mask)[box]), steps)
    volumes = [_as_volume(channel)[box] for channel in channels]
    colour = image.colour and not guidance.channels
    calibration = given
    if calibration is None or calibration.limits is None or calibration.relative:
        calibration = measure(volumes, grid, colour, settings)
        if given is None or given.relative:
            calibration = replace(calibration, relative=is_relative(image, settings, given))
        else:
            calibration = replace(given, limits=calibration.limits)
    values = on_device(settings.device).upload(scaled(volumes, grid, calibration))
    if calibration.noise is None:
        noise, grain = measure_noise(values, grid)
        calibration = replace(calibration, noise=noise * calibration.scale, grain=grain)
    scene = Scene(values, grid, colour, calibration, box, image.shape, warnings=tuple(warnings))
    if given is None:
        _require_distinct_values(scene, settings)
    return replace(scene, was_clipped=scene.clipped())


def _require_distinct_values(scene: Scene, settings: Settings) -> None:
    """Filters invent values between those of the input, and clusters of those mean nothing."""
    asked = 2 if settings.clusters == "auto" else settings.clusters
    needed = asked if set(settings.features) <= {"intensity", "rgb", "hsv", "lab"} else 2
    for index in (subsample(scene.grid.sample, 2000), None):
        values = scene.at(np.flatnonzero(scene.grid.mask) if index is None else index)
        distinct = 0
        while distinct < needed and values.size:
            values, distinct = values[:, (values != values[:, :1]).any(axis=0)], distinct + 1
        if distinct == needed:
            return
    raise TooFewValuesError(distinct, needed)


def _denoised(scene: Scene, settings: Settings) -> Array:
    values, grid, calibration = scene.values, scene.grid, scene.calibration
    assert calibration.noise is not None
    noise = calibration.noise / calibration.scale
    if settings.denoise == "nlm":
        return denoise.non_local_means(values, grid, noise, calibration.grain)
    stack = to_host(values)
    if settings.denoise == "median":
        return beside(values, denoise.median_filter(stack, grid))
    sigma = settings.denoise_width or denoise.gaussian_width(stack, grid, noise, calibration.grain)
    return beside(values, denoise.gaussian(stack, grid, sigma))


def _evenly_lit(scene: Scene, settings: Settings) -> Scene:
    stack, grid = to_host(scene.values), scene.grid
    keep = not {"bias-field", "corrected"}.isdisjoint(settings.maps)
    if settings.illumination == "bias-field":
        from segfcm.preprocess.bias_field import fit_bias_field

        tissues = 3 if settings.clusters == "auto" else settings.clusters
        # A brain has three tissues, however few clusters are asked for.
        bias = fit_bias_field(stack, grid, max(tissues, 3) if settings.for_brain else tissues)
        stack, field = bias.divide(stack), bias.volumes() if keep else None
    else:
        from segfcm.preprocess.homomorphic import illumination_field

        field = illumination_field(stack, grid, scene.colour, settings.illumination_width)
        stack /= field
    if scene.colour:
        stack /= np.maximum(stack.max(axis=0), 1)  # Unlike clipping, this keeps the hue.
    return replace(scene, values=beside(scene.values, stack), field=field if keep else None)
