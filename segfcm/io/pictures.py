"""PNG, JPEG and BMP."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import PngImagePlugin

from segfcm.errors import InputError
from segfcm.image import Format, Image, Source
from segfcm.io.arrays import assemble, check_size, cut_off, upright
from segfcm.io.detect import format_of
from segfcm.io.selection import Choice
from segfcm.io.streams import MAX_DEFLATE_RATIO
from segfcm.palette import palette

_LABEL_MARK = "segfcm"
_ORIENTATION = 0x0112
# A JPEG spends a bit or more on each 8 x 8 block, and its decoder invents the missing ones.
_PIXELS_PER_BYTE = {"png": 8 * MAX_DEFLATE_RATIO, "jpeg": 8 * 64, "bmp": 8 * 64}


def _open(data: bytes, kind: Format) -> Any:
    # `PIL.Image.open` would refuse a 200-megapixel photograph.
    from PIL import BmpImagePlugin, JpegImagePlugin

    opener: dict[str, Any] = {
        "png": PngImagePlugin.PngImageFile,
        "jpeg": JpegImagePlugin.JpegImageFile,
        "bmp": BmpImagePlugin.BmpImageFile,
    }
    return opener[kind](io.BytesIO(data))


def _decode(picture: Any, data: bytes) -> NDArray[Any]:
    """Grey or RGB samples, with any alpha. imagecodecs is faster than Pillow and keeps 16 bits."""
    import imagecodecs

    if picture.format == "PNG":
        return imagecodecs.png_decode(data)
    # Only Pillow notices that a JPEG stops before its end marker.
    whole_jpeg = picture.format == "JPEG" and data.find(b"\xff\xd9", picture.fp.tell()) > 0
    if whole_jpeg and picture.mode != "CMYK":
        return imagecodecs.jpeg8_decode(data)
    if picture.format == "BMP" and picture.tile[0].args[0] == "BGR":
        width, height = picture.size
        _, stride, direction = picture.tile[0].args
        rows = np.frombuffer(data, np.uint8, height * stride, picture.tile[0].offset)
        blue_first = rows.reshape(height, stride)[::direction, : 3 * width].reshape(
            height, width, 3
        )
        return np.stack([blue_first[..., at] for at in (2, 1, 0)], axis=-1)
    if picture.mode == "RGBA" and not picture.getextrema()[3][1]:  # a BMP's unused fourth byte
        picture = picture.convert("RGB")
    if picture.mode not in ("L", "RGB", "RGBA"):
        picture = picture.convert("L" if picture.mode == "1" else "RGB")
    return np.array(picture)


def read(path: Path, choice: Choice) -> Image:
    kind, data = format_of(path) or "png", path.read_bytes()
    picture = _open(data, kind)
    check_size(picture.size[::-1], len(picture.getbands()))
    if picture.width * picture.height > len(data) * _PIXELS_PER_BYTE[kind]:
        raise cut_off(f"{len(data):,} bytes cannot hold {picture.width} x {picture.height} pixels")
    if kind == "png" and data.rfind(b"IEND\xae\x42") < 0:
        raise cut_off("its end is missing")
    indices = picture.mode == "P" and (choice.labels or _LABEL_MARK in picture.info)
    samples = np.atleast_3d(np.array(picture) if indices else _decode(picture, data))
    # Asking a PNG for tags that it lacks would decode it again.
    if kind != "png" or b"eXIf" in data or "Raw profile type exif" in picture.info:
        samples = upright(samples, picture.getexif().get(_ORIENTATION))
    if samples.shape[-1] in (2, 4) and not samples[..., -1].any():
        raise InputError("is wholly transparent; save it without its alpha channel")
    return assemble(
        samples,
        alpha=samples.shape[-1] in (2, 4),
        colour=samples.shape[-1] >= 3,
        source=Source(path, (path,), kind),
    )


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write labels of shape (1, 1, y, x) as an indexed PNG that reads back as labels."""
    picture = PIL.Image.fromarray(maps[0, 0])
    picture.putpalette(palette().tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(_LABEL_MARK, "labels")
    path = stem.with_name(f"{stem.name}.png")
    picture.save(path, "PNG", pnginfo=text, compress_level=1)
    return path
