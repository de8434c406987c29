"""Whether a result can be a brain, and what is doubtful about it."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from segfcm.anatomy.atlas import INTRACRANIAL, atlas_volume
from segfcm.anatomy.names import CSF, GREY, WHITE
from segfcm.anatomy.placement import Placement
from segfcm.anatomy.tissues import AtlasSample
from segfcm.anatomy.warp import transformed
from segfcm.ndimage.types import Doubles, Floats

_POSSIBLE_ML = 150, 2700  # From a preterm baby's cavity to past the largest adult's.
_POSSIBLE_SHARES = {CSF: (0, 0.75), GREY: (0.1, 0.85), WHITE: (0.05, 0.75)}
_USUAL_SHARES = {CSF: (0.01, 0.45), GREY: (0.25, 0.7), WHITE: (0.17, 0.55)}
_INFANT = 0.85  # Of an adult head's length, which a child reaches in its first year.
_LEAST_COVERAGE = 0.95
_MOST_TURN = 65  # Degrees. Nobody lies further from the position that the header states.
_MOST_OVERLAP = 1.0


def coverage(placement: Placement) -> float:
    """The share of the intracranial space that lies in the field of view."""
    back = np.linalg.inv(placement.pose.matrix @ placement.scan.to_world)
    places, ends = transformed(back, _cavity_points()) + 0.5, np.array(placement.scan.values.shape)
    return float(((places >= 0) & (places <= ends[:, None])).all(axis=0).mean())


@cache
def _cavity_points() -> Doubles:
    """Points that fill the intracranial space: (3, n), in atlas mm."""
    volume = atlas_volume("head_blurred")
    cavity = volume.layers[::2, ::2, ::2, INTRACRANIAL].sum(axis=-1, dtype=np.uint16) > 200
    return np.array(np.nonzero(cavity)) * 2 * volume.step + volume.origin[:, None]


def is_infant(placement: Placement) -> bool:
    """Whether the head is so small that its white matter may lack myelin."""
    return placement.pose.size < _INFANT


def impossibility(
    placement: Placement, shares: Mapping[str, float], ml: float | None
) -> str | None:
    """Why tissues of these `shares`, with a total of `ml`, cannot be a brain; None if they can."""
    if ml is not None and not _POSSIBLE_ML[0] * coverage(placement) < ml < _POSSIBLE_ML[1]:
        return f"it would hold {ml:,.0f} mL"
    return _odd_share(shares, _POSSIBLE_SHARES)


def placement_doubts(placement: Placement, oriented: bool) -> list[str]:
    """What the user should know of the head itself. `oriented`: the header gives directions."""
    doubts = []
    if not placement.sure:
        doubts.append("the atlas fits this head only loosely; check the mask in the overlay")
    if (seen := coverage(placement)) < _LEAST_COVERAGE:
        doubts.append(
            f"the field of view cuts off about {1 - seen:.0%} of the brain, so volumes are too low"
        )
    if is_infant(placement):
        doubts.append(
            "the head is as small as an infant's, but the atlas is of adults; "
            "check the voxel size, and grey and white matter in the overlay"
        )
    if oriented and placement.pose.turn > _MOST_TURN:
        doubts.append(
            "the head does not lie as its header says; it was found all the same, "
            "but left and right may be swapped"
        )
    return doubts


def tissue_doubts(shares: Mapping[str, float]) -> list[str]:
    """What is unusual about the tissues' `shares` of a whole brain."""
    odd = _odd_share(shares, _USUAL_SHARES)
    return [f"{odd}, which is unusual; check the overlay"] if odd else []


def overlap(values: Floats, sample: AtlasSample) -> float:
    """The spread of grey plus that of white matter, over the gap between them.

    This is the coefficient of joint variation (Ganzetti et al. 2016), from quartiles. Motion and
    noise raise it.
    """
    grey, white = (np.quantile(values[row > 0.8], [0.25, 0.5, 0.75]) for row in sample.chances[1:])
    return float((np.ptp(grey) + np.ptp(white)) / 1.35 / max(abs(grey[1] - white[1]), 1e-9))


def quality_doubts(values: Floats, sample: AtlasSample) -> list[str]:
    """What is doubtful about the sampled `values` of a T1 or a T2."""
    if np.count_nonzero(sample.chances[1:] > 0.8, axis=1).min() < 100:
        return []
    if overlap(values, sample) <= _MOST_OVERLAP:
        return []
    return [
        "grey and white matter are hard to tell apart in this scan, from motion, noise or a weak "
        "contrast; their volumes are uncertain"
    ]


def _odd_share(
    shares: Mapping[str, float], limits: Mapping[str, tuple[float, float]]
) -> str | None:
    for tissue, share in shares.items():
        if not limits[tissue][0] <= share <= limits[tissue][1]:
            return f"{share:.0%} of the brain comes out as {tissue}"
    return None
