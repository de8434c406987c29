"""Fuzzy c-means segmentation of medical and natural images."""

from importlib import import_module
from typing import Any

from segfcm.errors import InputError, SettingsError
from segfcm.version import __version__

# Loaded on first use, so that `segfcm --help` imports no scientific library.
_HOMES = {
    "FuzzyCMeans": "segfcm.fcm.estimator",
    "Image": "segfcm.image",
    "Result": "segfcm.api",
    "Settings": "segfcm.config",
    "read": "segfcm.io",
    "segment": "segfcm.api",
}
__all__ = ["InputError", "SettingsError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segfcm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
