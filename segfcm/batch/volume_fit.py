"""The model of a volume that does not fit in memory, as a whole-volume run would find it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segfcm import pipeline
from segfcm.api.models import load_model
from segfcm.batch import blocks
from segfcm.batch.countdown import quiet
from segfcm.batch.patches import cut_patches
from segfcm.batch.survey import Mask, Survey
from segfcm.config import Settings
from segfcm.fcm.spatial import NEIGHBOUR_PROBLEMS
from segfcm.image import Image
from segfcm.kernels import to_host
from segfcm.ndimage.subsampling import SAMPLE_SIZE, subsample
from segfcm.partition import Calibration, Model, Partition
from segfcm.pipeline import Guidance
from segfcm.pipeline.gain import at_gain, has_gain
from segfcm.pipeline.masking import missing_note
from segfcm.pipeline.route import route_for
from segfcm.pipeline.run import label_order
from segfcm.pipeline.scene import Scene, prepare
from segfcm.preprocess.denoise import gaussian_width
from segfcm.preprocess.noise import measure_noise

_PATCH_VALUES = 1 << 26
_NOISE_SIDE = 6  # Noise is compared up to three voxels ahead.
# Methods that iterate over every voxel of the scene need wider patches, and fewer.
_WIDE_SIDE, _WIDE_VALUES = {2: 40, 3: 16}, 1 << 23


def fit(survey: Survey, settings: Settings) -> tuple[Partition, Settings]:
    """The partition of some voxels, and settings, with nothing left for a block to measure anew."""
    given = load_model(settings.model, settings) if settings.model else None
    calibration, settings = _calibrated(survey, settings, given.calibration if given else None)
    scene = _scene(survey, settings, calibration)
    count = {"clusters": len(given.centers)} if given else {}
    route = route_for(scene, settings.model_copy(update=count), Guidance(), given)
    model, record = route.fit()
    if given:  # A saved model leaves the strengths to the noise, and only a fit reports them.
        if has_gain(given, scene.colour, settings):
            given = at_gain(given, calibration, route.sample())
        model = replace(model, centers=given.centers, norms=given.norms)
    fitted = _pointwise(survey, settings, model)
    warnings = [missing_note(survey.missing)]
    warnings *= bool(survey.missing)
    if not given:
        model = model.reordered(label_order(fitted.centers, scene.colour))
        fitted = replace(_pointwise(survey, settings, model), record=record)
        warnings += route.warnings
    return replace(fitted, warnings=tuple(warnings)), settings


def _calibrated(
    survey: Survey, settings: Settings, given: Calibration | None
) -> tuple[Calibration, Settings]:
    """Measured on patches: noise, and which far values are a structure, show in neighbours."""
    image, mask = replace(survey.overview, geometry=survey.volume.geometry), survey.inside
    if not survey.whole:
        stack, grid, _ = cut_patches(survey, _NOISE_SIDE, _PATCH_VALUES, lambda raw, _: raw.array)
        mask = grid.mask if image.ndim == 3 else grid.mask[0]
        values = np.moveaxis(stack, 0, -1).reshape(*mask.shape, -1)
        image = replace(image, array=values if image.channels > 1 else values[..., 0])
    raw = settings.model_copy(update={"denoise": "none", "device": "cpu"})
    scene = prepare(image, raw, Guidance(mask), given)
    calibration = replace(scene.calibration, relative=False)
    assert calibration.limits is not None
    if not survey.whole:  # Again, at the voxels that a whole-volume run would take.
        noise, grain = measure_noise(stack.T.clip(*calibration.limits.T, out=stack.T).T, grid)
        calibration = replace(calibration, noise=noise, grain=grain)
    if settings.denoise == "gaussian" and settings.denoise_width is None:
        assert calibration.noise is not None
        noise = calibration.noise / calibration.scale
        width = gaussian_width(scene.values, scene.grid, noise, calibration.grain)
        change = {"denoise_width": width} if width else {"denoise": "none"}
        settings = settings.model_copy(update=change)
    return calibration, settings


def _scene(survey: Survey, settings: Settings, calibration: Calibration) -> Scene:
    """The denoised volume if it is small, or else patches of it."""
    if survey.whole:
        return prepare(survey.overview, settings, Guidance(survey.inside), calibration)

    def denoised(image: Image, mask: Mask) -> NDArray[np.float32]:
        with quiet():
            scene = prepare(image, settings, Guidance(mask), calibration)
        return np.moveaxis(scene.uncrop(to_host(scene.values)), 0, -1)

    ndim = survey.overview.ndim
    side, budget = 3 + max(calibration.grain, 2), _PATCH_VALUES
    if settings.method in NEIGHBOUR_PROBLEMS:
        side, budget = _WIDE_SIDE[ndim], _WIDE_VALUES
    reach = blocks.halo(settings, calibration.grain, survey.volume.geometry, ndim)
    stack, grid, raw = cut_patches(survey, side, budget, denoised, reach)
    assert calibration.limits is not None
    (low, high), colour = calibration.limits.T, survey.overview.colour
    clipped = None if colour else ((raw <= low) | (raw >= high)).any(axis=1)
    whole = (slice(None),) * 3
    return Scene(stack, grid, colour, calibration, whole, grid.mask.shape, was_clipped=clipped)


def _pointwise(survey: Survey, settings: Settings, model: Model) -> Partition:
    """The model on scattered voxels, which gives its centres in the input's units."""
    overview = survey.overview
    index = subsample(np.flatnonzero(survey.inside), SAMPLE_SIZE)
    values = overview.array.reshape(-1, overview.channels)[index]
    image = survey.image(values[(None,) * (overview.ndim - 1)])
    alone = settings.model_copy(update={"denoise": "none", "method": "fcm", "mrf": False})
    return pipeline.partition(image, alone, Guidance(np.ones(image.shape, bool)), model)
