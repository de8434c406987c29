"""Keeping users' text as text in a CSV file that a spreadsheet opens."""

import re

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER_OR_DATE = re.compile(
    r"(?i)true|false|(?:[\W\d]|[et]\b|[et](?=\d)|[ap]m\b"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+)*+"
)


def path_cell(name: str) -> str:
    """A relative path, with "./" before it if it would be read as a formula, number or date."""
    return f"./{name}" if not name[0].isalnum() or _NUMBER_OR_DATE.fullmatch(name) else name


def text_cell(text: str) -> str:
    """`text`, with an apostrophe before it if it would be run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
