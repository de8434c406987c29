"""PNG, JPEG, BMP and every other picture format that Pillow reads, and its images in memory."""

import io
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import PngImagePlugin

from segfcm.errors import InputError
from segfcm.image import Image, Source
from segfcm.io.arrays import assemble, check_size, cut_off, upright
from segfcm.io.detect import format_of, open_picture
from segfcm.io.selection import Choice, pick_volume
from segfcm.io.streams import MAX_DEFLATE_RATIO

_LABEL_MARK = "segfcm"
_ORIENTATION = 0x0112
# A JPEG spends a bit or more on each 8 x 8 block, and its decoder invents the missing ones.
_PIXELS_PER_BYTE = {"png": 8 * MAX_DEFLATE_RATIO, "jpeg": 8 * 64, "bmp": 8 * 64}
_ANY_CODEC = 2**16  # WebP and AVIF spend almost nothing on a blank picture.


def _decode(picture: Any, data: bytes) -> NDArray[Any]:
    """Grey or RGB samples, with any alpha. imagecodecs is faster than Pillow and keeps 16 bits."""
    import imagecodecs

    if picture.format == "PNG":
        return imagecodecs.png_decode(data)
    # Pillow would stretch 12 bits to 16, and cut deep colour to 8.
    if picture.format == "JPEG2000" and picture.mode in ("I;16", "RGB"):
        with suppress(NotImplementedError):  # Only Pillow takes subsampled colour.
            return imagecodecs.jpeg2k_decode(data)
    if picture.format == "PPM" and picture.tile[0].codec_name == "ppm":
        tile, shape = picture.tile[0], (picture.height, picture.width, len(picture.getbands()))
        dtype = ">u2" if tile.args[-1] > 255 else "u1"
        return np.frombuffer(data, dtype, math.prod(shape), tile.offset).reshape(shape).copy()
    # Only Pillow notices that a JPEG stops before its end marker.
    whole_jpeg = picture.format == "JPEG" and data.find(b"\xff\xd9", picture.fp.tell()) > 0
    if whole_jpeg and picture.mode != "CMYK":
        return imagecodecs.jpeg8_decode(data)
    if picture.format == "BMP" and picture.tile[0].args[0] == "BGR":
        with suppress(imagecodecs.BmpError):  # Only Pillow takes OS/2's header or a wrong length.
            return imagecodecs.bmp_decode(data)
    return _samples(picture)


def _samples(picture: Any) -> NDArray[Any]:
    """Pillow's grey or RGB samples, with any alpha."""
    picture.load()  # An icon settles its mode only now.
    if picture.mode == "RGBA" and picture.format == "BMP" and not picture.getextrema()[3][1]:
        return np.array(picture.convert("RGB"))  # The fourth byte is unused.
    if picture.mode in ("I", "F") or picture.mode.startswith("I;"):
        return np.array(picture)
    mode = "L" if picture.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" * picture.has_transparency_data
    return np.array(picture if picture.mode == mode else picture.convert(mode))


def _as_indices(picture: Any, choice: Choice) -> bool:
    return picture.mode == "P" and (choice.labels or _LABEL_MARK in picture.info)


def _image(samples: NDArray[Any], picture: Any, orientation: object, source: Source) -> Image:
    samples = upright(np.atleast_3d(samples), orientation)
    if samples.shape[-1] in (2, 4) and not samples[..., -1].any():
        raise InputError("is wholly transparent; save it without its alpha channel")
    # A phone's JPEG holds previews and depth maps, and a Photoshop file its layers.
    several = picture.format not in ("MPO", "PSD") and getattr(picture, "is_animated", False)
    return assemble(
        samples,
        alpha=samples.shape[-1] in (2, 4),
        colour=samples.shape[-1] >= 3,
        source=source,
        notes=(f"Of several frames, frame {picture.tell()} was taken.",) if several else (),
    )


def read(path: Path, choice: Choice) -> Image:
    kind, data = format_of(path) or "picture", path.read_bytes()
    if (picture := open_picture(io.BytesIO(data), path.suffix)) is None:
        raise InputError(
            "is damaged, incomplete or not what its name says; copy or export it again"
        )
    check_size(picture.size[::-1], len(picture.getbands()))
    if picture.width * picture.height > len(data) * _PIXELS_PER_BYTE.get(kind, _ANY_CODEC):
        raise cut_off(f"{len(data):,} bytes cannot hold {picture.width} x {picture.height} pixels")
    if kind == "png" and data.rfind(b"IEND\xae\x42") < 0:
        raise cut_off("its end is missing")
    if choice.volume and getattr(picture, "is_animated", False):
        picture.seek(pick_volume(picture.n_frames, choice.volume))
        samples, volume = _samples(picture), choice.volume
    else:
        samples = np.array(picture) if _as_indices(picture, choice) else _decode(picture, data)
        volume = None
    # Asking a PNG for tags that it lacks would decode it again.
    tagged = kind != "png" or b"eXIf" in data or "Raw profile type exif" in picture.info
    orientation = picture.getexif().get(_ORIENTATION) if tagged else None
    return _image(samples, picture, orientation, Source(path, (path,), kind, None, volume))


def from_pillow(picture: Any, choice: Choice, name: Path) -> Image:
    """An image from a Pillow image's present frame, turned as its EXIF data asks."""
    check_size(picture.size[::-1], len(picture.getbands()))
    samples = np.array(picture) if _as_indices(picture, choice) else _samples(picture)
    orientation = picture.getexif().get(_ORIENTATION)
    return _image(samples, picture, orientation, Source(name, (), "picture"))


def write_rgba(path: Path, samples: NDArray[Any]) -> Path:
    """Write 8-bit or 16-bit samples of shape (y, x, 4) as a PNG."""
    import imagecodecs

    path.write_bytes(imagecodecs.png_encode(samples, level=1))
    return path


def write_labels(stem: Path, labels: NDArray[np.uint8], colours: NDArray[np.uint8]) -> Path:
    """Write labels of shape (y, x) as an indexed PNG that reads back as labels."""
    picture = PIL.Image.fromarray(labels)
    picture.putpalette(colours.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(_LABEL_MARK, "labels")
    path = stem.with_name(f"{stem.name}.png")
    picture.save(path, "PNG", pnginfo=text, compress_level=1)
    return path
