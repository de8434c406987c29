"""Patch features from DINOv2 (Oquab 2023), a vision transformer. They need the `deep` extra."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.config import Settings
from segfcm.config.regions import DEEP_MODEL
from segfcm.errors import InputError, needs_extra
from segfcm.features.colour import unit_range
from segfcm.features.texture import like_image
from segfcm.grid import Grid, as_stack
from segfcm.ndimage.types import Floats
from segfcm.parallel import thread_count
from segfcm.progress import stage

_PATCHES = 780
_FEATURES_PER_PIXEL = 32
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"  # Of the default model, so results repeat.
_KINDS = ("dinov2", "dinov2_with_registers")
_IMAGENET_MEAN, _IMAGENET_STD = np.array(
    [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32
)[..., None, None]


def deep_features(
    image: ArrayLike,
    model: str = DEEP_MODEL,
    *,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
) -> Floats:
    """Compute DINOv2 features at each pixel. This needs the `deep` extra.

    Features of different images can be compared.

    Parameters
    ----------
    image : array_like of shape ([z,] y, x)
        Grey, or sRGB along `channel_axis`. A volume is read slice by slice.
    model : str
        A name on the Hugging Face hub, or a folder.
    mask : array_like of bool, optional
        The voxels to use, in the shape of the grid. NaN and infinite voxels are never used.
    channel_axis : int, optional
        The axis that holds the channels. By default there is none.

    Returns
    -------
    features : float32 array of shape (32, [z,] y, x)
        0 outside `mask`.

    References
    ----------
    .. [1] Oquab et al. (2023). DINOv2: Learning robust visual features without supervision.
       arXiv:2304.07193.

    Examples
    --------
    >>> deep_features(np.eye(64)).shape  # doctest: +SKIP
    (32, 64, 64)
    """
    stack, grid = as_stack(image, mask, None, channel_axis)
    block = _at_pixels(unit_range(stack, grid), grid, len(stack) == 3, model)
    return like_image(block, image, channel_axis)


def deep_block(stack: Floats, grid: Grid, colour: bool, settings: Settings) -> Floats:
    """`deep_features` of (channel, z, y, x) values from 0 to 1."""
    return _at_pixels(stack, grid, colour, settings.deep_model)


def patch_features(picture: Floats, mask: NDArray[np.bool_], colour: bool, model: str) -> Floats:
    """The unit-length token of each patch of (channel, y, x): shape (features, rows, columns)."""
    if not colour and len(picture) > 1:
        raise InputError(f"deep features need a colour or grey image, not {len(picture)} channels")
    standard = np.ascontiguousarray((picture.clip(0, 1) - _IMAGENET_MEAN) / _IMAGENET_STD * mask)
    digest = hashlib.sha256(standard.data).digest()
    return _tokens(_Picture(digest, standard.shape, [standard]), model)


def between_patches(patches: Floats, y: NDArray[Any], x: NDArray[Any]) -> Floats:
    """Interpolate (n, rows, columns) at `y` and `x`, which are shares of the height and width."""
    from scipy.ndimage import map_coordinates

    places = np.broadcast_arrays(y * patches.shape[1] - 0.5, x * patches.shape[2] - 0.5)
    return np.stack([map_coordinates(plane, places, order=1, mode="nearest") for plane in patches])


def _at_pixels(stack: Floats, grid: Grid, colour: bool, model: str) -> Floats:
    out = np.empty((_FEATURES_PER_PIXEL, *grid.mask.shape), np.float32)
    for z, mask in enumerate(grid.mask):
        patches = patch_features(stack[:, z], mask, colour, model)
        # Summing groups of entries roughly keeps distances and, unlike PCA, needs no fit.
        groups = np.array_split(patches, _FEATURES_PER_PIXEL)
        out[:, z] = _resized(np.stack([group.sum(axis=0) for group in groups]), mask.shape)[0]
    out *= grid.mask
    return out


@dataclass(frozen=True)
class _Picture:
    """A key for the cache. Its pixels are taken out on use, so the cache does not keep them."""

    digest: bytes
    shape: tuple[int, ...]
    pixels: list[Floats] = field(compare=False)


@lru_cache(maxsize=4)
def _tokens(picture: _Picture, name: str) -> Floats:
    network = _network(name)
    import torch

    stage("Computing deep features")
    height, width = picture.shape[1:]
    rows = int(np.clip(round((_PATCHES * height / width) ** 0.5), 1, _PATCHES))
    columns, patch = round(_PATCHES / rows), network.config.patch_size
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        with torch.inference_mode():
            pixels = _resized(picture.pixels.pop(), (rows * patch, columns * patch))
            tokens = network(pixel_values=pixels).last_hidden_state[0, -rows * columns :].numpy()
    finally:
        torch.set_num_threads(before)
    return (tokens / np.linalg.norm(tokens, axis=1, keepdims=True)).T.reshape(-1, rows, columns)


def _resized(planes: Floats, shape: tuple[int, ...]) -> Any:
    import torch

    batch = torch.from_numpy(planes)[None]
    return torch.nn.functional.interpolate(batch, shape, mode="bilinear", antialias=True)


@lru_cache(maxsize=1)
def _network(name: str) -> Any:
    stage("Loading the deep model")
    with needs_extra("deep", "Using deep features"):
        import torch
        from transformers import AutoConfig, AutoModel

    source = {"revision": _REVISION if name == DEEP_MODEL else "main", "trust_remote_code": False}
    try:
        with _quiet_hub():
            config = AutoConfig.from_pretrained(name, **source)
            if config.model_type not in _KINDS:
                raise ValueError(f"it is a {config.model_type} model")
            network = AutoModel.from_pretrained(name, use_safetensors=True, **source)
    except Exception as error:  # The hub, the disk and the decoder each have their own errors.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the deep model {name} cannot be loaded ({cause}); check the connection, or give "
            "--deep-model a DINOv2 model's name or a folder with its config.json and safetensors"
        ) from error
    return network.to(torch.float32).eval()


@contextmanager
def _quiet_hub() -> Iterator[None]:
    from transformers.utils import logging as hub

    loggers = [logging.getLogger(name) for name in ("transformers", "huggingface_hub")]
    levels, bars = [logger.level for logger in loggers], hub.is_progress_bar_enabled()
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    hub.disable_progress_bar()
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
        if bars:
            hub.enable_progress_bar()
