"""From DICOM frames to real-world values, with the padding marked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.filereader import data_element_generator
from pydicom.pixels import apply_color_lut, apply_modality_lut, as_pixel_options, get_decoder

from segfcm.errors import InputError
from segfcm.io.arrays import check_size, cut_off, rescale
from segfcm.io.dicom.header import Frame, Header
from segfcm.parallel import map_threads

_KEYWORDS = {
    0x7FE00010: "PixelData",
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
}
_BELOW_AIR = -1150  # HU; what lies lower is the filler outside the reconstructed circle
_MAX_RATIO = 2**14  # pixels a byte; a blank slice packs less tightly


def _pixel_element(header: Header) -> Any:
    if header.dataset.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
        elements = pydicom.dcmread(header.path, force=True).elements()
        return next((element for element in elements if element.tag in _KEYWORDS), None)
    with header.path.open("rb") as file:
        file.seek(header.pixels_at)
        implicit, little = header.dataset.original_encoding
        try:
            return next(data_element_generator(file, bool(implicit), bool(little)), None)
        except EOFError:
            return None


def _decode(header: Header, wanted: Sequence[int]) -> Iterator[NDArray[Any]]:
    """The stored values of some frames of a file, each of shape (y, x[, 3])."""
    dataset, name = header.dataset, header.path.name
    syntax, element = dataset.file_meta.TransferSyntaxUID, _pixel_element(header)
    if element is None or element.tag not in _KEYWORDS or not element.value:
        raise cut_off(f"the pixel data of {name} is missing or ends early")
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"is compressed as {syntax.name}; export it uncompressed") from None
    options: dict[str, Any] = {"planar_configuration": 0, "samples_per_pixel": 1}
    options |= {key: value for key, value in as_pixel_options(dataset).items() if value is not None}
    options.setdefault("bits_stored", options.get("bits_allocated"))
    options |= {"pixel_keyword": _KEYWORDS[element.tag], "pixel_vr": element.VR}
    pixels = dataset.Rows * dataset.Columns * options["number_of_frames"]
    if syntax.is_encapsulated:
        from segfcm.io.dicom.codecs import plugin

        options["decoding_plugin"], needed = plugin(syntax), pixels // _MAX_RATIO
    else:
        halved = options.get("photometric_interpretation") == "YBR_FULL_422"
        needed = (
            pixels * (2 if halved else options["samples_per_pixel"]) * dataset.BitsAllocated // 8
        )
    if len(element.value) < needed:
        raise cut_off(f"{name} holds {len(element.value):,} of {needed:,} bytes of pixel data")
    for at in wanted:
        frame = decoder.as_array(element.value, index=at, **options)[0]
        if options.get("photometric_interpretation") == "PALETTE COLOR":
            frame = apply_color_lut(frame, dataset)[..., :3]
        yield frame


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


def _enclosed(data: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Pixels with data on all four sides: a lung may share the padding's value, and stays in."""
    inside = np.ones_like(data)
    for given, kept in ((data, inside), (data.T, inside.T)):
        length = given.shape[1]
        first = np.where(given.any(1), given.argmax(1), length).astype(np.uint16)
        last = (length - given[:, ::-1].argmax(1)).astype(np.uint16)
        along = np.arange(length, dtype=np.uint16)
        kept &= (along >= first[:, None]) & (along < last[:, None])
    return inside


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

    def planes(header: Header) -> Iterator[tuple[int, NDArray[Any], NDArray[np.bool_] | None]]:
        slots, mosaic = by_file[header], frames[0].tile is not None
        decoded = _decode(header, [frames[at].index for at in slots[: 1 if mosaic else None]])
        sheet = next(decoded) if mosaic else None
        for at in slots:
            top, left = frames[at].tile or (0, 0)
            plane = (
                next(decoded) if sheet is None else sheet[top : top + rows, left : left + columns]
            )
            padding = _declared_padding(plane, header) if plane.ndim == 2 else None
            if hounsfield and slopes[at] > 0:
                low = plane < round((_BELOW_AIR - intercepts[at]) / slopes[at])
                padding = low if padding is None else low | padding
            if plane.ndim == 2 and header.get("ModalityLUTSequence"):
                plane = apply_modality_lut(plane, header.dataset)
            padded = padding is not None and padding.any()
            yield at, np.atleast_3d(plane), _enclosed(~padding) if padded else None  # type: ignore[operator]

    # One file of each pixel type shows what the stack needs; most series have one type.
    types = {h.text("BitsAllocated", "PixelRepresentation"): h for h in by_file}
    examples = [next(planes(header))[1] for header in types.values()]
    dtype = np.result_type(*examples)
    stored = np.empty((len(frames), *examples[0].shape), dtype.newbyteorder("="))
    outside = np.zeros(stored.shape[:-1], bool)  # Takes no memory until it is written to.

    def fill(header: Header) -> bool:
        padded = False
        for at, plane, inside in planes(header):
            stored[at] = plane
            if inside is not None:
                outside[at], padded = ~inside, True
        return padded

    padded = any(map_threads(fill, by_file)) and not outside.all()
    values = rescale(stored, slopes, intercepts) if stored.shape[-1] == 1 else stored
    return values, np.logical_not(outside, out=outside) if padded else None
