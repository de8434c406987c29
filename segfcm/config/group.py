"""The base of each group of settings, and the types that accept values as people type them."""

import os
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

Value = TypeVar("Value")


class Group(BaseModel):
    """Settings that `--help` shows together, under the subclass's docstring."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def word(value: Any) -> Any:
    """A keyword in any letter case, with `_` or `-`."""
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _items(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    if hasattr(value, "tolist"):
        value = value.tolist()
    return [value] if isinstance(value, int | float) else value


def _pairs(value: Any) -> Any:
    if isinstance(value, str):
        value = dict(item.partition("=")[::2] for item in _items(value) if item)
    return {word(key): item for key, item in value.items()} if isinstance(value, dict) else value


def _ends(value: Any) -> Any:
    if isinstance(value, str) and value.count(":") != 1:
        raise ValueError("give both ends with a colon, as in 50:100")
    return value.split(":") if isinstance(value, str) else value


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("the low end must come first, as in 50:100")
    return ends


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


Word = Annotated[Value, BeforeValidator(word)]
Items = Annotated[tuple[Value, ...], BeforeValidator(_items)]
"""A list, or `a,b,c`."""
Pairs = Annotated[Value, BeforeValidator(_pairs)]
"""A table, or `a=1,b=2`."""
Interval = Annotated[tuple[float, float], BeforeValidator(_ends), AfterValidator(_ascending)]
"""`[low, high]`, or `low:high`."""
File = Annotated[str, BeforeValidator(_text)]
"""A path. List a field of this type in `resolve.PATH_KEYS`."""
Files = Annotated[tuple[File, ...], BeforeValidator(_one_or_more)]
