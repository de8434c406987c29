"""The voxels that report.html holds: few enough for a small page, and exact enough to quote."""

import base64
import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image
from isal import isal_zlib
from numpy.typing import NDArray

from segfcm.parallel import map_threads
from segfcm.view.marks import LESION_ABOVE, strokes_of
from segfcm.view.pages import data_url
from segfcm.view.slicer import Slicer
from segfcm.view.viewable import Viewable

_MOST_VOXELS, _MOST_PIXELS, _LONGEST_SIDE = 256**3, 6_000_000, 8192
_MOST_MEMBERSHIPS = 40_000_000
_EXACT_EVERYWHERE, _EXACT_IN_MASK = 1_000_000, 3_000_000
"""How many of the input's values are kept as numbers. The rest are read off a JPEG."""
_MOST_BYTES = 9_900_000
"""A page that would be larger gives up the numbers in the mask."""
_MEMBERSHIP_STEPS = 250
"""Fine enough that a membership, and the uncertainty made from it, are shown to within 0.01."""


def strides_of(result: Viewable) -> list[int]:
    """Every how many voxels the page holds along each axis, the finest axis thinned first."""
    shape, steps = result.labels.shape, result.image.geometry.steps(result.labels.ndim)
    in_mask = sum(cluster.count for cluster in result.clusters) / result.labels.size
    most = min(
        _MOST_VOXELS if len(shape) == 3 else _MOST_PIXELS,
        _MOST_MEMBERSHIPS / max(in_mask * len(result.clusters), 1),
    )
    strides = [math.ceil(length / _LONGEST_SIDE) for length in shape]
    while np.ceil(np.divide(shape, strides)).prod() > most:
        strides[int(np.multiply(steps, strides).argmin())] += 1
    return strides


def packed_voxels(slicers: list[Slicer], strides: list[int]) -> str:
    """The thinned grid as JSON for grid.js, which cuts every plane from it.

    There is one slicer for each channel that the page offers. Label maps are exact. Memberships
    are listed only for the voxels in the mask, ordered by label and then by place, which
    compresses better than by place alone.
    """
    slicer = slicers[0]
    result, where = slicer.result, tuple(slice(None, None, stride) for stride in strides)
    labels = result.labels[where]
    inside = np.flatnonzero(labels)
    inside = inside[np.take(labels, inside).argsort(kind="stable")]
    maps = {
        name: result.maps[name][where] for name in ("structures", "objects") if name in result.maps
    }
    if (strokes := strokes_of(result, where)) is not None:
        maps["strokes"] = strokes
    if "lesions" in result.maps:
        lesions = result.maps["lesions"][where]
        # Rounding must not take a voxel out of a lesion.
        least = (lesions > LESION_ABOVE) * np.uint8(LESION_ABOVE * _MEMBERSHIP_STEPS + 1)
        maps["lesions"] = np.maximum(_stepped(lesions), least)
    scans = [_scan(each, where, inside if each is slicer else None) for each in slicers]
    packed = {
        "shape": labels.shape,
        "strides": strides,
        "steps": _MEMBERSHIP_STEPS,
        "maps": {name: _packed(values) for name, values in {"labels": labels, **maps}.items()},
        "memberships": [*map(_packed, _other_memberships(result, where, inside))],
        "scans": scans,
    }
    if len(text := json.dumps(packed)) > _MOST_BYTES and scans[0]["pictures"]:
        scans[0]["exact"] = None
        return json.dumps(packed)
    return text


def _other_memberships(
    result: Viewable, where: tuple[slice, ...], inside: NDArray[np.intp]
) -> Iterator[NDArray[np.uint8]]:
    """Each cluster's memberships, with 0 in its own voxels: there it has what the others leave."""
    labels = np.take(result.labels[where], inside)
    total, before = np.zeros(len(inside), np.float32), np.zeros(len(inside), np.uint8)
    for label, memberships in enumerate(result.memberships, 1):
        # The running sum is rounded, and not each term, so that the errors do not add up.
        total += np.take(memberships[where], inside) * (labels != label)
        after = _stepped(total)
        yield after - before
        before = after


def _scan(
    slicer: Slicer, where: tuple[slice, ...], inside: NDArray[np.intp] | None
) -> dict[str, Any]:
    """A channel as one JPEG a slice, and as numbers: everywhere if it is small, or at `inside`."""
    image, values = slicer.result.image, slicer.values[where]
    channels = 3 if slicer.channel is None else 1
    exact: dict[str, Any] | None = None
    if values.size <= _EXACT_EVERYWHERE:
        valid = None if image.valid is None else image.valid[where].ravel()
        exact = {"everywhere": True, **_numbers(values.reshape(-1, channels), valid, slicer)}
    elif inside is not None and len(inside) * channels <= _EXACT_IN_MASK:
        exact = {
            "everywhere": False,
            **_numbers(values.reshape(-1, channels)[inside], None, slicer),
        }

    def picture(at: tuple[Any, ...]) -> str:
        levels, content = np.ascontiguousarray(slicer.levels(at)), io.BytesIO()
        PIL.Image.fromarray(levels).save(content, "jpeg", quality=80)
        return data_url(content.getvalue(), "image/jpeg")

    depths = range(len(slicer.values))[where[0]]
    slices = [where] if len(where) == 2 else [(z, *where[1:]) for z in depths]
    return {
        "channels": channels,
        "window": slicer.window[::-1] if slicer.inverted else slicer.window,
        "exact": exact,
        "pictures": [] if exact and exact["everywhere"] else map_threads(picture, slices),
    }


def _numbers(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, slicer: Slicer
) -> dict[str, Any]:
    """`values` of shape (voxels, channels) as codes: value = 10**exponent * (first + code - 1).

    Whole numbers are exact, others keep three digits of the window, and code 0 is no value.
    """
    whole, values = values.dtype.kind != "f", values.T.astype(float)
    known = np.isfinite(values) if valid is None else np.isfinite(values) & valid
    values[~known] = round(slicer.window[0])
    exponent = math.floor(math.log10((slicer.window[1] - slicer.window[0]) / 200))
    if whole or (values == np.rint(values)).all():
        exponent = 0
    # A far outlier coarsens the steps, so that the codes fit into 32 bits.
    exponent = max(exponent, math.ceil(math.log10(np.ptp(values) / 4e9 or 1e-300)))
    codes = np.rint(values / 10.0**exponent)
    first = codes.min()
    codes = ((codes - first + 1) * known).astype(np.uint32)
    return {"exponent": exponent, "first": float(first), "codes": [*map(_packed, codes)]}


def _stepped(shares: NDArray[np.float32]) -> NDArray[np.uint8]:
    return (shares * _MEMBERSHIP_STEPS + 0.5).astype(np.uint8)


def _packed(numbers: NDArray[Any]) -> list[str]:
    """Unsigned integers as their deflated byte planes in base 64, the lowest byte first."""
    planes = []
    for shift in range(0, max(int(numbers.max(initial=0)).bit_length(), 1), 8):
        plane = np.ascontiguousarray((numbers >> shift).astype(np.uint8))
        planes.append(base64.b64encode(isal_zlib.compress(plane.data, 1)).decode())
    return planes
