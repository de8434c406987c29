"""Sorting the frames of a stack into positions and volumes, so that no volume mixes two kinds."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from segfcm.errors import InputError
from segfcm.io.dicom.frames import Frame

_SAME_POSITION = 0.02  # of a pixel
_COMPONENTS = {
    "M": "magnitude", "P": "phase", "R": "real", "I": "imaginary",
    "W": "water", "F": "fat", "IP": "in_phase", "OP": "out_phase", "OPP_PHASE": "out_phase",
}  # fmt: skip
_COMPONENTS |= {name.upper(): name for name in (*_COMPONENTS.values(), "adc", "fa", "tracew")}
_RANKS = {"": 0, "magnitude": 0}
# Vendors' private attributes, as (group, creator, element).
_GE_COMPONENT = (0x43, "GEMS_PARM_01", 0x2F)
_B_VALUES = (
    (0x19, "SIEMENS MR HEADER", 0x0C),
    (0x43, "GEMS_PARM_01", 0x39),
    (0x2001, "Philips Imaging DD 001", 0x03),
)
_GRADIENTS = (
    (0x19, "SIEMENS MR HEADER", 0x0E),
    *((0x19, "GEMS_ACQU_01", element) for element in (0xBB, 0xBC, 0xBD)),
    *((0x2005, "Philips MR Imaging DD 001", element) for element in (0xB0, 0xB1, 0xB2)),
)
_SETTINGS = ("EchoNumbers", "EchoTime", "EffectiveEchoTime", "InversionTime", "InversionTimes")
_SETTINGS += ("FlipAngle", "KVP", "DiffusionGradientOrientation")  # type: ignore[assignment]
_TIMES = ("TemporalPositionIndex", "TemporalPositionIdentifier")
_MOMENTS = ("TriggerTime", "NominalCardiacTriggerDelayTime", "AcquisitionNumber", "InstanceNumber")


def _private(frame: Frame, place: tuple[int, str, int]) -> list[float]:
    group, creator, element = place
    with suppress(KeyError, ValueError, TypeError):
        value = frame.header.dataset.get_private_item(group, element, creator).value
        return np.array(value, float).ravel().round(3).tolist()
    return []


def _component(frame: Frame) -> str:
    """What a frame shows of the signal, such as "phase" or "fat"; empty if it does not say."""
    words = [frame.text("ComplexImageComponent"), *frame.text("FrameType", "ImageType").split()[2:]]
    return " ".join(dict.fromkeys(_COMPONENTS[word] for word in words if word in _COMPONENTS))


def _b_value(frame: Frame) -> float:
    stated = [
        frame.number("DiffusionBValue"),
        *(v for at in _B_VALUES for v in _private(frame, at)[:1]),
    ]
    return next(filter(None, stated), 0.0) % 1e9  # GE adds 10^9 to some.


def _kind(frame: Frame) -> tuple[object, ...]:
    """What sets a frame apart from the others at its position, time aside."""
    component = _component(frame)
    return (
        _RANKS.get(component, 1),
        component,
        _private(frame, _GE_COMPONENT),
        round(_b_value(frame)),
        [frame.header.numbers(name, frame.index).round(3).tolist() for name in _SETTINGS],
        [_private(frame, place) for place in _GRADIENTS],
        frame.text("ConvolutionKernel", "ASLContext"),
    )


def _when(frame: Frame) -> list[float]:
    return [frame.number(name) or 0 for name in (*_TIMES, *_MOMENTS)]


def _volume_order(frame: Frame) -> list[float]:
    """Volumes are numbered by time point, then echo, then magnitude first, then as acquired."""
    slow = [frame.number(name) or 0 for name in (*_TIMES, "EchoNumbers", "EffectiveEchoTime")]
    return [*slow, _RANKS.get(_component(frame), 1), *_when(frame)]


def by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """The frames at each position along the normal, with second copies of a file left out."""
    if (axes := frames[0].axes) is None:
        ordered = sorted(frames, key=lambda frame: frame.number("InstanceNumber") or 0)
        return [[frame] for frame in ordered]
    depths = np.array([frame.position for frame in frames]) @ np.cross(*axes)
    order = np.argsort(depths, kind="stable")
    apart = _SAME_POSITION * min(frames[0].spacing, default=1)
    starts = np.flatnonzero(np.diff(depths[order]) > apart) + 1
    return [_distinct([frames[at] for at in group]) for group in np.split(order, starts)]


def _distinct(frames: list[Frame]) -> list[Frame]:
    if len(frames) == 1:
        return frames
    kept: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        twins = kept[frame.text("SOPInstanceUID", "InstanceNumber"), frame.index, frame.tile]
        if not any(_same_content(frame, twin) for twin in twins):
            twins.append(frame)
    return [frame for twins in kept.values() for frame in twins]


def _same_content(one: Frame, other: Frame) -> bool:
    if one.header.in_memory:
        return one.header.dataset == other.header.dataset
    return filecmp.cmp(one.header.path, other.header.path, shallow=False)


def usual_count(places: Sequence[Sequence[Frame]]) -> int:
    """How many volumes there are: the number of frames that most positions have."""
    counts = sorted(map(len, places))
    return counts[len(counts) // 2]


def take_volume(places: list[list[Frame]], volume: int) -> tuple[list[Frame], list[str]]:
    """One frame a position, all of one kind, and notes."""
    count = usual_count(places)
    odd = [at + 1 for at, place in enumerate(places) if len(place) != count]
    if odd and count > 1:
        raise InputError(
            f"is an incomplete 4-D series: slice {odd[0]} has {len(places[odd[0] - 1])} images "
            f"where most have {count} volumes; add the missing files or remove the stray ones"
        )
    if count > 1:
        # Instance numbers may follow no order, so positions are matched by kind. Timing may differ
        # a little from slice to slice, so they are matched by rank and not by value.
        ranked = [sorted(place, key=lambda each: (_kind(each), _when(each))) for place in places]
        rank = sorted(range(count), key=lambda at: _volume_order(ranked[0][at]))[volume]
        chosen = [place[rank] for place in ranked]
    else:
        chosen = [min(place, key=_volume_order) if len(place) > 1 else place[0] for place in places]
    _check_one_kind(chosen, thoroughly=count > 1)
    notes = [f"{len(odd)} slice(s) were scanned twice; the earlier image was taken."] if odd else []
    return chosen, notes


def _check_one_kind(frames: list[Frame], thoroughly: bool) -> None:
    """Refuse what remains of a 4-D series with files missing. Private attributes are slow."""
    if len(frames) == 1 or frames[0].text("Modality") != "MR":
        return
    b_values = [_b_value(f) if thoroughly else f.number("DiffusionBValue") or 0 for f in frames]
    echoes = [
        frame.number("EchoTime") or frame.number("EffectiveEchoTime") or 0 for frame in frames
    ]
    components = Counter(_component(frame) or "magnitude" for frame in frames)
    for what, mixed in (
        ("b-values", np.ptp(b_values) > max(0.05 * max(b_values), 5)),
        ("echo times", np.ptp(echoes) > 0.2 * max(echoes)),
        (" and ".join(components) + " images", len(components) > 1),
    ):
        if mixed:
            raise InputError(
                f"is an incomplete 4-D series, whose volume would mix {what}; add the missing "
                "files, or give each kind a folder of its own"
            )
