"""A model as a JSON file, and the settings that it brings to a run."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, model_validator

from segfcm.config import Request, Settings
from segfcm.config.features import FeatureSettings
from segfcm.config.objects import ObjectSettings
from segfcm.config.resolve import IN_MEMORY, PATH_KEYS, PRESETS, checked
from segfcm.config.settings import MASK_WORDS, OutputSettings, PreprocessSettings
from segfcm.config.solver import MOST_CLUSTERS
from segfcm.errors import InputError, SettingsError
from segfcm.model import Model, Normalisation, Projection
from segfcm.version import __version__

FORMAT = 2

PathLike = str | os.PathLike[str]

_KIND = "segfcm model"
_OF_ONE_RUN = {
    *PATH_KEYS,
    *OutputSettings.model_fields,
    *ObjectSettings.model_fields,
    *("series", "volume", "spacing", "fill_gaps", "regions", "min_region"),
}
# With any of these changed, the centres would lie in another space.
_BINDING = {
    *FeatureSettings.model_fields,
    *PreprocessSettings.model_fields,
    *("preset", "clusters", "tissues", "superpixels", "deep_model", "metric", "channel_weights"),
}


class _Saved(BaseModel):
    """The fields of a model file. `Model` explains them."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: str
    format: int
    segfcm: str
    settings: dict[str, Any]
    prior_maps: int
    relative: bool
    modality: str | None
    offset: list[float]
    scale: list[PositiveFloat]
    own_gain: list[PositiveFloat]
    mean: list[float]
    matrix: list[list[float]]
    centers: list[list[float]]
    plain_centers: list[list[float]]
    levels: list[list[float]] | None
    given_order: list[int]
    norms: list[list[list[float]]] | None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        clusters, features, channels = len(self.centers), len(self.matrix), len(self.scale)
        shapes = (
            (self.offset, (channels,)),
            (self.own_gain, (channels,)),
            (self.matrix, (features, len(self.mean))),
            (self.centers, (clusters, features)),
            (self.plain_centers, (clusters, features)),
            (self.levels, (clusters, channels)),
            (self.norms, (clusters, features, features)),
        )
        agree = all(part is None or np.shape(part) == shape for part, shape in shapes)
        ordered = sorted(self.given_order) == list(range(clusters))
        if not (agree and ordered and 2 <= clusters <= MOST_CLUSTERS):
            raise ValueError("the sizes of its arrays do not agree")
        return self


def with_model(asked: Request, arrays: Mapping[str, Any] = {}) -> tuple[Request, Model | None]:
    """`asked` laid over the settings of the model that it names, and that model, if any.

    Raises `SettingsError` if `asked` describes other features than the model's own.
    """
    if not (name := asked.chosen.get("model")):
        return asked, None
    if name.startswith(IN_MEMORY) and not isinstance(arrays.get(name), Model):
        raise InputError("the model must be a result's `model`, or a file from `save_model`")
    model = arrays.get(name) or load_model(Path(name))
    own = _shared_settings(model.settings)
    chosen = {k: v for k, v in asked.chosen.items() if (k, v) != ("clusters", "auto")}
    merged = replace(asked, chosen=chosen, of_model=checked(own))
    given = merged.settings().recorded()
    for key in own:
        if key in _BINDING and own[key] != given[key]:
            raise SettingsError(
                ("" if name in arrays else f"{name}: ")
                + f"the model was fitted with {key} = {json.dumps(own[key])}, not "
                f"{json.dumps(given[key])}; leave that setting out, or fit a new model"
            )
    return merged, model


def model_text(model: Model) -> str:
    """The contents of a model file."""
    normalisation = model.normalisation
    saved = {
        "kind": _KIND,
        "format": FORMAT,
        "segfcm": __version__,
        "settings": _shared_settings(model.settings),
        "prior_maps": len(model.settings.priors),
        "relative": normalisation.relative,
        "modality": normalisation.modality,
        "offset": normalisation.offset,
        "scale": normalisation.scale,
        "own_gain": model.own_gain,
        "mean": model.projection.mean,
        "matrix": model.projection.matrix,
        "centers": model.centers,
        "plain_centers": model.plain_centers,
        "levels": None if np.isnan(model.levels).any() else model.levels,
        "given_order": model.given_order,
        "norms": model.norms,
    }
    return json.dumps(saved, indent=2, default=lambda array: array.tolist()) + "\n"


def save_model(path: PathLike, model: Model, *, overwrite: bool = False) -> Path:
    """Write `model`. Without `overwrite` it replaces no other kind of file."""
    path = Path(path)
    if path.exists() and not overwrite:
        try:
            load_model(path)
        except InputError:
            raise InputError(f"{path} exists and is no model; choose another name") from None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".{path.name}.{os.getpid()}")
        scratch.write_text(model_text(model), "utf-8")
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}); check the path") from error
    return path


def load_model(path: Path) -> Model:
    """Read a model file of any released format."""
    table = _read_table(path)
    try:
        return _as_model(_Saved(**_from_format_1(table) if table.get("format") == 1 else table))
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"][:1]), first["msg"]])
    except SettingsError as error:
        cause = str(error)
    raise InputError(f"{path}: the model is damaged ({cause}); fit it again")


def _shared_settings(settings: Settings) -> dict[str, Any]:
    return _without_run(settings.recorded())


def _without_run(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that hold for every image. A mask counts if it is a rule and no file."""
    kept = {key: value for key, value in settings.items() if key not in _OF_ONE_RUN}
    return kept | ({"mask": settings["mask"]} if settings.get("mask") in MASK_WORDS else {})


def _read_table(path: Path) -> dict[str, Any]:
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
    return table


def _from_format_1(table: dict[str, Any]) -> dict[str, Any]:
    """Format 1 lacks what these defaults give. It took priors in label order."""
    lists = {key: value for key, value in table.items() if isinstance(value, list)}
    centers, scale = lists.get("centers", []), lists.get("scale", [])
    return table | {
        "prior_maps": 0,
        "modality": None,
        "own_gain": [1] * len(scale),
        "plain_centers": centers,
        "levels": None,
        "given_order": list(range(len(centers))),
    }


def _as_model(saved: _Saved) -> Model:
    if saved.settings.get("preset") not in PRESETS:
        raise SettingsError("it names no known preset")
    own = _without_run(saved.settings) | {"clusters": len(saved.centers)}
    own["priors"] = [IN_MEMORY] * min(saved.prior_maps, MOST_CLUSTERS)
    settings = Request({"preset": own["preset"]}, of_model=checked(own)).settings()
    centers, matrix = np.array(saved.centers), np.array(saved.matrix)
    levels = np.full((len(centers), len(saved.scale)), np.nan)
    if saved.levels is not None:
        levels = np.array(saved.levels)
    elif settings.intensity_centers:
        levels = centers / np.diag(matrix)
    return Model(
        settings,
        Normalisation(
            np.array(saved.offset), np.array(saved.scale), saved.relative, saved.modality
        ),
        Projection(np.array(saved.mean), matrix),
        centers,
        np.array(saved.plain_centers),
        levels,
        np.array(saved.given_order),
        np.array(saved.own_gain),
        None if saved.norms is None else np.array(saved.norms),
    )
