"""The HTML templates. Whatever they are given is written as text."""

import base64
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from segfcm.palette import hex_colour, ramp
from segfcm.version import __version__
from segfcm.view.words import number, percent


def render(template: str, **values: Any) -> str:
    """Fill the template of this name with `values`."""
    return _environment().get_template(template).render(values)


def data_url(content: bytes, kind: str) -> str:
    """A URL that holds `content`, whose media type is `kind`."""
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
    environment.filters.update(number=number, percent=percent, css=hex_colour)
    environment.globals.update(ramp=[*map(hex_colour, ramp()[::5])], version=__version__)
    return environment
