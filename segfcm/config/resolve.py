"""Merging settings: the preset, then a pipeline file, then flags or keywords."""

import difflib
import json
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from segfcm.config.group import Group, word
from segfcm.config.settings import MASK_WORDS, Settings
from segfcm.errors import SettingsError
from segfcm.methods import METHODS

_PRESET_FOLDER = Path(__file__).parents[1] / "presets"
PRESETS = tuple(sorted(path.stem for path in _PRESET_FOLDER.glob("*.toml")))
PATH_KEYS = ("mask", "channel", "priors", "seeds", "corrections", "model")
"""The settings that name files. In a pipeline file they are relative to that file."""
IN_MEMORY = "<array>"
"""Stands in the settings for an array, which result.json cannot hold."""

Checked = TypeVar("Checked", bound=Group)

_QUOTING = "; write a Windows path in 'single quotes'"


@dataclass(frozen=True)
class Request:
    """The settings that a user chose, checked. A model or a preset supplies the rest."""

    chosen: Mapping[str, Any]
    stored: frozenset[str] = frozenset()
    """The chosen settings that are meant for many images, as those of a pipeline file are."""
    of_model: Mapping[str, Any] = field(default_factory=dict)
    """The settings of the model that is to be applied."""

    def choosing(self, **more: Any) -> "Request":
        """This request with further settings, which are not checked."""
        return replace(self, chosen={**self.chosen, **more})

    @property
    def preset(self) -> str | None:
        """The preset that the user or the model names."""
        return self.chosen.get("preset") or self.of_model.get("preset")

    def settings(self, default_preset: str = "scan") -> Settings:
        """The full settings; `default_preset` is taken if none is named."""
        preset = self.preset or default_preset
        base = {**_preset(preset), **self.of_model}
        # A setting that is defined voxel by voxel turns the preset's coarser units off.
        by_intensity = any(self.chosen.get(key) for key in ("centers", "anchors", "ranges"))
        by_voxel = any(self.chosen.get(key) for key in ("priors", "window", "flat_centers"))
        method = METHODS[self.chosen.get("method", "fcm")]
        if by_intensity or by_voxel or not method.on_superpixels:
            base["superpixels"] = 0
        if by_intensity:
            base["texture_refinement"] = False
        return validated(Settings, {**_layered(base, self.chosen), "preset": preset})

    def check_effects(self, settings: Settings, idle: Mapping[str, str]) -> list[str]:
        """Refuse a chosen setting that is among `idle`, which gives the reason for each.

        A stored one gets a note instead.
        """
        usual = replace(self, chosen={}).settings(settings.preset)
        notes = []
        for name, reason in idle.items():
            if name in self.chosen and getattr(settings, name) != getattr(usual, name):
                notes.append(f"{name} has no effect {reason}")
                if name not in self.stored:
                    raise SettingsError(notes[-1])
        return notes


@cache
def _preset(name: str) -> dict[str, Any]:
    return checked(tomllib.loads((_PRESET_FOLDER / f"{name}.toml").read_text("utf-8")))


def request(keywords: Mapping[str, Any]) -> Request:
    """Check flags or keywords, and lay them over the pipeline file that `preset` may name."""
    given = {key: value for key, value in keywords.items() if value is not None}
    preset = os.fspath(given.pop("preset", ""))
    if word(preset) in PRESETS:
        base = {"preset": word(preset)}
    else:
        base = _read_pipeline(Path(preset)) if preset else {}
    return Request(_layered(base, checked(given)), frozenset(base.keys() - given.keys()))


def _layered(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """`above` over `below`. Tables are merged key by key, and an empty one clears."""
    tables = {key for key, value in above.items() if isinstance(value, dict) and value}
    return {**below, **above, **{key: below.get(key, {}) | above[key] for key in tables}}


def _read_pipeline(path: Path) -> dict[str, Any]:
    if path.suffix.lower() not in (".toml", ".json"):
        raise SettingsError(unknown("preset", str(path), PRESETS) + " or name a .toml file")
    try:
        text = path.read_text("utf-8-sig")
        table = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path}: the file is not UTF-8; save it as UTF-8") from error
    except ValueError as error:
        hint = _QUOTING if "\\" in text else ""
        raise SettingsError(f"{path}: cannot be parsed: {error}{hint}") from error
    if path.suffix.lower() == ".json":
        table = table.get("settings") if isinstance(table, dict) else None
    if not (table and isinstance(table, dict)):
        raise SettingsError(f"{path}: holds no settings; name a pipeline or a run's result.json")
    try:
        keys = [word(key).replace("-", "_") for key in table]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise SettingsError(f"{twice[0]} is set twice; keep one")
        chosen = checked(dict(zip(keys, table.values(), strict=True)))
        if "preset" in chosen:
            chosen["preset"] = word(chosen["preset"])
            if chosen["preset"] not in PRESETS:
                raise SettingsError(unknown("preset", chosen["preset"], PRESETS))
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error

    def located(name: str) -> str:
        if any(char < " " for char in name):  # In "masks\brain.nii", TOML reads a backspace.
            raise SettingsError(f"{path}: {name!r} holds an escape{_QUOTING}")
        return str(path.parent / name)

    # A model's name on the hub looks like a relative folder.
    if "deep_model" in chosen and (folder := path.parent / chosen["deep_model"]).is_dir():
        chosen["deep_model"] = str(folder)
    return with_paths(chosen, located)


def with_paths(values: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """`values` with `change` applied to each file name."""

    def changed(name: Any) -> Any:
        if isinstance(name, list | tuple):
            return [changed(item) for item in name]
        is_file = name is not None and name not in MASK_WORDS and not name.startswith(IN_MEMORY)
        return change(name) if is_file else name

    return {key: changed(value) if key in PATH_KEYS else value for key, value in values.items()}


def checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` in their checked form, without the defaults of the other settings."""
    return validated(Settings, values).model_dump(exclude_unset=True)


def validated(group: type[Checked], values: Mapping[str, Any]) -> Checked:
    """A group of settings with these values. Raises `SettingsError` for the first wrong one."""
    try:
        return group(**values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise SettingsError(unknown("setting", key, group.model_fields)) from None
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        meaning = group.model_fields[key].description
        raise SettingsError(f"{key} cannot be {first['input']!r}: {cause}. {meaning}") from None


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
    return f"unknown {kind} {name!r}; try {nearest!r}"
