"""The frames that a DICOM file holds, and where each lies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from segfcm.errors import InputError
from segfcm.io.arrays import check_size, cut_off
from segfcm.io.dicom.header import Header, as_numbers

_MAX_FRAMES = 2**17


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2-D picture in a file. Positions and directions are in LPS mm."""

    header: Header
    index: int
    shape: tuple[int, int]
    spacing: tuple[float, ...]
    """Between rows, then between columns; empty if unknown."""
    axes: NDArray[np.float64] | None
    """Shape (2, 3): the directions along a row and down a column."""
    position: NDArray[np.float64] | None
    tile: tuple[int, int] | None = None
    """The first row and column of this slice in a mosaic."""

    def number(self, keyword: str) -> float | None:
        return self.header.number(keyword, self.index)

    def text(self, *keywords: str) -> str:
        return self.header.text(*keywords, frame=self.index)


def _spacing(header: Header, frame: int) -> tuple[float, ...]:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        if len(values := header.numbers(keyword, frame).tolist()) == 2 and min(values) > 0:
            return tuple(values)
    in_cm = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
    }
    return in_cm.pop() if len(in_cm) == 1 else ()


def _plane(header: Header, frame: int) -> tuple[Any, Any]:
    """A frame's axes and position, or None twice."""
    axes = header.numbers("ImageOrientationPatient", frame)
    position = header.numbers("ImagePositionPatient", frame)
    if not len(axes) and "RECON" in header.text("ImageType"):  # SPECT
        detector = (header.get("DetectorInformationSequence") or [Dataset()])[0]
        axes = as_numbers(detector.get("ImageOrientationPatient"))
        position = as_numbers(detector.get("ImagePositionPatient"))
    if len(axes) != 6 or len(position) != 3:
        return None, None
    axes = axes.reshape(2, 3)
    return (axes, position) if _is_orthonormal(axes.tobytes()) else (None, None)


@lru_cache(maxsize=8)  # The slices of a series share their axes.
def _is_orthonormal(axes: bytes) -> bool:
    rows = np.frombuffer(axes).reshape(2, 3)
    return bool(np.abs(rows @ rows.T - np.eye(2)).max() < 0.05)


def frames_of(header: Header) -> list[Frame]:
    """The frames of an image file, a mosaic's tiles counted singly."""
    rows, columns = header.get("Rows"), header.get("Columns")
    size = header.size or _MAX_FRAMES
    deflated = header.syntax == uid.DeflatedExplicitVRLittleEndian
    if rows is None or columns is None or (header.pixels_at >= size and not deflated):
        raise cut_off("it ends before its pixel data")
    count = int(header.number("NumberOfFrames") or 1)
    check_size((rows, columns), header.get("SamplesPerPixel") or 1)
    if not 0 < count <= min(_MAX_FRAMES, size):
        raise InputError(f"claims {count:,} frames, past its size or the limit of {_MAX_FRAMES:,}")
    tiled = "TILED" in header.text("DimensionOrganizationType")
    if tiled or (count > 1 and header.has("TotalPixelMatrixRows")):
        raise InputError("is a tiled whole-slide image; export a region of it as TIFF")

    def frame(at: int) -> Frame:
        return Frame(header, at, (rows, columns), _spacing(header, at), *_plane(header, at))

    first = frame(0)
    if "MOSAIC" in header.text("ImageType").upper().split():
        return list(_tiles(first))
    if count == 1:
        return [first]
    if header.has("PerFrameFunctionalGroupsSequence"):
        return [first, *map(frame, range(1, count))]
    offsets: NDArray[Any] = header.numbers("GridFrameOffsetVector")
    if len(offsets) != count and not is_cine(header):
        offsets = np.arange(count) * (header.number("SpacingBetweenSlices") or 0.0)
    if first.axes is None or not offsets.any():
        return [replace(first, index=at, axes=None, position=None) for at in range(count)]
    positions = first.position + np.outer(offsets - offsets[0], np.cross(*first.axes))
    return [replace(first, index=at, position=place) for at, place in enumerate(positions)]


def is_cine(header: Header) -> bool:
    """Whether a file's frames follow each other in time."""
    return header.has("FrameTime") or header.has("FrameTimeVector")


def _tiles(sheet: Frame) -> Iterator[Frame]:
    """The slices of a Siemens mosaic, whose stated position is that of the whole sheet."""
    from nibabel.nicom import csareader

    private = csareader.get_csa_header(sheet.header.dataset, "image")
    count = private and csareader.get_n_mosaic(private)
    normal = csareader.get_slice_normal(private) if count else None
    step = sheet.number("SpacingBetweenSlices") or sheet.number("SliceThickness")
    if normal is None or sheet.axes is None or not step or not sheet.spacing:
        raise InputError(
            "is a Siemens mosaic whose private header was removed; convert the original to NIfTI"
        )
    across = int(np.ceil(np.sqrt(count)))
    rows, columns = (length // across for length in sheet.shape)
    check_size((count, rows, columns))
    margin = np.subtract(sheet.shape, (rows, columns)) / 2 * sheet.spacing
    first = np.asarray(sheet.position) + margin[::-1] @ sheet.axes
    for at in range(count):
        tile = (at // across * rows, at % across * columns)
        yield replace(sheet, shape=(rows, columns), position=first + at * step * normal, tile=tile)
