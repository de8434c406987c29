"""Fuzzy c-means segmentation of medical and natural images."""

from typing import TYPE_CHECKING

from segfcm.errors import InputError, SettingsError
from segfcm.lazy import exports
from segfcm.version import __version__

__all__ = [
    "FuzzyCMeans",
    "Image",
    "InputError",
    "Result",
    "Settings",
    "SettingsError",
    "__version__",
    "compile_kernels",
    "read",
    "segment",
]

if TYPE_CHECKING:
    from segfcm.api.compiling import compile_kernels
    from segfcm.api.result import Result
    from segfcm.api.segment import segment
    from segfcm.config import Settings
    from segfcm.fcm.estimator import FuzzyCMeans
    from segfcm.image import Image
    from segfcm.io import read
else:
    _, __getattr__ = exports(
        __name__,
        config="Settings",
        fcm="FuzzyCMeans",
        image="Image",
        io="read",
        **{"segfcm.api.result": "Result", "segfcm.api.segment": "segment"},
        **{"segfcm.api.compiling": "compile_kernels"},
    )


def __dir__() -> list[str]:
    return __all__
