"""What is measured at each voxel. Each block is a function on 2-D and 3-D arrays."""

from importlib import import_module
from typing import Any

from segfcm.lazy import exports

__all__, _load = exports(
    __name__,
    colour="hsv_features lab_features rgb_features",
    deep="deep_features",
    filter_bank="filter_bank_features",
    glcm="GLCM_PROPERTIES glcm_features",
    scaling="pca_features whiten_features",
    wavelet="wavelet_features",
)
__all__ += ["superpixel_labels"]


def __getattr__(name: str) -> Any:
    if name == "superpixel_labels":  # The function's own name is taken by its module.
        return import_module(f"{__name__}.superpixels").superpixels
    return _load(name)
