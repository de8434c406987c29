"""The HTML templates. Whatever they are given is written as text."""

import base64
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from segfcm.palette import palette, ramp
from segfcm.version import __version__
from segfcm.view.words import number, percent


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("segfcm.view"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, percent=percent)
    for name, colours in (("colours", palette()), ("ramp", ramp()[::5])):
        environment.globals[name] = [f"#{colour.tobytes().hex()}" for colour in colours]
    environment.globals["version"] = __version__
    return environment
