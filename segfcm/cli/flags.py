"""Flags made from the settings, so that each default and help text is written once."""

import argparse
import re
from collections.abc import Collection
from typing import Any, NoReturn

from segfcm.config import Request, Settings, request
from segfcm.config.describe import Described, described_groups
from segfcm.config.resolve import unknown
from segfcm.errors import SettingsError

_REPEATABLE = ("channel", "priors")
_MOST_USED = "preset clusters mask channel maps lesions objects seeds corrections report format"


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
        groups = described_groups()
        left = {each.name: each for group in groups.values() for each in group}
        titles = {title: [each.name for each in group] for title, group in groups.items()}
        for title, names in {"Most used": _MOST_USED.split(), **titles}.items():
            section = self.add_argument_group(title)
            for name in names:
                if name in left and (only is None or name in only):
                    section.add_argument(left[name].flag, **_flag_options(left.pop(name)))
        if only is None:
            self.epilog = "The defaults are those of the scan preset. Other presets change some."


def requested(flags: argparse.Namespace) -> Request:
    """The settings among parsed flags."""
    return request(
        {key: value for key, value in vars(flags).items() if key in Settings.model_fields}
    )


def _flag_options(setting: Described) -> dict[str, Any]:
    text = setting.text
    if setting.choices:
        text += f" [{', '.join(setting.choices)}]"
    if setting.default:
        text += f" Default: {setting.default}."
    options = {"help": text.replace("%", "%%")}
    if setting.value_name is None:
        return options | {"action": argparse.BooleanOptionalAction}
    action = "append" if setting.name in _REPEATABLE else "store"
    return options | {"action": action, "metavar": setting.value_name}
