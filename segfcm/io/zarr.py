"""Zarr and OME-Zarr (0.1 to 0.5) volumes, which are read and written a block at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.errors import InputError, needs_extra
from segfcm.image import Geometry
from segfcm.io.arrays import UNSET, millimetres
from segfcm.io.failures import refusing
from segfcm.io.selection import Series, pick_series, pick_volume

MARKERS = ("zarr.json", ".zarray", ".zgroup")
"""A folder that holds one of these files is a Zarr array or group."""

Box = tuple[slice, ...]

_TYPES = {"t": "time", "time": "time", "c": "channel", "channel": "channel"}


@dataclass(frozen=True)
class Axis:
    """One axis of a stored array, as OME-Zarr describes it."""

    name: str
    type: str = "space"
    unit: str | None = None
    scale: float = 1.0
    translation: float = 0.0


@dataclass(frozen=True, eq=False)
class Volume:
    """A 2-D or 3-D image that stays where it is until a box of it is read."""

    array: Any
    """Anything that NumPy's slices index, such as a Zarr or a dask array."""
    axes: tuple[Axis, ...]
    """One for each axis of `array`."""
    time: int = 0
    """The index along each axis that is neither space nor channel, and is longer than 1."""
    path: Path | None = None

    @property
    def space(self) -> list[int]:
        """The axes of the grid. One slice is 2-D."""
        found = [at for at, axis in enumerate(self.axes) if axis.type == "space"]
        return found[1:] if len(found) == 3 and self.array.shape[found[0]] == 1 else found

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[at] for at in self.space)

    @property
    def channels(self) -> int:
        sizes = zip(self.array.shape, self.axes, strict=True)
        return next((size for size, axis in sizes if axis.type == "channel"), 1)

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of the pieces that the grid is stored in."""
        pieces = getattr(self.array, "chunks", None)  # dask lists the length of every piece.
        return tuple(int(np.max(pieces[at])) if pieces else 1 for at in self.space)

    @property
    def geometry(self) -> Geometry:
        axes = [self.axes[at] for at in self.space]
        steps = tuple(axis.scale * (millimetres(axis.unit) or 1) for axis in axes)
        calibrated = all(millimetres(axis.unit) for axis in axes)
        return replace(Geometry.from_spacing(steps), calibrated=calibrated)

    def read(self, box: Box) -> NDArray[Any]:
        """The values in `box`, shape ([z,] y, x, channel)."""
        index: list[Any] = [slice(min(self.time, n - 1), self.time + 1) for n in self.array.shape]
        channel = [at for at, axis in enumerate(self.axes) if axis.type == "channel"]
        for at, part in zip(self.space + channel, (*box, slice(None)), strict=False):
            index[at] = part
        if self.path is None:
            values = np.asarray(self.array[tuple(index)])
        else:
            with refusing(self.path):
                values = np.asarray(self.array[tuple(index)])
        values = np.moveaxis(values, self.space, range(len(box)))
        values = values.reshape(*values.shape[: len(box)], -1)
        kind = "f4" if values.dtype == np.float16 else "u1" if values.dtype == bool else None
        return np.ascontiguousarray(values, kind or values.dtype.newbyteorder("="))


def open_volume(
    given: Any,
    *,
    series: str | int | None = None,
    volume: int | None = None,
    spacing: Sequence[float] | None = None,
    channel_axis: Any = UNSET,
) -> Volume:
    """A volume from the path of a Zarr store, or from an array. No voxel is read yet."""
    with needs_extra("dask", "A Zarr volume"):
        import zarr

    path = Path(given) if isinstance(given, str | Path) else None
    with refusing(path or Path("the array")):
        if path is not None and not any((path / name).is_file() for name in MARKERS):
            path.stat()
            raise InputError("is no Zarr array or group; convert it to OME-Zarr")
        node = given if path is None else zarr.open(path, mode="r")
        while isinstance(node, zarr.Group) and not _multiscale(node):
            if not (names := sorted(name for name in node if name != "OME")):
                raise InputError("is an empty Zarr group; name one that holds an image")
            wanted = None if series is None or len(names) == 1 else str(series)
            node = node[names[pick_series([*map(Series, names)], wanted, "images")]]
        if isinstance(node, zarr.Group):
            array, axes = _finest_level(node)
        else:
            array, axes = node, _plain_axes(node, channel_axis)
        return _checked(Volume(array, axes, path=path), volume, spacing)


def _multiscale(group: Any) -> dict[str, Any] | None:
    return (group.attrs.get("ome", group.attrs).get("multiscales") or [None])[0]


def _finest_level(group: Any) -> tuple[Any, tuple[Axis, ...]]:
    described = _multiscale(group) or {}
    if "coordinateSystems" in described:
        raise InputError("is OME-Zarr of a version after 0.5; save it as 0.4 or 0.5")
    level = described["datasets"][0]
    array = group[level["path"]]
    scale, shift = np.ones(array.ndim), np.zeros(array.ndim)
    key = "coordinateTransformations"
    for step in (*level.get(key, ()), *described.get(key, ())):
        factor = step.get("scale", 1)
        scale, shift = scale * factor, shift * factor + step.get("translation", 0)
    axes = []
    for at, axis in enumerate(described.get("axes", "tczyx")):
        axis = {"name": axis} if isinstance(axis, str) else axis
        kind = axis.get("type") or _TYPES.get(axis["name"], "space")
        axes.append(Axis(axis["name"], kind, axis.get("unit"), float(scale[at]), float(shift[at])))
    return array, tuple(axes)


def _plain_axes(array: Any, channel_axis: Any) -> tuple[Axis, ...]:
    shape = tuple(array.shape)
    names = getattr(getattr(array, "metadata", None), "dimension_names", None)
    names = names or getattr(array, "attrs", {}).get("_ARRAY_DIMENSIONS")
    if channel_axis == UNSET and names and all(names):
        return tuple(Axis(name, _TYPES.get(name.lower(), "space")) for name in names)
    if channel_axis == UNSET and (max(shape[:-3], default=1) > 1 or shape[2:] in ((3,), (4,))):
        raise InputError(
            f"has shape {shape} and no axis names, so it is not clear which axis holds channels; "
            "save it as OME-Zarr, or give channel_axis in Python"
        )
    channel = channel_axis not in (UNSET, None)
    if channel and not -len(shape) <= channel_axis < len(shape):
        raise InputError(f"has {len(shape)} axes, so channel_axis cannot be {channel_axis}")
    axes = [Axis("t", "time")] * len(shape) + [Axis(name) for name in "zyx"]
    axes = axes[len(axes) - len(shape) + channel :]
    if channel:
        axes.insert(channel_axis % len(shape), Axis("c", "channel"))
    return tuple(axes)


def _checked(found: Volume, volume: int | None, spacing: Sequence[float] | None) -> Volume:
    array, axes = found.array, list(found.axes)
    others = [
        n for n, axis in zip(array.shape, axes, strict=True) if axis.type != "space" and n > 1
    ]
    if found.channels > 1:
        others.remove(found.channels)
    if len(found.space) not in (2, 3) or len(others) > 1 or not np.prod(array.shape) > 0:
        raise InputError(f"has shape {array.shape}; give a 2-D or 3-D image of known size")
    if np.dtype(array.dtype).kind not in "biuf":
        raise InputError(f"holds {array.dtype} values; give real numbers")
    if spacing is not None:
        if len(spacing) not in (1, len(found.space)):
            raise InputError(f"is {len(found.space)}-D, so spacing needs as many lengths in mm")
        for at, step in zip(found.space, np.resize(spacing, 3).tolist(), strict=False):
            origin = axes[at].translation * (millimetres(axes[at].unit) or 1)
            axes[at] = Axis(axes[at].name, "space", "millimeter", step, origin)
    if not all(0 < axes[at].scale < np.inf for at in found.space):
        raise InputError("has an impossible voxel size; repair its metadata, or give --spacing")
    return replace(found, axes=tuple(axes), time=pick_volume(max(others, default=1), volume))


@contextmanager
def finishing_writes() -> Iterator[None]:
    """If the block fails, wait for Zarr's writes, which would refill a folder that is cleared."""
    import asyncio

    from zarr.core.sync import sync

    async def drain() -> None:
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*others, return_exceptions=True)

    try:
        yield
    except BaseException:
        sync(drain())
        raise


def create_map(
    path: Path,
    like: Volume,
    dtype: str,
    chunks: Sequence[int],
    *,
    channels: int = 0,
    levels: int = 1,
    attributes: dict[str, Any] | None = None,
) -> list[Any]:
    """Create an OME-Zarr image on the grid of `like`, and return the empty array of each level.

    Each level holds every second voxel of the one before. With `channels`, those come first.
    A Zarr 2 input gives OME-Zarr 0.4, and any other 0.5.
    """
    import numcodecs
    import zarr.codecs

    older = getattr(getattr(like.array, "metadata", None), "zarr_format", 3) == 2
    lead = [Axis("c", "channel")] * bool(channels)
    axes = lead + [like.axes[at] for at in like.space]
    layout: dict[str, Any] = {
        "compressors": zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle"),
        "dimension_names": [axis.name for axis in axes],
    }
    if older:
        layout = {
            "compressors": numcodecs.Blosc("lz4"),
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
        }
    layout["config"] = {"write_empty_chunks": True}  # Looking for them costs more than it saves.
    group = zarr.create_group(path, zarr_format=2 if older else 3)
    arrays, datasets = [], []
    for level in range(levels):
        shape = (*[channels] * len(lead), *(-(-size >> level) for size in like.shape))
        pieces = tuple(map(min, shape, (*[1] * len(lead), *chunks)))
        arrays.append(
            group.create_array(str(level), shape=shape, dtype=dtype, chunks=pieces, **layout)
        )
        scale = [axis.scale * (2**level if axis.type == "space" else 1) for axis in axes]
        steps = [
            {"type": "scale", "scale": scale},
            {"type": "translation", "translation": [axis.translation for axis in axes]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    named = [
        {"name": axis.name, "type": axis.type} | ({"unit": axis.unit} if axis.unit else {})
        for axis in axes
    ]
    version = {"version": "0.4"} if older else {}
    multiscale = {**version, "name": path.stem, "axes": named, "datasets": datasets}
    described = {"multiscales": [multiscale]}
    described |= {name: version | value for name, value in (attributes or {}).items()}
    group.update_attributes(described if older else {"ome": {"version": "0.5", **described}})
    return arrays
