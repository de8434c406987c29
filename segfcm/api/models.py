"""A model as a JSON file, so that a label means the same in every image that it is applied to."""

import json
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_validator

from segfcm.config import Request, Settings, request
from segfcm.config.features import FeatureSettings
from segfcm.config.resolve import PATH_KEYS, PRESETS
from segfcm.config.settings import (
    MASK_WORDS,
    MOST_CLUSTERS,
    KnowledgeSettings,
    OutputSettings,
    PreprocessSettings,
)
from segfcm.errors import InputError, SettingsError
from segfcm.partition import Calibration, Model, Projection
from segfcm.version import __version__

FORMAT = 1

PathLike = str | os.PathLike[str]

_KIND = "segfcm model"
_OF_ONE_RUN = {
    *PATH_KEYS,
    *OutputSettings.model_fields,
    *KnowledgeSettings.model_fields,
    *("series", "volume", "spacing", "regions", "min_region"),
}
# With any of these changed, the centres would lie in another space.
_BINDING = {
    *FeatureSettings.model_fields,
    *PreprocessSettings.model_fields,
    *("preset", "superpixels", "deep_model", "metric", "channel_weights"),
}


class _Saved(BaseModel):
    """The fields of a model file, format 1."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: str
    format: int
    segfcm: str
    settings: dict[str, Any]
    relative: bool
    offset: list[float]
    scale: list[PositiveFloat]
    mean: list[float]
    matrix: list[list[float]]
    centers: list[list[float]]
    norms: list[list[list[float]]] | None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        clusters, features = len(self.centers), len(self.matrix)
        shapes = [np.shape(part) for part in (self.offset, self.matrix, self.centers)]
        wanted = [(len(self.scale),), (features, len(self.mean)), (clusters, features)]
        norms = self.norms is None or np.shape(self.norms) == (clusters, features, features)
        if shapes != wanted or not norms or not 2 <= clusters <= MOST_CLUSTERS:
            raise ValueError("the sizes of its arrays do not agree")
        return self


def model_text(model: Model, settings: Settings) -> str:
    """The contents of a model file. Noise, and what follows from it, is left to each image."""
    kept = {key: value for key, value in settings.recorded().items() if key not in _OF_ONE_RUN}
    saved = {
        "kind": _KIND,
        "format": FORMAT,
        "segfcm": __version__,
        "settings": kept | ({"mask": settings.mask} if settings.mask in MASK_WORDS else {}),
        "relative": model.calibration.relative,
        "offset": model.calibration.offset,
        "scale": model.calibration.scale,
        "mean": model.projection.mean,
        "matrix": model.projection.matrix,
        "centers": model.centers,
        "norms": model.norms,
    }
    return json.dumps(saved, indent=2, default=lambda array: array.tolist()) + "\n"


def save_model(path: PathLike, model: Model, settings: Settings) -> Path:
    """Write `model`, fitted under `settings`, for `--model`. It replaces no other kind of file."""
    path = Path(path)
    if path.exists() and not settings.overwrite:
        try:
            _read(path)
        except InputError:
            raise InputError(f"{path} exists and is no model; choose another name") from None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{path.name}.{os.getpid()}")
        scratch.write_text(model_text(model, settings), "utf-8")
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); check the path") from error
    return path


def load_model(path: PathLike, settings: Settings) -> Model:
    """Read a model. Raises `SettingsError` if `settings` describe other features than its own."""
    saved = _read(Path(path))
    _check(path, saved, settings)
    return Model(
        Calibration(np.array(saved.offset), np.array(saved.scale), relative=saved.relative),
        Projection(np.array(saved.mean), np.array(saved.matrix)),
        np.array(saved.centers),
        None if saved.norms is None else np.array(saved.norms),
    )


def with_model_settings(asked: Request) -> Request:
    """`asked`, laid over the settings of the model that it names, if any."""
    if not (path := asked.chosen.get("model")):
        return asked
    saved = _read(Path(path))
    merged = Request({**saved.settings, **asked.chosen})
    _check(path, saved, merged.settings())
    return merged


def _check(path: PathLike, saved: _Saved, settings: Settings) -> None:
    own, given = Request(saved.settings).settings().recorded(), settings.recorded()
    differing = {key: own[key] for key in own if key in _BINDING and own[key] != given[key]}
    if settings.clusters not in ("auto", len(saved.centers)):
        differing["clusters"] = len(saved.centers)
    for key, value in differing.items():
        raise SettingsError(
            f"{path}: the model was fitted with {key} = {json.dumps(value)}, not "
            f"{json.dumps(given[key])}; leave that setting out, or fit a new model"
        )


def _read(path: Path) -> _Saved:
    try:
        table = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict) or table.get("kind") != _KIND:
        raise InputError(f"{path}: is no whole segfcm model; name a model.json that segfcm wrote")
    if isinstance(table.get("format"), int) and table["format"] > FORMAT:
        raise InputError(
            f"{path}: has model format {table['format']}, and this segfcm reads up to {FORMAT}; "
            "install a newer segfcm"
        )
    try:
        saved = _Saved(**table)
        kept = {key: value for key, value in saved.settings.items() if key not in _OF_ONE_RUN}
        if kept.get("preset") not in PRESETS:
            raise SettingsError("it names no known preset")
        if saved.settings.get("mask") in MASK_WORDS:
            kept["mask"] = saved.settings["mask"]
        # `request` drops None, which must still overrule a preset's value.
        saved.settings = kept | dict(request(kept).chosen)
    except (ValidationError, SettingsError) as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = " ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise InputError(f"{path}: the model is damaged ({cause}); fit it again") from None
    return saved
