"""From what a user passes to a job: the image, its settings and its auxiliary inputs."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segfcm import io
from segfcm.api.auxiliary import AuxiliaryLoader
from segfcm.api.models import with_model
from segfcm.config import Request, Settings
from segfcm.config.idle import idle_settings
from segfcm.errors import InputError, SettingsError
from segfcm.image import Image
from segfcm.model import Model
from segfcm.parallel import limit_threads, map_threads
from segfcm.pipeline.auxiliary import AuxiliaryInputs
from segfcm.pipeline.choose import Choice, choose_preset, without_idle_colour
from segfcm.pipeline.strokes import preset_for_seeds
from segfcm.progress import stage

if TYPE_CHECKING:
    from segfcm.anatomy.placement import Placement


@dataclass(frozen=True, eq=False)
class Job:
    """An input that has been read, with all that is needed to segment it."""

    image: Image
    settings: Settings
    auxiliary: AuxiliaryInputs = field(default_factory=AuxiliaryInputs)
    auxiliary_files: tuple[Path, ...] = ()
    model: Model | None = None
    """The model to apply, if there is to be no fit."""
    preset_reason: str = ""
    """Why the preset was chosen, if the user named none."""
    shared_folder: Path | None = None
    """A batch's output. Of a file outside it, result.json holds only the name."""

    @property
    def path(self) -> Path | None:
        return self.image.source.path if self.image.source else None

    @cached_property
    def input_record(self) -> dict[str, Any]:
        """What tells this input from any other. It holds no path, since folders name patients."""
        if (source := self.image.source) is None:
            return {"identity": None, "sha256": io.content_hash(self.image)}
        return {
            "format": source.format,
            "identity": io.identity(source),
            "sha256": io.content_hash(self.image),
            "series": None if source.format == "dicom" else source.series,
            "volume": source.volume,
        }

    @cached_property
    def auxiliary_hash(self) -> str | None:
        """A hash of the auxiliary files in their order, which tells channels and priors apart."""
        digests = map_threads(io.digest, self.auxiliary_files)
        return hashlib.sha256("".join(digests).encode()).hexdigest() if digests else None


def identity_of(input_record: dict[str, Any]) -> list[str | None]:
    """The marks by which an earlier result counts as one of the same input."""
    # Two volumes or series of one file share its hash, but are different inputs.
    whole = input_record.get("volume") is None and input_record.get("series") is None
    return [input_record["identity"], input_record["sha256"] if whole else None]


def plan(
    given: Any, asked: Request, arrays: Mapping[str, Any] = {}, channel_axis: Any = io.UNSET
) -> Job:
    """Read the input, choose its preset if none is named, and load the auxiliary inputs."""
    asked, model = with_model(asked, arrays)
    early = asked.settings()
    if early.format == "bids":
        raise SettingsError("--format bids is for a study; use 'segfcm batch STUDY -o OUT'")
    with limit_threads(early.threads):
        image = _as_image(given, early, channel_axis)
        image = without_idle_colour(image, early, len(model.normalisation.scale) if model else None)
        loader = AuxiliaryLoader(image, arrays)
        preset, reason, placement = _choice(image, asked, loader)
        settings = asked.settings(preset)
        if settings.series is not None and image.source and image.source.format == "dicom":
            # A UID or a description may identify the patient, so the series' id is recorded.
            settings = settings.model_copy(update={"series": image.source.series})
        if settings.format == "dicom-seg":
            io.check_seg(image)
        auxiliary = replace(loader.load(settings), placement=placement)
    colour = image.colour and not auxiliary.channels
    idle = idle_settings(settings, colour=colour, channels=image.channels + len(auxiliary.channels))
    if not (image.source and image.source.series):
        idle["series"] = "on an input that holds one series"
    if settings.volume and settings.volume != (image.source and image.source.volume):
        idle["volume"] = "on an array or an image that is already read"
    notes = (*image.notes, *loader.notes, *asked.check_effects(settings, idle))
    model_files = [Path(settings.model)] if settings.model and settings.model not in arrays else []
    files = (*loader.files, *model_files)
    return Job(replace(image, notes=notes), settings, auxiliary, files, model, reason)


def _choice(image: Image, asked: Request, loader: AuxiliaryLoader) -> Choice:
    """The preset that the user or a model names, with no reason; or else the image's own."""
    if asked.preset:
        by_model = "preset" not in asked.chosen
        return Choice(asked.preset, "", _same_subject(image, asked) if by_model else None)
    settings = asked.settings()
    seeds = loader.strokes("seeds", settings.seeds)
    marked = seeds and preset_for_seeds(image, settings, seeds.numbers)
    return marked or choose_preset(image, asked)


def _same_subject(image: Image, asked: Request) -> "Placement | None":
    """Refuse an image that shows another subject than a model's. Return any atlas placed on it."""
    expected = asked.settings()
    if expected.tissues == "none":
        return None
    own = choose_preset(image)
    if Request({}).settings(own.preset).tissues not in ("none", expected.tissues):
        name = f"{image.source.path}: " if image.source else ""
        raise InputError(
            f"{name}{own.reason}, but the model is of the preset {expected.preset}; leave this "
            f"image out, or add --preset {expected.preset} to apply the model all the same"
        )
    return own.placement


def _as_image(given: Any, settings: Settings, channel_axis: Any) -> Image:
    if isinstance(given, str | os.PathLike):
        stage("Reading")
        return io.read(given, **settings.reading)
    return io.from_object(given, channel_axis=channel_axis, **settings.reading)
