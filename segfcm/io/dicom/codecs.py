"""imagecodecs as pydicom's one decoder of compressed pixels, since lossy decoders differ."""

import struct
from functools import cache
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

_NAME = "segfcm"


def is_available(syntax: str) -> bool:
    """pydicom asks this of every plug-in."""
    return True


@cache
def plugin(syntax: uid.UID) -> str:
    """Register the plug-in for `syntax` and return its name."""
    if _NAME not in (decoder := get_decoder(syntax)).available_plugins:
        decoder.add_plugin(_NAME, (__name__, "decode_frame"))
    return _NAME


def decode_frame(data: bytes, runner: Any) -> bytes:
    """Decode one frame to interleaved samples of the size that the header allocates."""
    syntax, colour = runner.transfer_syntax, runner.samples_per_pixel == 3
    if syntax == uid.RLELossless:
        runner.set_option("planar_configuration", 1)
        out = bytearray(runner.frame_length(unit="bytes"))
        return bytes(imagecodecs.dicomrle_decode(data, runner.pixel_dtype, out=out))
    if syntax in uid.JPEG2000TransferSyntaxes:
        right, bottom, left, top = struct.unpack_from(
            ">4I", data, data.index(b"\xff\x4f\xff\x51") + 8
        )
        _check_shape((bottom - top, right - left), runner)
        frame = imagecodecs.jpeg2k_decode(data, numthreads=1)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        process, shape = _jpeg_frame(data)
        _check_shape(shape, runner)
        if process == 0xF7:
            frame = imagecodecs.jpegls_decode(data)
        elif not colour:
            frame = imagecodecs.jpeg8_decode(data)
        else:  # The samples come as stored; pydicom knows which colour space they are in.
            frame = imagecodecs.jpeg8_decode(data, colorspace="RGB", outcolorspace="RGB")
    if colour:
        runner.set_option("planar_configuration", int(frame.shape[-1] != 3))
    return np.asarray(frame).astype(runner.pixel_dtype, copy=False).tobytes()


def _jpeg_frame(data: bytes) -> tuple[int, tuple[int, ...]]:
    """The start-of-frame marker of a JPEG or JPEG-LS stream, and its rows and columns."""
    at = data.index(b"\xff\xd8") + 2
    while True:
        marker, length = struct.unpack_from(">xBH", data, at)
        if marker in (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB, 0xF7):
            return marker, struct.unpack_from(">HH", data, at + 5)
        at += 1 if marker == 0xFF else 2 + length


def _check_shape(shape: tuple[int, ...], runner: Any) -> None:
    if shape != (runner.rows, runner.columns):
        raise ValueError(f"a frame is {shape}, but the header says {runner.rows, runner.columns}")
