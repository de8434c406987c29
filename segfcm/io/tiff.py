"""TIFF: single pictures, stacks, ImageJ hyperstacks and OME-TIFF."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from segfcm.errors import InputError
from segfcm.image import Acquisition, Geometry, Image, Source
from segfcm.io.arrays import (
    assemble,
    check_size,
    cut_off,
    lacks_depth,
    millimetres,
    rescale,
    upright,
)
from segfcm.io.selection import Choice, Series, pick_series, pick_volume
from segfcm.parallel import thread_count

_STACK_AXES = "ZIQ"  # depth, and tifffile's names for pages of unknown meaning
_PRINTED_DOT = 0.01  # mm; a coarser resolution in inches or cm describes paper or a screen
_INCH = 25.4
_MAX_RATIO = 2**16  # No codec packs a blank strip tighter.
_WRITE_BUFFER = 1 << 21  # Bytes. Writing page by page takes a third longer.
_JPEG = (6, 7, 33007, 34892)


@contextmanager
def _failing_on_damage() -> Iterator[None]:
    """tifffile logs a broken chain of pages and carries on with those that it has."""
    faults: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if "<tifffile.TiffTag" not in message and (
            record.levelno >= logging.ERROR or "missing" in message or "invalid offset" in message
        ):
            faults.append(message.rpartition("> ")[2])
        return False

    tifffile.logger().addFilter(keep)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(keep)
    if faults:
        raise cut_off(faults[0])


def _choose(tiff: Any, wanted: str | None) -> tuple[list[Any], str | None]:
    """The tifffile series that make up the image, and the id of the choice if there was one."""
    previews = [each for each in tiff.series if each.keyframe.is_reduced or each.keyframe.is_subifd]
    found = [series for series in tiff.series if series not in previews] or previews
    if not found:
        raise cut_off("it has no pages")
    if len(found) == 1:
        return found, None
    alike = len({(series.keyframe.shape, series.dtype) for series in found}) == 1
    loose = all(
        series.kind == "generic" or series.shape == series.keyframe.shape for series in found
    )
    if alike and loose and not tiff.is_ome:  # A stack that was saved page by page.
        pages = sorted((page for series in found for page in series), key=lambda page: page.index)
        return [
            tifffile.TiffPageSeries([page], page.shape, page.dtype, page.axes) for page in pages
        ], None
    listing = [Series(str(at + 1), shape=series.shape) for at, series in enumerate(found)]
    at = pick_series(
        listing, wanted, "series" if alike else "series of pages that differ in size or type"
    )
    return [found[at]], listing[at].id


def _check_extent(series: Any, size: int) -> None:
    ratio = 8 if series.keyframe.compression == 1 else _MAX_RATIO  # Eight pixels fit a byte.
    if series.nbytes > size * ratio:
        raise cut_off(f"{size:,} bytes cannot hold {' x '.join(map(str, series.shape))} pixels")
    if series.dataoffset is None:
        for page in series.pages:
            if page is None or any(
                offset + count > page.parent.filehandle.size
                for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)
            ):
                raise cut_off("a page lies past the end of the file")


def _spacing(tiff: Any, page: Any, at: int) -> list[float | None]:
    """Millimetres along z, y and x, where the file states them."""
    if tiff.is_ome:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"].get("Image", {})
        pixels = (images[at] if isinstance(images, list) else images).get("Pixels", {})
        return [
            pixels.get(f"PhysicalSize{axis}", 0)
            * (millimetres(pixels.get(f"PhysicalSize{axis}Unit", "um")) or 0)
            for axis in "ZYX"
        ]
    stated = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    across, down = page.resolution
    named = millimetres(stated.get("unit"))
    unit = named or millimetres(getattr(page.resolutionunit, "name", None))
    if not (unit and across and down):
        return [None] * 3
    # Programs state inches or centimetres for paper, and ImageJ passes the inches on.
    if (unit == _INCH or (unit == 10 and not named)) and unit / across > _PRINTED_DOT:
        return [None] * 3
    if not named:
        return [None, unit / down, unit / across]
    # ImageJ leaves out a spacing of 1, and a unit that equals that of x.
    depth = stated.get("spacing", 1) * (millimetres(stated.get("zunit")) or unit)
    return [abs(depth), (millimetres(stated.get("yunit")) or unit) / down, unit / across]


def _calibrated(samples: NDArray[Any], stated: dict[str, Any]) -> tuple[NDArray[Any], list[str]]:
    """The values after ImageJ's calibration, by which it also stores signed data, and notes."""
    function = stated.get("cf")
    if function is None or samples.dtype not in (np.uint8, np.uint16):
        return samples, []
    if function not in (0, 1, 2, 3):  # ImageJ's numbers for polynomials of degree 1 to 4
        return samples, ["ImageJ's calibration is no polynomial, and was not applied."]
    terms = [float(stated.get(f"c{power}", 0)) for power in range(function + 2)]
    if function == 0:
        return rescale(samples, terms[1], terms[0]), []
    levels = np.arange(np.iinfo(samples.dtype).max + 1)
    return np.polynomial.polynomial.polyval(levels, terms).astype(np.float32)[samples], []


def _colours(samples: NDArray[Any], page: Any, indices: bool) -> tuple[NDArray[Any], bool, bool]:
    """The samples as grey or RGB values, whether they are colour, and whether alpha follows."""
    kind, extra = page.photometric, page.extrasamples
    alpha = bool(extra) and extra[0] != EXTRASAMPLE.UNSPECIFIED
    if kind == PHOTOMETRIC.PALETTE and not indices:
        table = page.colormap.T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        return table[samples[..., 0].astype(np.intp)], True, False
    if kind == PHOTOMETRIC.SEPARATED and samples.shape[-1] >= 4 and samples.dtype.kind == "u":
        white = np.iinfo(samples.dtype).max
        light = (white - samples[..., :3]) * ((white - samples[..., 3:4]) / np.float32(white))
        return light.round().astype(samples.dtype), True, False
    if kind == PHOTOMETRIC.YCBCR and page.compression not in _JPEG:
        matrix = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
        light = (samples[..., :3] - np.array([0, 128, 128], np.float32)) @ matrix
        return light.round().clip(0, 255).astype(np.uint8), True, False
    if kind in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.CFA):
        raise InputError(f"holds {kind.name} samples; export it as RGB or grey")
    colour = kind in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    alpha = alpha and samples.shape[-1] == (4 if colour else 2) and bool(samples[..., -1].any())
    return samples, colour and samples.shape[-1] - alpha == 3, alpha


def read(path: Path, choice: Choice) -> Image:
    with _failing_on_damage(), tifffile.TiffFile(path) as tiff:
        tiff.pages.cache = True  # Each page is visited twice.
        parts, chosen = _choose(tiff, choice.series)
        axes, shape, page = "I" + parts[0].axes, (len(parts), *parts[0].shape), parts[0].keyframe
        long = [at for at, axis in enumerate(axes) if shape[at] > 1 or axis in "YX"]
        channels = [at for at in long if axes[at] in "CS"]
        stacks = sorted((at for at in long if axes[at] in _STACK_AXES), key=lambda at: axes[at])
        grid = [*stacks[-1:], axes.index("Y"), axes.index("X")]
        others = [at for at in range(len(axes)) if at not in grid + channels]
        size, count = [shape[at] for at in grid], math.prod(shape[at] for at in channels)
        volumes = math.prod(shape[at] for at in others)
        check_size(size, count)
        volume = pick_volume(volumes, choice.volume)
        owners = {each.parent for each in parts[0].pages if each} if tiff.is_ome else set()
        files = {path, *(Path(owner.filehandle.path) for owner in owners - {tiff})}
        for part in parts:
            _check_extent(part, sum(file.stat().st_size for file in files))
        stored = np.empty(shape, parts[0].dtype)
        for part, out in zip(parts, stored, strict=True):
            part.asarray(out=out, maxworkers=thread_count())
        index = np.unravel_index(volume, [shape[at] for at in others])
        samples = stored.transpose(others + grid + channels)[index].reshape(*size, count)
        # ImageJ keeps a display colour table as a palette; the values are still intensities.
        samples, colour, alpha = _colours(samples, page, choice.labels or tiff.is_imagej)
        samples, notes = _calibrated(samples, {} if colour else tiff.imagej_metadata or {})
        spacing = _spacing(tiff, page, int(chosen or 1) - 1)[-len(size) :]
        orientation = page.tags.valueof("Orientation")
    if orientation in (5, 6, 7, 8):
        spacing[-2:] = spacing[:-3:-1]
    samples = upright(samples, orientation)
    if len(spacing) == 3 and all(spacing[1:]) and not spacing[0]:
        notes.append(lacks_depth(spacing[1:]))
    return assemble(
        samples.copy() if volumes > 1 else samples,
        alpha=alpha,
        colour=colour,
        geometry=Geometry.from_spacing(tuple(spacing)) if all(spacing) else Geometry(),  # type: ignore[arg-type]
        acquisition=Acquisition(inverted=page.photometric == PHOTOMETRIC.MINISWHITE),
        source=Source(path, tuple(sorted(files)), "tiff", chosen, choice.volume),
        notes=tuple(notes),
    )


def write(stem: Path, maps: NDArray[Any], like: Image) -> Path:
    """Write `maps` of shape (map, z, y, x) as an ImageJ hyperstack with a channel a map."""
    count, depth, *plane = maps.shape
    kept = {"Z": depth, "C": count}
    kept = {axis: length for axis, length in kept.items() if length > 1}
    metadata: dict[str, Any] = {"axes": "".join(kept) + "YX"}
    resolution = None
    if like.spacing:
        *deep, down, across = (step * 1e3 for step in like.spacing)
        resolution = (1 / across, 1 / down)
        metadata |= {"unit": "um"} | ({"spacing": deep[0]} if deep else {})
    large = maps.nbytes > 2**32 - 2**25
    path = stem.with_name(f"{stem.name}.tif")
    pages = (np.ascontiguousarray(maps[at, z]) for z in range(depth) for at in range(count))
    layout: dict[str, Any] = {
        "shape": (*kept.values(), *plane),
        "dtype": maps.dtype,
        "imagej": not large and maps.dtype != np.uint32,  # ImageJ has no BigTIFF or uint32.
        "bigtiff": large,
        "photometric": "minisblack",
        "resolution": resolution,
        "resolutionunit": RESUNIT.NONE,
        "metadata": metadata,
    }
    if maps.dtype.kind == "u":
        packing: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
        tifffile.imwrite(path, pages, maxworkers=thread_count(), **packing, **layout)
        return path
    # Fractions shrink little, so they go unpacked into the space that tifffile leaves for them.
    space: Any = tifffile.imwrite(path, returnoffset=True, **layout)
    with path.open("r+b", _WRITE_BUFFER) as file:
        file.seek(space[0])
        file.writelines(page.data for page in pages)
    return path
