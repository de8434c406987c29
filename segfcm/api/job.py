"""From what a user passes to a finished result."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from segfcm import io, pipeline
from segfcm.api.guidance import GuidanceLoader, split_arrays
from segfcm.api.presets import default_preset
from segfcm.api.result import Result
from segfcm.api.saving import input_record
from segfcm.config import Request, Settings, request
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.io.arrays import with_spacing
from segfcm.kernels import without_cupy
from segfcm.parallel import limit_threads
from segfcm.partition import Model
from segfcm.pipeline import Guidance
from segfcm.progress import stage


def segment(image: Any, *, channel_axis: Any = io.UNSET, **settings: Any) -> Result:
    """Segment an `Image`, a file, a folder with one DICOM series, or an array.

    Every flag of the command is a keyword here, such as `clusters=3`, `preset="brain-mr"` or
    `features=["glcm"]`. `mask`, `channel`, `priors` and `seeds` also take arrays or images, and
    `model` the `model` of an earlier result.

    An array has shape ([z,] y, x), with channels along `channel_axis`, and voxels of size
    `spacing`. If it is 3-D and its last axis is 3 or 4 long, `channel_axis` must be given: -1
    for colour, None for a volume. A CuPy array is segmented on the GPU; results are NumPy's.

    >>> import numpy as np
    >>> segment(np.array([[1, 2, 9], [2, 8, 9]]), clusters=2).labels.tolist()
    [[1, 1, 2], [1, 2, 2]]
    """
    model = settings.pop("model") if isinstance(settings.get("model"), Model) else None
    if (on_host := without_cupy(image)) is not image:
        image, settings = on_host, {"device": "cuda", **settings}
    plain, arrays = split_arrays(settings)
    return plan(image, request(plain), arrays, channel_axis).run(model)


@dataclass(frozen=True, eq=False)
class Job:
    """An input that has been read, with all that is needed to segment it."""

    image: Image
    settings: Settings
    guidance: Guidance
    guidance_files: tuple[Path, ...] = ()

    @cached_property
    def input_record(self) -> dict[str, Any]:
        """What result.json says of the input. It hashes every file, so it is made once."""
        return input_record(self.image)

    def run(self, model: Model | None = None) -> Result:
        """Fit and apply; or apply `model`, or the saved one that the settings name."""
        if model is None and self.settings.model:
            from segfcm.api.models import load_model

            model = load_model(self.settings.model, self.settings)
        try:
            with limit_threads(self.settings.threads):
                found = pipeline.partition(self.image, self.settings, self.guidance, model)
        except InputError as error:
            if self.image.source is None:
                raise
            kind = type(error) if len(error.args) == 1 else InputError
            raise kind(f"{self.image.source.path}: {error}") from error
        return Result(**vars(found), job=self)


def plan(
    given: Any, asked: Request, arrays: dict[str, Any] | None = None, channel_axis: Any = io.UNSET
) -> Job:
    """Read the input, let its header choose the preset if none is named, and load the guidance."""
    if model := asked.chosen.get("model"):
        from segfcm.api.models import with_model_settings

        asked = with_model_settings(asked)
    early = asked.settings()
    with limit_threads(early.threads):
        image = _as_image(given, early, channel_axis)
        settings = asked.settings(default_preset(image))
        if settings.format == "dicom-seg":
            io.check_seg(image)
        loader = GuidanceLoader(image, arrays or {})
        guidance = loader.load(settings)
    image = replace(image, notes=(*image.notes, *loader.notes))
    return Job(image, settings, guidance, (*loader.files, *([Path(model)] if model else ())))


def _as_image(given: Any, settings: Settings, channel_axis: Any) -> Image:
    if isinstance(given, str | os.PathLike):
        stage("Reading")
        choice = {"series": settings.series, "volume": settings.volume}
        return io.read(given, spacing=settings.spacing, **choice)  # type: ignore[arg-type]
    if not isinstance(given, Image):
        return io.from_array(given, spacing=settings.spacing, channel_axis=channel_axis)
    try:
        return with_spacing(given, settings.spacing)
    except InputError as error:
        raise InputError(f"the image {error}") from error
