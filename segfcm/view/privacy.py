"""Keeping the names of files and folders, which often name patients, out of pages."""

import re
from collections.abc import Iterable
from typing import Any

from segfcm.config import Settings
from segfcm.config.resolve import with_paths

HIDDEN = "(file)"

# A name may hold spaces and commas, so each pattern takes too much rather than too little.
_ENDING = r"\.(?:[A-Za-z]\w{1,5}|\d+\.\d+\.\d+)\b[^\s:;,)]*"
_NAMES = re.compile(
    "|".join(
        [
            r"(?<=its file ).+(?= is damaged)",
            r"^(?!.*its file ).+(?= is damaged)",
            r"(?<=its data file ).+(?=; put)",
            r"(?<=\d \().+(?=\), where others)",
            r"^[^:;]*[/\\][^:;]*(?=: )",
            rf"[^\s(]*[/\\](?:[^:;]*[/\\])?[^:;]*?(?:{_ENDING}|(?= is | holds |[:;]|$))",
            rf"[^\s(]*\w{_ENDING}",
        ]
    )
)


def without_names(message: str, known: Iterable[str] = ()) -> str:
    """A warning or an error with every path and file name hidden, `known` ones first."""
    for name in sorted(known, key=len, reverse=True):
        message = re.sub(rf"(?<![\w/\\]){re.escape(name)}(?![\w/\\])", HIDDEN, message)
    return _NAMES.sub(HIDDEN, message).removeprefix(f"{HIDDEN}: ")


def shown_settings(settings: Settings) -> dict[str, Any]:
    """The recorded settings without file names, or the series' UID or description."""
    shown = with_paths(settings.recorded(), lambda name: HIDDEN)
    if shown["series"] is not None and not str(shown["series"]).isdigit():
        shown["series"] = "(chosen)"
    return shown
