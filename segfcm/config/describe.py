"""The settings in words, for `--help` and the reference."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from segfcm.config.group import Group
from segfcm.config.resolve import PATH_KEYS, PRESETS
from segfcm.config.settings import Settings

_VALUE_NAMES = {
    "preset": "NAME",
    "series": "ID",
    "spacing": "[Z,]Y,X",
    "window": "LOW:HIGH",
    "feature_weights": "NAME=WEIGHT,...",
    "anchors": "LABEL=VALUE,...",
    "ranges": "LABEL=LOW:HIGH,...",
    "objects": "LABEL,...",
    "cutout": "LABEL,...",
}


class Described(NamedTuple):
    """One setting."""

    name: str
    value_name: str | None
    """None for a switch."""
    text: str
    choices: list[str]
    default: str | None
    """Under the `scan` preset. None where the text tells it, or nothing is the default."""

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


def described_groups() -> dict[str, list[Described]]:
    """Every setting, under the title of its group."""
    groups = (group for group in reversed(Settings.__bases__) if issubclass(group, Group))
    return {group.__doc__ or "": [*map(_described, group.model_fields)] for group in groups}


def _described(name: str) -> Described:
    field = Settings.model_fields[name]
    parts = list(_parts(field.annotation))
    words = list(PRESETS) if name == "preset" else [p for p in parts if isinstance(p, str)]
    default = field.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    shown = name != "preset" and (default or default == 0) and default is not False
    return Described(
        name,
        _value_name(name, parts),
        field.description or "",
        words if len(words) > 1 else [],
        str(default) if shown else None,
    )


def _value_name(name: str, parts: list[Any]) -> str | None:
    if name in _VALUE_NAMES:
        return _VALUE_NAMES[name]
    if name in PATH_KEYS:
        return "FILE"
    if bool in parts:
        return None
    single = "N" if int in parts else "NUMBER" if float in parts else "NAME"
    return f"{single},..." if tuple in parts else single


def _parts(annotation: Any) -> Iterator[Any]:
    """The types and the literal words in an annotation."""
    origin = get_origin(annotation)
    yield origin or annotation
    for part in get_args(annotation):
        if origin is Literal:
            yield part
        elif origin is not dict:
            yield from _parts(part)
