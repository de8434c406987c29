"""xarray's labelled arrays, whose dimensions are named and may have coordinates."""

from pathlib import Path
from typing import Any

import numpy as np

from segfcm.errors import InputError
from segfcm.image import Geometry, Image, Source
from segfcm.io.arrays import GIVE_SPACING, UNSET, assemble, check_size, interpret, millimetres
from segfcm.io.selection import Choice, pick_volume

_CHANNELS = ("c", "ch", "channel", "channels", "band", "bands", "wavelength")
_COLOURS = ("s", "rgb", "rgba", "color", "colour")
_TIMES = ("t", "time")


def _step(given: Any, name: Any) -> tuple[float, float | None]:
    """The distance between a dimension's coordinates, and the length of their unit in mm."""
    if name not in given.coords or given.sizes[name] < 2 or given[name].dtype.kind not in "iuf":
        return 1.0, None
    steps = np.diff(given[name].values.astype(float))
    if not np.allclose(steps, steps.mean(), rtol=0.1, atol=0):
        raise InputError(f"has uneven coordinates along {name!r}; interpolate it onto even ones")
    attributes = given[name].attrs
    return abs(steps.mean()), millimetres(attributes.get("units", attributes.get("unit")))


def from_xarray(given: Any, choice: Choice, name: Path, channel_axis: Any = UNSET) -> Image:
    """An image from a DataArray. Its spatial dimensions keep their order."""
    if not hasattr(given, "dtype"):
        raise InputError("is no DataArray; choose one of its variables")
    roles = {dim: str(dim).lower() for dim in given.dims}
    channels = [dim for dim in given.dims if roles[dim] in _CHANNELS + _COLOURS]
    times = [dim for dim in given.dims if roles[dim] in _TIMES]
    if channel_axis not in (UNSET, None):
        channels = [given.dims[channel_axis]]
    elif not channels and not times and not {"x", "y"} <= set(roles.values()):
        return interpret(given.values, channel_axis)  # The names say nothing.
    space = [dim for dim in given.dims if dim not in channels + times]
    if len(space) not in (2, 3):
        raise InputError(f"has the dimensions {given.dims}; give two or three of space")
    space = [dim for dim in space if given.sizes[dim] > 1 or dim in space[-2:]]
    size = [given.sizes[dim] for dim in space]
    check_size(size, count := int(np.prod([given.sizes[dim] for dim in channels])))
    lengths = [given.sizes[dim] for dim in times]
    moment = np.unravel_index(pick_volume(int(np.prod(lengths)), choice.volume), [*lengths, 1])
    volume = given.isel(dict(zip(times, moment, strict=False)))
    samples = volume.transpose(..., *space, *channels).values.reshape(*size, count)
    named = [dim for dim in channels if given.sizes[dim] == count]
    initials = "".join(str(label)[:1].lower() for dim in named for label in given[dim].values)
    colour = count in (3, 4) and (
        initials in ("rgb", "rgba") or any(roles[d] in _COLOURS for d in named)
    )
    steps, units = zip(*(_step(given, dim) for dim in space), strict=True)
    geometry = Geometry()
    if all(units):
        geometry = Geometry.from_spacing(tuple(np.multiply(steps, units)))
    note = f"The coordinates name no unit of length; {GIVE_SPACING}"
    return assemble(
        samples,
        alpha=colour and count == 4,
        colour=colour,
        geometry=geometry,
        source=Source(name, (), "tiff", None, choice.volume),
        notes=(note,) * (not all(units) and any(step != 1 for step in steps)),
    )
