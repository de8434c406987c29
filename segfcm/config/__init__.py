"""One settings object for flags, TOML files, keywords and result.json."""

from segfcm.config.resolve import PRESETS, Request, request
from segfcm.config.settings import Settings

__all__ = ["PRESETS", "Request", "Settings", "request"]
