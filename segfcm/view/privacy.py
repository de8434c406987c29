"""Keeping the names of files and folders, which often name patients, out of pages."""

import re
from typing import Any

from segfcm.config import Settings
from segfcm.config.regions import DEEP_MODEL
from segfcm.config.resolve import with_paths

HIDDEN = "[file]"

# A name may hold spaces and commas, so each pattern takes too much rather than too little.
_WITHIN = r"(?:(?!: |; | /| [A-Z]:\\).)"  # one character of the same clause and the same path
_ENDING = r"\.(?!py:\d)(?:[A-Za-z]\w{1,5}|\d+\.\d+\.\d+)\b[^\s:;,)]*"
_CLAUSE = r"(?= (?:is|has|holds|does|needs|cannot|was) |[:;] |$)"
_PATTERNS = (
    # Where the readers name a bare file, which may have no ending.
    rf"(?<=its file ).+?{_CLAUSE}",
    r"(?<=\()(?!it ).+(?= holds fewer)",
    rf"(?:^|(?<=: ))(?!its file |the model ){_WITHIN}+(?= is damaged)",
    r"(?<=its data file ).+(?=; put)",
    r"(?<=\d \().+(?=\), where others)",
    r"(?<=\d in ).+(?=\); )",
    # A path before a colon, a path in a sentence, and a name with an ending.
    rf"^{_WITHIN}*[/\\]{_WITHIN}*(?=: )",
    rf"[^\s(]*[/\\](?:{_WITHIN}*[/\\])?.*?(?:{_ENDING}|{_CLAUSE})",
    rf"[^\s(]*\w{_ENDING}",
)
_NAMES = re.compile("|".join(_PATTERNS), re.DOTALL)


def without_names(message: str) -> str:
    """A warning or an error with every path and file name hidden."""
    return _NAMES.sub(HIDDEN, message).removeprefix(f"{HIDDEN}: ")


def shown_settings(settings: Settings) -> dict[str, Any]:
    """The recorded settings without file names, or the series' UID or description."""
    shown = with_paths(settings.recorded(), lambda name: HIDDEN)
    if shown["series"] is not None and not str(shown["series"]).isdigit():
        shown["series"] = "(chosen)"
    if shown["deep_model"] != DEEP_MODEL:
        shown["deep_model"] = HIDDEN
    return shown
