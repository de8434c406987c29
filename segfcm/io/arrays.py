"""From an array to an `Image`: limits, data types, channels and spacing, for every format."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.errors import InputError
from segfcm.image import Geometry, Image

MAX_VOXELS = 2**31 - 1
MAX_VALUES = 2**32
MAX_CHANNELS = 512

UNSET: Any = "unset"
"""The default of `channel_axis`, since None says that there is no such axis."""

GIVE_SPACING = "give the voxel size with --spacing."
"""The end of every note that a given spacing makes needless."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

_MILLIMETRES = {
    **dict.fromkeys(("pm", "picometer"), 1e-9),
    **dict.fromkeys(("\u00e5", "\\u00c5", "\\u212b", "angstrom", "\u00e5ngstr\u00f6m"), 1e-7),
    **dict.fromkeys(("nm", "nanometer"), 1e-6),
    **dict.fromkeys(("um", "\u03bcm", "\\u00b5m", "\\u03bcm", "micron", "micrometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1.0),
    **dict.fromkeys(("cm", "centimeter"), 10.0),
    **dict.fromkeys(("in", "inch", "inche"), 25.4),
    **dict.fromkeys(("m", "meter"), 1e3),
}


def millimetres(unit: object) -> float | None:
    """The length of a named unit; None if it is no length."""
    return _MILLIMETRES.get(str(unit).casefold().removesuffix("s").replace("metre", "meter"))


def check_size(shape: Sequence[int], channels: int = 1) -> None:
    """Refuse a grid that is empty or past the limits. Readers call it before they allocate."""
    size, voxels = " x ".join(map(str, shape)), math.prod(map(int, shape))
    if min(*shape, channels) < 1:
        raise InputError(f"is empty ({size} voxels, {channels} channels); give an image with data")
    if channels > MAX_CHANNELS:
        raise InputError(f"has {channels} channels, past the limit of {MAX_CHANNELS}; keep fewer")
    if voxels > MAX_VOXELS or voxels * channels > MAX_VALUES:
        raise InputError(
            f"has {size} voxels of {channels} channel(s), past the limit of {MAX_VOXELS:,} voxels "
            f"or {MAX_VALUES:,} values; crop or downsample it"
        )


def cut_off(detail: str) -> InputError:
    """The error for a file that holds less than its header claims."""
    return InputError(f"is truncated or incomplete ({detail}); copy or export it again")


def affine_from(steps: NDArray[Any], origin: Any) -> NDArray[np.float64]:
    """A 4 x 4 affine from one row of `steps` an axis, in a space of 2 to 4 dimensions."""
    affine, steps = np.eye(4), steps[:3, :3]
    affine[: steps.shape[1], : len(steps)] = steps.T
    affine[: min(len(origin), 3), 3] = origin[:3]
    if len(steps) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def flat_axis_last(affine: NDArray[Any], shape: Sequence[int]) -> tuple[NDArray[Any], list[int]]:
    """The affine and the voxel counts along x, y and z. One slice gets its flat axis last."""
    size, order = [*map(int, shape), 1, 1][:3], [0, 1, 2]
    if size[2] > 1 and 1 in size:
        order.append(order.pop(size.index(1)))
    affine, size = affine[:, [*order, 3]], [size[axis] for axis in order]
    if size[2] == 1 and not affine[:3, 2].any():
        affine = affine_from(affine[:3, :2].T, affine[:3, 3])
    return affine, size


def integer_type(low: float, high: float) -> np.dtype:
    """The narrowest type of 16 bits or more that holds these whole numbers."""
    for dtype in map(np.dtype, ("i2", "u2", "i4", "u4", "i8")):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return dtype
    return np.dtype("f8")


def rescale(stored: NDArray[Any], slopes: ArrayLike, intercepts: ArrayLike) -> NDArray[Any]:
    """Real-world values, with one slope and intercept in all or one a slice. Reuses `stored`."""
    slope, intercept = np.broadcast_arrays(slopes, intercepts, np.empty(len(stored)))[:2]
    if (slope == 1).all() and not intercept.any():
        return stored
    dtype = np.result_type(stored.dtype, np.float32)
    if stored.dtype.kind in "iu" and not (slope % 1).any() and not (intercept % 1).any():
        rows = stored.reshape(len(stored), -1)
        ends = np.stack([rows.min(1), rows.max(1)]) * slope.astype(float) + intercept
        dtype = integer_type(ends.min(), ends.max())
    real = stored.view(dtype) if dtype.itemsize == stored.itemsize else np.empty_like(stored, dtype)
    for at, plane in enumerate(stored):
        if dtype.kind in "iu" and slope[at] == 1:  # Wrapping sums are exact, since the result fits.
            shift = np.int64(intercept[at]).astype(dtype)
            np.add(plane, shift, out=real[at, ...], dtype=dtype, casting="unsafe")
        else:
            real[at] = plane * np.float64(slope[at]) + intercept[at]
    return real


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """`array`, contiguous and in native byte order, with wide integers narrowed."""
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind not in "biuf":
        raise InputError(f"holds {dtype} values; give real numbers (of complex data, the modulus)")
    if dtype.kind == "b":
        dtype = np.dtype("u1")
    elif dtype.kind == "f":
        dtype = np.dtype("f4" if dtype.itemsize <= 4 else "f8")
    elif dtype.itemsize > 2:
        low, high = int(array.min()), int(array.max())
        dtype = np.dtype("u1") if low >= 0 and high < 256 else integer_type(low, high)
    return np.ascontiguousarray(array, dtype)


def assemble(samples: NDArray[Any], *, alpha: bool = False, **fields: Any) -> Image:
    """An image from `samples` of shape ([z,] y, x, channel); a file's one slice becomes 2-D.

    With `alpha` the last channel is opacity. `fields` are those of `Image`.
    """
    if samples.ndim == 4 and len(samples) == 1 and "source" in fields:
        samples = samples[0]
    if alpha:
        samples, fields["opacity"] = samples[..., :-1], samples[..., -1].copy()
        fields["valid"] = fields["opacity"] != 0
    if (valid := fields.get("valid")) is not None:
        fields["valid"] = None if valid.all() else valid.reshape(samples.shape[:-1])
    channels = samples.shape[-1]
    image = Image(_plain(samples if channels > 1 else samples[..., 0]), channels, **fields)
    if not np.isfinite(image.affine).all() or np.linalg.matrix_rank(image.affine[:3, :3]) < 3:
        raise InputError("has an impossible voxel size or orientation; repair its header")
    return image


def with_spacing(image: Image, spacing: Sequence[float] | float | None) -> Image:
    """`image` with voxels of `spacing` mm (array order), keeping its directions and origin."""
    if spacing is None:
        return image
    steps = np.ravel(spacing).astype(float)
    if len(steps) not in (1, image.ndim) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(
            f"is {image.ndim}-D, so spacing needs {image.ndim} positive lengths in mm "
            f"({'z, y, x' if image.ndim == 3 else 'y, x'}), not {spacing}"
        )
    affine, notes = (
        image.affine.copy(),
        tuple(n for n in image.notes if not n.endswith(GIVE_SPACING)),
    )
    affine[:3, : image.ndim] *= (steps / image.geometry.steps(image.ndim))[::-1]
    if image.spacing and not np.allclose(image.spacing, steps, rtol=1e-3, atol=0):
        stated = " x ".join(f"{step:.4g}" for step in image.spacing)
        notes += (f"The given spacing replaces the file's {stated} mm.",)
    return replace(image, geometry=Geometry(affine, True, image.geometry.oriented), notes=notes)


def lacks_depth(spacing: Sequence[Any]) -> str:
    """The note for a stack that states the size of its pixels but not the step between slices."""
    size = " x ".join(f"{step:.4g}" for step in spacing)
    return f"Pixels are {size} mm, but no step between slices is stated; {GIVE_SPACING}"


def from_array(
    array: ArrayLike, *, spacing: Sequence[float] | None = None, channel_axis: int | None = UNSET
) -> Image:
    """Make an image from a bare array.

    Parameters
    ----------
    array : array_like, shape ([z,] y, x), and one more axis if there are channels
        The masked elements of a masked array are left out.
    spacing : sequence of float, optional
        Millimetres along each axis of the grid.
    channel_axis : int or None, optional
        The axis of the channels, or None if there is none. A 3-D array whose last axis is 3 or 4
        long needs it. On a 2-D grid three channels are RGB, and four of uint8 or uint16 are RGBA.

    Returns
    -------
    Image

    Examples
    --------
    >>> from_array(np.zeros((4, 5, 3)), channel_axis=-1).shape
    (4, 5)
    """
    try:
        return with_spacing(interpret(array, channel_axis), spacing)
    except InputError as error:
        raise InputError(f"The array {error}") from None


def interpret(array: ArrayLike, channel_axis: int | None) -> Image:
    """`from_array` without spacing; its errors leave the subject to the caller."""
    try:
        values = np.asarray(array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"is not a regular grid of numbers ({error})") from None
    if channel_axis == UNSET:
        if values.ndim == 3 and values.shape[-1] in (3, 4):
            raise InputError(
                f"has shape {values.shape}, which may be a colour image or a volume; "
                "give channel_axis=-1 for colour or channel_axis=None for a volume"
            )
        channel_axis = -1 if values.ndim == 3 and values.shape[-1] == 1 else None
    if values.ndim - (channel_axis is not None) not in (2, 3):
        raise InputError(
            f"has shape {values.shape}; expected 2 or 3 axes, and one more with channel_axis"
        )
    if channel_axis is not None and not -values.ndim <= channel_axis < values.ndim:
        raise InputError(f"has {values.ndim} axes, so channel_axis cannot be {channel_axis}")

    def channels_last(part: NDArray[Any]) -> NDArray[Any]:
        return part[..., None] if channel_axis is None else np.moveaxis(part, channel_axis, -1)

    samples = channels_last(values)
    *shape, channels = samples.shape
    check_size(shape, channels)
    alpha = len(shape) == 2 and channels == 4 and samples.dtype in (np.uint8, np.uint16)
    hidden = np.asarray(getattr(array, "_mask", False))  # Spares the import of numpy.ma.
    valid = ~channels_last(hidden).any(-1) if hidden.ndim else None
    image = assemble(samples, alpha=alpha, valid=valid)
    return replace(image, colour=len(shape) == 2 and image.channels == 3)


def upright(samples: NDArray[Any], orientation: object) -> NDArray[Any]:
    """`samples` of shape (..., y, x, channel), turned as an EXIF or TIFF orientation asks."""
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(-3, -2)
    if orientation in (2, 3, 6, 7):
        samples = samples[..., ::-1, :]
    if orientation in (3, 4, 7, 8):
        samples = samples[..., ::-1, :, :]
    return samples
