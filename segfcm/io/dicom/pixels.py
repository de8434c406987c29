"""From DICOM frames to real-world values, with the padding marked."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.filereader import data_element_generator
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder, unpack_bits

from segfcm.errors import InputError
from segfcm.io.arrays import check_size, cut_off, rescale
from segfcm.io.bounded import BoundedFile
from segfcm.io.dicom.frames import Frame
from segfcm.io.dicom.header import PIXEL_KEYWORDS, Header
from segfcm.io.dicom.values import linear_scale, look_up
from segfcm.io.padding import BELOW_AIR, surround
from segfcm.parallel import limit_threads, map_threads

Decode = Callable[[int], NDArray[Any]]
"""From a frame's index to its stored values, of shape (y, x[, 3])."""

_MAX_RATIO = 2**15  # A blank slice packs less tightly than this.
_PIXEL_MODULE = (
    *("SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration", "Rows", "Columns"),
    *("BitsAllocated", "BitsStored", "PixelRepresentation"),
)
_WORTH_A_THREAD = 2**17  # pixels; a smaller uncompressed slice is mostly Python's own work


def _pixel_element(header: Header) -> Any:
    if header.in_memory or header.syntax == uid.DeflatedExplicitVRLittleEndian:
        whole = header.dataset if header.in_memory else pydicom.dcmread(header.path, force=True)
        return next((whole[tag] for tag in PIXEL_KEYWORDS if tag in whole), None)
    with BoundedFile(header.path) as file:
        file.seek(header.pixels_at)
        try:
            return next(data_element_generator(file, *header.encoding), None)
        except EOFError:
            return None


@lru_cache(maxsize=8)  # The slices of a series share these.
def _pixel_options(*values: Any) -> dict[str, Any]:
    module = Dataset()
    for keyword, value in zip(_PIXEL_MODULE, values, strict=True):
        if value is not None:
            setattr(module, keyword, value)
    defaults = {"planar_configuration": 0, "samples_per_pixel": 1, "view_only": True}
    return defaults | {"bits_stored": module.BitsAllocated} | as_pixel_options(module)


def _open(header: Header, palette: bool) -> Decode:
    name, syntax, element = header.path.name, header.syntax, _pixel_element(header)
    if element is None or element.tag not in PIXEL_KEYWORDS or not element.value:
        raise cut_off(f"the pixel data of {name} is missing or ends early")
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"is compressed as {syntax.name}; export it uncompressed") from None
    data, count = element.value, int(header.number("NumberOfFrames") or 1)
    options = _pixel_options(*map(header.get, _PIXEL_MODULE)).copy()
    options["number_of_frames"] = count
    options |= {"pixel_keyword": PIXEL_KEYWORDS[element.tag], "pixel_vr": element.VR}
    shape, bits = (options["rows"], options["columns"]), options["bits_allocated"]
    model = options["photometric_interpretation"]
    samples = 2 if model == "YBR_FULL_422" else options["samples_per_pixel"]
    needed = -(-math.prod(shape) * count * samples * bits // 8)
    if len(data) < (needed // _MAX_RATIO if syntax.is_encapsulated else needed):
        raise cut_off(f"it has {len(data):,} bytes of pixel data for {needed:,} in {name}")
    packed = []
    if syntax.is_encapsulated:
        from segfcm.io.dicom.codecs import plugin

        # Split once: asked for one frame, pydicom would search from the first each time.
        table = header.get("ExtendedOffsetTable")
        offsets = table and (table, header.get("ExtendedOffsetTableLengths"))
        packed = list(generate_frames(data, number_of_frames=count, extended_offsets=offsets))
        if len(packed) < count:
            raise cut_off(f"{name} holds {len(packed)} of {count} frames")
        options |= {"decoding_plugin": plugin(syntax), "number_of_frames": 1}
        options["bits_allocated"] = max(bits, 8)  # A codec gives a whole byte to each bit.
        data = None
    elif bits == 1:
        return partial(_bit_plane, data, shape)

    def decode(at: int) -> NDArray[Any]:
        source, index = (encapsulate([packed[at]]), 0) if packed else (data, at)
        plane = decoder.as_array(source, index=index, **options)[0]
        if palette and model == "PALETTE COLOR":
            return apply_color_lut(plane, header.dataset)[..., :3]
        return plane

    return decode


def _bit_plane(data: bytes, shape: tuple[int, int], at: int) -> NDArray[Any]:
    """One frame of 1-bit pixels. It may start inside a byte, which pydicom 3.0 overlooks."""
    size = math.prod(shape)
    start, skip = divmod(at * size, 8)
    bits = np.asarray(unpack_bits(data[start : start + size // 8 + 2]))
    return bits[skip : skip + size].reshape(shape)


def _declared_padding(stored: NDArray[Any], header: Header) -> NDArray[np.bool_] | None:
    stated = [*header.numbers("PixelPaddingValue"), *header.numbers("PixelPaddingRangeLimit")]
    if not stated or stored.dtype.kind == "f":
        return None
    # Files often give a negative value the unsigned type.
    ends = np.array(stated).astype(np.int64).astype(stored.dtype)
    lossy = header.text("LossyImageCompression") == "01"
    slack = (int(stored.max()) - int(stored.min())) // 200 if lossy else 0
    return (stored >= int(ends.min()) - slack) & (stored <= int(ends.max()) + slack)


def load(
    frames: Sequence[Frame],
    *,
    hounsfield: bool = False,
    stored_values: bool = False,
    palette: bool = True,
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Values of shape (frame, y, x, channel), and which of them are not padding.

    With `stored_values` there is no rescale, palette or padding.
    """
    rows, columns = frames[0].shape
    check_size((len(frames), rows, columns), frames[0].header.get("SamplesPerPixel") or 1)
    scales = [(1.0, 0.0) if stored_values else linear_scale(frame) for frame in frames]
    slopes, intercepts = np.array([scale or (1.0, 0.0) for scale in scales]).T
    open_file = partial(_open, palette=palette and not stored_values)
    by_file: dict[Header, list[int]] = defaultdict(list)
    for at, frame in enumerate(frames):
        by_file[frame.header].append(at)

    def plane(at: int, decode: Decode) -> tuple[NDArray[Any], Any]:
        frame, values = frames[at], decode(frames[at].index)
        if values.ndim == 3 or stored_values:
            return np.atleast_3d(values), None
        top, left = frame.tile or (0, 0)
        values = values[top : top + rows, left : left + columns]
        padding = _declared_padding(values, frame.header)
        if hounsfield and slopes[at] > 0:
            limit = round((BELOW_AIR - intercepts[at]) / slopes[at])
            if values.min() < limit:
                padding = values < limit if padding is None else padding | (values < limit)
        return (values if scales[at] else look_up(values, frame))[..., None], padding

    # One frame of each pixel type shows what the stack needs; most series have one type.
    types = {
        (*map(frame.header.get, ("BitsAllocated", "PixelRepresentation")), scales[at] is None): at
        for at, frame in enumerate(frames)
    }
    opened = {frames[at].header: open_file(frames[at].header) for at in types.values()}
    opened = {header: lru_cache(maxsize=1)(decode) for header, decode in opened.items()}
    examples = [plane(at, opened[frames[at].header])[0] for at in types.values()]
    dtype = np.result_type(*examples).newbyteorder("=")
    stored = np.empty((len(frames), *examples[0].shape), dtype)
    outside = np.zeros(stored.shape[:-1], bool)  # Takes no memory until it is written to.

    def fill(at: int, decode: Decode) -> bool:
        stored[at], padding = plane(at, decode)
        if padded := padding is not None and padding.any():
            outside[at] = surround(padding)
        return padded

    def fill_file(header: Header) -> bool:
        decode = opened.pop(header, None) or open_file(header)
        return any(map_threads(lambda at: fill(at, decode), by_file[header]))

    light = rows * columns < _WORTH_A_THREAD and not frames[0].header.syntax.is_encapsulated
    with limit_threads(1 if light else None):
        padded = any(map_threads(fill_file, by_file)) and not outside.all()
    values = rescale(stored, slopes, intercepts) if stored.shape[-1] == 1 else stored
    return values, np.logical_not(outside, out=outside) if padded else None
