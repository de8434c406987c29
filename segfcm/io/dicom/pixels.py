"""From DICOM frames to real-world values, with the padding marked."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.filereader import data_element_generator
from pydicom.pixels import apply_color_lut, apply_modality_lut, as_pixel_options, get_decoder

from segfcm.errors import InputError
from segfcm.io.arrays import check_size, cut_off, rescale
from segfcm.io.dicom.header import BoundedFile, Frame, Header
from segfcm.parallel import map_threads

_KEYWORDS = {
    0x7FE00010: "PixelData",
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
}
_BELOW_AIR = -1150  # HU; what lies lower is the filler outside the reconstructed circle
_MAX_RATIO = 2**15  # A blank slice packs less tightly


def _pixel_element(header: Header) -> Any:
    if header.dataset.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
        elements = pydicom.dcmread(header.path, force=True).elements()
        return next((element for element in elements if element.tag in _KEYWORDS), None)
    with BoundedFile(header.path) as file:
        file.seek(header.pixels_at)
        implicit, little = header.dataset.original_encoding
        try:
            return next(data_element_generator(file, bool(implicit), bool(little)), None)
        except EOFError:
            return None


def _open(header: Header) -> Callable[[int], NDArray[Any]]:
    """A function from a frame's index to its stored values, of shape (y, x[, 3])."""
    dataset, name = header.dataset, header.path.name
    syntax, element = dataset.file_meta.TransferSyntaxUID, _pixel_element(header)
    if element is None or element.tag not in _KEYWORDS or not element.value:
        raise cut_off(f"the pixel data of {name} is missing or ends early")
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"is compressed as {syntax.name}; export it uncompressed") from None
    options: dict[str, Any] = {"planar_configuration": 0, "samples_per_pixel": 1, "view_only": True}
    options |= {key: value for key, value in as_pixel_options(dataset).items() if value is not None}
    options.setdefault("bits_stored", dataset.BitsAllocated)
    options |= {"pixel_keyword": _KEYWORDS[element.tag], "pixel_vr": element.VR}
    data, count = element.value, options["number_of_frames"]
    pixels, model = dataset.Rows * dataset.Columns * count, dataset.PhotometricInterpretation
    samples = 2 if model == "YBR_FULL_422" else options["samples_per_pixel"]
    needed = pixels * samples * dataset.BitsAllocated // 8
    if len(data) < (needed // _MAX_RATIO if syntax.is_encapsulated else needed):
        raise cut_off(f"it has {len(data):,} bytes of pixel data for {needed:,} in {name}")
    packed = []
    if syntax.is_encapsulated:
        from segfcm.io.dicom.codecs import plugin

        # Split once: asked for one frame, pydicom would search from the first each time.
        offsets = options.pop("extended_offsets", None)
        packed = list(generate_frames(data, number_of_frames=count, extended_offsets=offsets))
        if len(packed) < count:
            raise cut_off(f"{name} holds {len(packed)} of {count} frames")
        options |= {"decoding_plugin": plugin(syntax), "number_of_frames": 1}
        data = None

    def decode(at: int) -> NDArray[Any]:
        source, index = (encapsulate([packed[at]]), 0) if packed else (data, at)
        plane = decoder.as_array(source, index=index, **options)[0]
        return apply_color_lut(plane, dataset)[..., :3] if model == "PALETTE COLOR" else plane

    return decode


def _declared_padding(stored: NDArray[Any], header: Header) -> NDArray[np.bool_] | None:
    ends = np.array(
        [*header.numbers("PixelPaddingValue"), *header.numbers("PixelPaddingRangeLimit")]
    )
    if not len(ends) or stored.dtype.kind == "f":
        return None
    # Files often give a negative value the unsigned type.
    ends = ends.astype(np.int64).astype(stored.dtype)
    lossy = header.text("LossyImageCompression") == "01"
    slack = (int(stored.max()) - int(stored.min())) // 200 if lossy else 0
    return (stored >= int(ends.min()) - slack) & (stored <= int(ends.max()) + slack)


def _surround(padding: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The padding that a straight line joins to an edge. A lung may share its value, and stays."""
    return _packed_surround(np.packbits(padding).tobytes(), padding.shape)


@lru_cache(maxsize=2)  # Most slices have the same circle.
def _packed_surround(bits: bytes, shape: tuple[int, int]) -> NDArray[np.bool_]:
    padding = np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1])
    padding = padding.view(bool).reshape(shape)
    outside = np.zeros(shape, bool)
    for axis in (0, 1):
        outside |= np.logical_and.accumulate(padding, axis)
        outside |= np.flip(np.logical_and.accumulate(np.flip(padding, axis), axis), axis)
    return outside


def _scale(frame: Frame) -> tuple[float, float]:
    """A frame's slope and intercept."""
    header = frame.header
    if header.get("ModalityLUTSequence"):
        return 1.0, 0.0
    for keyword in ("RescaleSlope", "RescaleIntercept"):
        if frame.number(keyword) is None and header.get(keyword, frame.index):
            raise InputError(f"has a {keyword} that is not a number; export it again")
    slope = (frame.number("RescaleSlope") or 1.0) * (frame.number("DoseGridScaling") or 1.0)
    return slope, frame.number("RescaleIntercept") or 0.0


def load(
    frames: Sequence[Frame], hounsfield: bool
) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Values of shape (frame, y, x, channel), and which of them are not padding."""
    rows, columns = frames[0].shape
    check_size((len(frames), rows, columns), frames[0].header.get("SamplesPerPixel") or 1)
    slopes, intercepts = np.array([_scale(frame) for frame in frames]).T
    by_file: dict[Header, list[int]] = defaultdict(list)
    for at, frame in enumerate(frames):
        by_file[frame.header].append(at)

    def plane(at: int, decode: Callable[[int], NDArray[Any]]) -> tuple[NDArray[Any], Any]:
        frame, values = frames[at], decode(frames[at].index)
        if values.ndim == 3:
            return values, None
        top, left = frame.tile or (0, 0)
        values = values[top : top + rows, left : left + columns]
        padding = _declared_padding(values, frame.header)
        if hounsfield and slopes[at] > 0:
            low = values < round((_BELOW_AIR - intercepts[at]) / slopes[at])
            padding = low if padding is None else low | padding
        if frame.header.get("ModalityLUTSequence"):
            values = apply_modality_lut(values, frame.header.dataset)
        return values[..., None], padding

    # One file of each pixel type shows what the stack needs; most series have one type.
    types = {(h.number("BitsAllocated"), h.number("PixelRepresentation")): h for h in by_file}
    opened = {header: lru_cache(maxsize=1)(_open(header)) for header in types.values()}
    examples = [plane(by_file[header][0], decode)[0] for header, decode in opened.items()]
    dtype = np.result_type(*examples).newbyteorder("=")
    stored = np.empty((len(frames), *examples[0].shape), dtype)
    outside = np.zeros(stored.shape[:-1], bool)  # Takes no memory until it is written to.

    def fill(at: int, decode: Callable[[int], NDArray[Any]]) -> bool:
        stored[at], padding = plane(at, decode)
        if padded := padding is not None and padding.any():
            outside[at] = _surround(padding)
        return padded

    def fill_file(header: Header) -> bool:
        decode = opened.pop(header, None) or _open(header)
        return any(map_threads(lambda at: fill(at, decode), by_file[header]))

    padded = any(map_threads(fill_file, by_file)) and not outside.all()
    values = rescale(stored, slopes, intercepts) if stored.shape[-1] == 1 else stored
    return values, np.logical_not(outside, out=outside) if padded else None
