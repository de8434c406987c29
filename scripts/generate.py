"""Write what follows from the settings and the docstrings: typed keywords and two references."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from segfcm.config import Settings
from segfcm.config.describe import Described, described_groups
from segfcm.config.resolve import PATH_KEYS

ROOT = Path(__file__).parents[1]
NOTICE = "Written by scripts/generate.py. Do not edit."
PACKAGES = (
    "batch io preprocess features refine objects microscopy strokes anatomy "
    "fcm metrics fuzzy_sets view"
)


def type_text(annotation: Any) -> str:
    """What a caller may pass for a setting of this type."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_text(parts[0])
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin in (Union, UnionType):
        return " | ".join(type_text(part) for part in parts if part is not NoneType)
    if origin is dict:
        return "Mapping[Any, Any] | str"
    if origin is tuple:
        is_words = get_origin(item := _bare(parts[0])) is Literal
        return f"Sequence[{type_text(item)}] | str" if is_words else "ArrayLike"
    return str(annotation.__name__)


def _bare(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def keywords() -> str:
    # Files also come as arrays, images and models. The methods' names stay in their own table.
    special = dict.fromkeys(PATH_KEYS, "Any") | {"preset": "str | PathLike[str] | None"}
    special["method"] = "str | None"
    lines = [
        f"    {name}: {special.get(name) or type_text(field.annotation) + ' | None'}\n"
        f'    """{field.description}"""'
        for name, field in sorted(Settings.model_fields.items())
    ]
    return (
        f'"""The settings as typed keywords. {NOTICE}"""\n\n# ruff: noqa: E501\n\n'
        "from __future__ import annotations\n\n"
        "from collections.abc import Mapping, Sequence\nfrom os import PathLike\n"
        "from typing import TYPE_CHECKING, Any, Literal, TypedDict\n\n"
        "if TYPE_CHECKING:\n    from numpy.typing import ArrayLike\n\n\n"
        "class Keywords(TypedDict, total=False):\n"
        '    """None leaves a setting to the preset."""\n\n'
        "    # fmt: off\n" + "\n".join(lines) + "\n    # fmt: on\n"
    )


def settings_page() -> str:
    def row(setting: Described) -> str:
        flag = " ".join(filter(None, [setting.flag, setting.value_name]))
        choices = ", ".join(f"`{word}`" for word in setting.choices if setting.name != "method")
        text = setting.text + f" One of {choices}." * bool(choices)
        return f"| `{flag}` | {setting.default or ''} | {text} |"

    page = [
        f"<!-- {NOTICE} -->\n# Settings\n",
        "Each flag is also a keyword of `segment` and a key of a pipeline, with `_` for `-`.\n"
        "`--no-NAME` turns a switch off. A list is one word with commas. A flag that lists names\n"
        "or labels may also be repeated.\n"
        "The defaults are those of `scan`; the other\n"
        "[presets](../segfcm/presets) change some. [Methods](methods.md) lists each `--method`.",
    ]
    for title, group in described_groups().items():
        page += [f"\n## {title}\n\n| Flag | Default | Meaning |\n|---|---|---|", *map(row, group)]
    return "\n".join(page) + "\n"


def public_names() -> dict[str, Any]:
    """Each documented function and class, by the name under which users import it."""
    found = {}
    for package in ["segfcm", *(f"segfcm.{name}" for name in PACKAGES.split())]:
        module = import_module(package)
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == package]
        for name in getattr(module, "__all__", None) or own:
            value = getattr(module, name)
            is_code = inspect.isfunction(value) or inspect.isclass(value)
            if is_code and name[0] != "_" and value not in found.values():
                found[f"{package}.{name}"] = value
    return found


def api_page() -> str:
    page = [f"<!-- {NOTICE} -->\n# API reference\n"]
    for name, value in public_names().items():
        members = {name: value}
        if inspect.isclass(value) and value is not Settings:
            methods = (
                (n, v) for n, v in vars(value).items() if inspect.isfunction(v) and v.__doc__
            )
            members |= {f"{name}.{n}": method for n, method in methods if n[0] != "_"}
        for title, member in members.items():
            page += [f"## `{title}{_call(member)}`\n", f"```text\n{inspect.getdoc(member)}\n```\n"]
    return "\n".join(page)


def _call(value: Any) -> str:
    if inspect.isclass(value):
        return ""
    signature = inspect.signature(value)
    bare = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name != "self"
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"<[^>]*>", "...", text)


FILES = {
    "segfcm/config/keywords.py": keywords,
    "docs/settings.md": settings_page,
    "docs/api.md": api_page,
}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make(), "utf-8")
