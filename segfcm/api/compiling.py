"""Compiling every kernel ahead of use, by running each kind of work on small generated images."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from segfcm import io
from segfcm.anatomy.atlas import atlas_volume
from segfcm.api.segment import segment
from segfcm.fcm.estimator import FuzzyCMeans
from segfcm.image import Geometry, Image
from segfcm.methods import METHODS
from segfcm.progress import counted, quiet

# For the atlas's layers: fluid, grey, white, nuclei, bone, muscle, fat and air.
_T1_LEVELS = (30, 110, 160, 125, 15, 90, 220, 0)


def compile_kernels() -> None:
    """Compile every CPU kernel and keep the code on disk, so that no later run has to wait.

    Call it when a container image is built. numba keeps the code in `NUMBA_CACHE_DIR`, or else
    beside the package. It suits this model of processor, unless `NUMBA_CPU_NAME` is "generic".

    Examples
    --------
    >>> compile_kernels()  # doctest: +SKIP
    """
    runs = list(_runs())
    with tempfile.TemporaryDirectory() as scratch:
        for image, settings in counted(runs, len(runs), "kinds of run"):
            with quiet():
                segment(image, **settings).save(scratch, overwrite=True)
    table = _blobs(8).reshape(-1, 2)
    for rows in (table, sparse.csr_array(table)):
        FuzzyCMeans(3).fit(rows)


def _runs() -> Iterator[tuple[Image, dict[str, Any]]]:
    """Images with settings that between them call every kernel, with every type that it takes."""
    grey = io.from_array(_blobs(96))
    tints = np.atleast_3d(_blobs(96)) * [1.0, 0.7, 0.9]
    colour = io.from_array(tints.clip(0, 255).astype(np.uint8), channel_axis=-1)
    strokes = np.zeros(grey.shape, np.uint8)
    strokes[6:10, 6:10], strokes[6:10, 22:26] = 1, 2
    plain = {"preset": "scan", "clusters": 2}
    for method in METHODS:
        yield grey, plain | {"method": method}
    yield grey, plain | {"denoise": "median", "illumination": "homomorphic", "regions": True}
    yield grey, plain | {"metric": "mahalanobis", "mrf": True, "mask": "foreground"}
    yield grey, plain | {"corrections": strokes}
    yield grey, plain | {"features": ["glcm", "wavelet"]}
    yield grey, {"preset": "texture", "clusters": 2}
    yield grey, {"preset": "cells"}
    yield colour, {"preset": "photo", "report": True}
    yield colour, {"preset": "stain"}
    yield colour, plain | {"features": ["hsv"]}
    yield colour, {"clusters": 2, "seeds": strokes}
    yield (head := _head()), {"maps": ["structures", "fractions"]}
    yield io.from_array(head.array[len(head.array) // 2], spacing=(4, 4)), {"preset": "brain-mr"}


def _noisy(clean: NDArray[Any]) -> NDArray[np.float32]:
    return np.abs(clean + np.random.default_rng(0).normal(0, 5, clean.shape)).astype(np.float32)


def _blobs(side: int) -> NDArray[np.float32]:
    """Bright discs on a dark ground."""
    wave = np.sin(np.arange(side) / 5)
    return _noisy(60 + 140 * (np.outer(wave, wave) > 0.3))


def _head() -> Image:
    """The atlas as a T1 scan."""
    atlas = atlas_volume("head")
    values = atlas.layers[::2, ::2, ::2] @ np.array(_T1_LEVELS) / 255
    affine = np.diag([*[2.0 * atlas.step] * 3, 1])
    return Image(_noisy(values), geometry=Geometry(affine, calibrated=True, oriented=True))
