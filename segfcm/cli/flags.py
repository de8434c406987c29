"""Flags made from the settings, so that each default and help text is written once."""

import argparse
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

from segfcm.config import Request, Settings, request
from segfcm.config.describe import Described, described_groups
from segfcm.config.resolve import unknown
from segfcm.errors import SettingsError

_REPEATABLE = ("channel", "priors")
_SETS = ("features", "feature_weights", "anchors", "ranges", "maps", "objects", "cutout")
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

    def parse_with_inputs(self, words: list[str]) -> argparse.Namespace:
        """Parse flags among several `inputs`. A value too many must not pass for one."""
        flags = self.parse_intermixed_args(words)
        if len(flags.inputs) == 1:
            return flags
        settings = {each.flag: each for group in described_groups().values() for each in group}
        words = [part for word in words for part in _flag_and_value(word)]
        for at, flag in enumerate(words):
            if flag in settings:
                _refuse_extra_value(settings[flag], words[at + 1 :], flags.inputs)
        return flags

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


class _Join(argparse.Action):
    """A list whose flag may be repeated. An empty value clears it."""

    def __call__(self, parser: Any, flags: argparse.Namespace, value: Any, _: Any = None) -> None:
        before = getattr(flags, self.dest)
        setattr(flags, self.dest, f"{before},{value}" if before and value else value)


def _flag_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _refuse_extra_value(setting: Described, rest: list[str], inputs: Sequence[Path]) -> None:
    """Raise if the first input among the words after a flag was meant as a value of it."""
    flag, form = setting.flag, setting.value_name
    extra = rest[1:2] if form else rest[:1]
    if not extra or (path := Path(extra[0])) not in inputs:
        return
    if setting.name in _REPEATABLE and path in inputs[1:]:
        raise SettingsError(
            f"{flag} takes one file; write {flag} {rest[0]} {flag} {path}, "
            "or name all the inputs before the flags"
        )
    if not path.exists():
        usage = f"one word with no space, {form}" if form else f"no value; --no-{flag[2:]} is off"
        raise SettingsError(f"{path}: is no input that exists, and {flag} takes {usage}")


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
    action = (
        "append" if setting.name in _REPEATABLE else _Join if setting.name in _SETS else "store"
    )
    return options | {"action": action, "metavar": setting.value_name}
