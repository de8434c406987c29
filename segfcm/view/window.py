"""Which values are drawn black and which white."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.view.viewable import Viewable

Window = tuple[float, float]

_BRAIN_CT, _BODY_CT = (0.0, 80.0), (-160.0, 240.0)
_HEADROOM = 0.15


def spread(shape: tuple[int, ...], most: int = 30_000) -> tuple[slice, ...]:
    """An index that takes about `most` voxels, evenly from a grid of any proportions."""
    strides, left = {}, float(most)
    for done, axis in enumerate(np.argsort(shape)):
        strides[axis] = max(int(shape[axis] / left ** (1 / (len(shape) - done))), 1)
        left /= -(-shape[axis] // strides[axis])
    return tuple(slice(strides[axis] // 2, None, strides[axis]) for axis in range(len(shape)))


def sample_index(labels: NDArray[np.uint8], most: int = 30_000) -> tuple[slice, ...]:
    """Like `spread`, but over the mask's box if the mask is so small that few voxels hit it."""
    where = spread(labels.shape, most)
    if np.count_nonzero(labels[where]) > most // 100 or not labels.any():
        return where
    axes = set(range(labels.ndim))
    hits = [np.flatnonzero(labels.max(axis=tuple(axes - {axis}))) for axis in sorted(axes)]
    box = tuple(slice(hit[0], hit[-1] + 1) for hit in hits)
    inner = spread(labels[box].shape, most)
    where = tuple(slice(b.start + i.start, b.stop, i.step) for b, i in zip(box, inner, strict=True))
    return where if labels[where].any() else box


def choose_window(result: Viewable, values: NDArray[Any], channel: int | None) -> Window:
    """The usual window of a CT, or else one that holds every cluster. `channel` None is colour."""
    if channel is None and values.dtype == np.uint8:
        return 0.0, 255.0
    where = sample_index(result.labels)
    inside = values[where][result.labels[where] > 0].astype(float)
    if channel is None:
        top = float(inside.max(initial=0))
        return 0.0, 1.0 if 0.25 < top <= 1 else top or 1.0
    centers = np.array([each.center[channel] for each in result.clusters if each.center])
    if channel == 0:
        if result.contrast == "CT" and centers.min() > -10 and centers.max() < _BRAIN_CT[1]:
            return _BRAIN_CT
        if result.settings.window:
            return result.settings.window
        if any(each.tissue == "soft tissue" for each in result.clusters):
            return _BODY_CT
    ends = np.append(usual_ends(inside), centers)
    # Headroom keeps the brightest tissue off white, and shows some of what the mask left out.
    room, where = _HEADROOM * np.ptp(ends), spread(result.labels.shape)
    darkest = np.append(usual_ends(values[where].astype(float)), ends).min()
    low, high = max(ends.min() - room, darkest), ends.max() + room
    if values.dtype == np.uint8:
        high = min(high, 255)
    return float(low), float(high if high > low else low + 1)


def shade(values: NDArray[Any], window: Window, inverted: bool = False) -> NDArray[np.uint8]:
    """`values` as levels from 0 to 255. NaN is black."""
    black, white = window[::-1] if inverted else window
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return values
    with np.errstate(all="ignore"):  # What overflows is clipped.
        levels = np.subtract(values, black, dtype=np.result_type(values.dtype, np.float32))
        levels /= (white - black) / 255
    levels += 0.5
    if values.dtype.kind == "f":
        levels[np.isnan(levels)] = 0
    return levels.clip(0, 255, out=levels).astype(np.uint8)


def usual_ends(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least and greatest finite value, but for the outer half percent."""
    ordered = np.sort(values[np.isfinite(values)])
    outer = len(ordered) // 200
    return ordered[[outer, -1 - outer]] if len(ordered) else ordered
