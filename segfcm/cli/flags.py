"""Flags made from the settings, so that each default and help text is written once."""

import argparse
import re
from collections.abc import Collection, Iterator
from typing import Any, Literal, NoReturn, get_args, get_origin

from segfcm.config import PRESETS, Request, Settings, request
from segfcm.config.group import Group
from segfcm.config.resolve import unknown
from segfcm.errors import SettingsError

_REPEATABLE = ("channel", "priors")


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are one line and suggest the nearest flag."""

    def __init__(self, command: str, description: str, **options: Any) -> None:
        super().__init__(
            f"segfcm {command}".strip(),
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **options,
        )
        # Hounsfield units are often negative, as in --window -10:100.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        if stray := re.match(r"unrecognized arguments:.*? (--[^\s=]+)", message):
            raise SettingsError(unknown("flag", stray[1], self._option_string_actions))
        raise SettingsError(f"{message}; see {self.prog} --help")

    def add_settings(self, only: Collection[str] | None = None) -> None:
        """Add a flag for each setting, or for `only` those."""
        for group in reversed(Settings.__bases__):
            assert issubclass(group, Group)
            section = self.add_argument_group(group.__doc__)
            for name, field in group.model_fields.items():
                if only is not None and name not in only:
                    continue
                options: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
                words = list(PRESETS if name == "preset" else _words(field.annotation))
                if field.annotation is not bool:
                    options = {
                        "action": "append" if name in _REPEATABLE else "store",
                        "metavar": "X",
                    }
                text = field.description or ""
                if len(words) > 1:
                    text += f" [{', '.join(words)}]"
                section.add_argument(f"--{name.replace('_', '-')}", help=text, **options)


def requested(flags: argparse.Namespace) -> Request:
    """The settings among parsed flags."""
    return request(
        {key: value for key, value in vars(flags).items() if key in Settings.model_fields}
    )


def _words(annotation: Any) -> Iterator[str]:
    for part in get_args(annotation):
        if get_origin(annotation) is Literal:
            yield part
        elif get_origin(annotation) is not dict:
            yield from _words(part)
