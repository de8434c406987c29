"""Affine registration: where a head lies, which way it faces and how large it is."""

from dataclasses import dataclass
from functools import cache
from itertools import permutations, product

import numpy as np

from segfcm.anatomy import mixture
from segfcm.anatomy.atlas import atlas_volume
from segfcm.anatomy.coarse_scan import CoarseScan
from segfcm.anatomy.kernels import Bytes
from segfcm.anatomy.warp import Matrix, from_blocks, index_map, repeated, transformed
from segfcm.ndimage.distance import distance_inside
from segfcm.ndimage.morphology import between, dilate, erode
from segfcm.ndimage.resampling import block_sizes, shrink
from segfcm.ndimage.subsampling import jittered, subsample
from segfcm.ndimage.types import Doubles, Floats, Mask, Spacing
from segfcm.parallel import map_ranges

USUAL_SCALE = 1.1  # Atlas mm in one of the scan's: the template is larger than most heads.
_BRAIN_CENTRE = np.array([10.0, -20.0, 0.0])
_SCALP_TOP = 88.0  # Atlas mm above that centre.
_REACH = 125.0  # Atlas mm from that centre, within which the atlas knows something.
_LEVER = 60.0  # mm. Positions are divided by it, so that all twelve parameters move alike.
# Nats a sample for a squared strain. Children are small, but no brain is twice the usual size.
_SHAPE_COST, _CHILD_COST, _GIANT_COST = 1.2, 0.1, 1.0
_LONGEST_STEP = 8.0  # mm.
_RIM = 7  # mm of air. With more, the head's outline would outweigh the brain inside it.
_HESSIAN_SAMPLES = 1500  # The Hessian only scales the step, so a few samples will do.
_HEADER_TRUST = 0.03  # Nats by which another orientation must beat the header's.


@dataclass(frozen=True, eq=False)
class Pose:
    """An affine placement."""

    matrix: Matrix
    """From the scan's world to atlas mm."""
    gain: float
    """The nats a sample by which the atlas explains the scan better than one histogram does."""

    @property
    def size(self) -> float:
        """The head's length over a usual adult's."""
        return float(USUAL_SCALE / np.cbrt(np.linalg.det(self.matrix)))

    @property
    def turn(self) -> float:
        """The degrees by which the head is turned away from the header's axes."""
        left, _, right = np.linalg.svd(self.matrix[:3, :3])
        return float(np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1))))


def find_pose(scan: CoarseScan) -> Pose:
    """Place the atlas, starting from every way in which the header's axes could be mixed up."""
    blocks = block_sizes(scan.steps, 6.1)
    steps, to_world = np.multiply(scan.steps, blocks).tolist(), scan.to_world @ from_blocks(blocks)
    solid = _outline(shrink(scan.values, blocks), steps)
    near = repeated(dilate(solid, _RIM, steps), blocks, scan.values.shape)
    sparse = _Samples.of(scan, near, 15.0)
    body = subsample(transformed(to_world, np.argwhere(solid).T), 3000)
    middling, turns = _Samples.of(scan, near, 10.5), _quarter_turns()

    def search(likeliest: Doubles, others: list[Doubles]) -> Matrix:
        tilted = [_pitch(angle) @ likeliest for angle in (-0.4, 0, 0.4)]
        starts = [_start(body, turn, scale) for scale in (0.95, 1.15, 1.45) for turn in tilted]
        own = len(starts)
        starts += [_start(body, turn, USUAL_SCALE) for turn in others]
        matrices, gains = _ascend(sparse, np.array(starts), "head_outline", 10)
        kept = [*np.argsort(-gains[:own])[:4], *(own + np.argsort(-gains[own:])[:2])]
        matrices, gains = _ascend(middling, matrices[kept], "head_blurred", 12)
        gains[4:] -= _HEADER_TRUST
        return matrices[gains.argmax()]

    best = search(turns[0], turns[1:])
    nearest = max(turns, key=lambda turn: (turn * best[:3, :3]).sum())
    if nearest is not turns[0]:  # That orientation was tried from one start only.
        best = search(nearest, [])
    dense = _Samples.of(scan, near, 7.5).within_reach(best)
    # The outline can stretch the brain over face and neck, so a shorter one is tried as well.
    smaller = index_map([1.2, 1.08, 1.05], [-0.2 * (_BRAIN_CENTRE[0] + _SCALP_TOP), 0, 0]) @ best
    matrices, gains = _ascend(dense, np.array([best, smaller]), "head_blurred", 10)
    return Pose(matrices[gains.argmax()], float(gains.max()))


def subject_depth(scan: CoarseScan) -> float:
    """The radius in mm of the largest ball that fits in the subject."""
    blocks = block_sizes(scan.steps, 6.1)
    steps = np.multiply(scan.steps, blocks).tolist()
    outline = np.pad(_outline(shrink(scan.values, blocks), steps), 1)
    return float(distance_inside(outline, steps).max())


def _outline(values: Floats, steps: Spacing) -> Mask:
    """The subject, with its cavities and without thin things such as a head holder."""
    air = np.quantile(values, 0.1)
    subject = np.median(values[values >= min(values.mean(), values.max())])
    solid = between(values >= air + 0.3 * (subject - air))
    thick = dilate(erode(solid, 13, steps), 13, steps)
    return thick if thick.any() else np.ones_like(solid)


@cache
def _quarter_turns() -> list[Doubles]:
    """The 24 rotations that take axes to axes. The first is no rotation."""
    every = (np.eye(3)[list(order)] * signs for order in permutations(range(3))
             for signs in product((1, -1), repeat=3))  # fmt: skip
    return [turn for turn in every if np.linalg.det(turn) > 0]


def _pitch(angle: float) -> Doubles:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _start(body: Doubles, turn: Doubles, scale: float) -> Matrix:
    """Put the atlas's vertex on the highest of the (3, n) points of the `body`."""
    points = scale * turn @ body
    top = points[0].max()
    centre = points.compress(points[0] > top - _SCALP_TOP, axis=1).mean(axis=1)
    centre[0] = max(top - _SCALP_TOP, points[0].mean())
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = scale * turn, _BRAIN_CENTRE - centre
    return matrix


@dataclass(frozen=True, eq=False)
class _Samples:
    points: Floats
    """Shape (3, n), in world mm."""
    bins: Bytes

    @classmethod
    def of(cls, scan: CoarseScan, where: Mask, apart: float) -> "_Samples":
        """Blocks of `where` that lie about `apart` mm from each other."""
        stride = min(apart**3 / np.prod(scan.steps), np.count_nonzero(where) / (2.5e6 / apart**3))
        index = jittered(where.size, max(stride, 1))
        index = index[where.reshape(-1)[index]]
        points = transformed(scan.to_world, np.array(np.unravel_index(index, where.shape)))
        values = scan.values.reshape(-1)[index]
        return cls(points.astype(np.float32), mixture.Binning(values)(values))

    def within_reach(self, matrix: Matrix) -> "_Samples":
        places = transformed(matrix, self.points)
        away = np.linalg.norm(places - _BRAIN_CENTRE[:, None], axis=0)
        kept = away <= max(_REACH, np.quantile(away, 0.05))
        return _Samples(self.points[:, kept], self.bins[kept])


def _ascend(
    samples: _Samples, matrices: Doubles, atlas: str, steps: int
) -> tuple[Doubles, Doubles]:
    """Improve each of (n, 4, 4) `matrices`. Return them, and their gains less their strain."""
    parts = map_ranges(
        lambda start, stop: _gauss_newton(samples, matrices[start:stop], atlas, steps),
        len(matrices),
        max(len(matrices) // 2, 1),
    )
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _gauss_newton(
    samples: _Samples, matrices: Doubles, atlas: str, steps: int
) -> tuple[Doubles, Doubles]:
    """Alternate a step of each matrix with a step of its histograms.

    The outer product of the slopes stands for the Hessian. It overstates the curvature far from
    the optimum, so a step is lengthened for as long as the direction holds.
    """
    volume, count = atlas_volume(atlas), len(matrices)
    frame = np.diag([_LEVER, _LEVER, _LEVER, 1])
    frame[:3, 3] = samples.points.mean(axis=1)
    points = np.ones((4, len(samples.bins)), np.float32)
    points[:3] = (samples.points - frame[:3, 3:]) / _LEVER
    few = subsample(points, _HESSIAN_SAMPLES)
    products = (few[:, None] * few).reshape(16, -1).T / few.shape[1]
    current = (matrices @ frame)[:, :3]
    histograms = np.array([mixture.flat_histograms()] * count)
    stretch, last = np.full(count, 2.0), np.zeros((count, 12))
    for step in range(-2, steps + 1):
        places = np.einsum("sij,jn->sin", volume.to_voxels(current), points)
        scores, counts = mixture.score(volume, places, samples.bins, histograms)
        histograms = mixture.histograms_of(counts)
        if not 0 <= step < steps:
            continue
        slopes, share = scores[:, :3], 1 / len(samples.bins)
        gradient = np.einsum("sin,jn->sij", slopes, points).reshape(-1, 12) * (share / volume.step)
        slopes = np.ascontiguousarray(subsample(slopes, _HESSIAN_SAMPLES))
        outer = (slopes[:, :, None] * slopes[:, None]).reshape(count, 9, -1) @ products
        hessian = outer.reshape(count, 3, 3, 4, 4).swapaxes(2, 3).reshape(count, 12, 12)
        strain, change = _strain(current)
        gradient = gradient - 2 * np.einsum("nr,nrp->np", strain, change)
        stretch *= np.where((gradient * last).sum(axis=1) < 0, 0.5, 1.3)
        hessian = hessian / volume.step**2 / stretch[:, None, None]
        hessian += 2 * change.swapaxes(1, 2) @ change + 1e-6 * np.eye(12)
        last = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        last *= _LONGEST_STEP / np.abs(last).max(axis=1, keepdims=True).clip(_LONGEST_STEP)
        current = current + last.reshape(count, 3, 4)
    gains = np.log(scores[:, 3]).mean(axis=1) + mixture.entropy(samples.bins)
    matrices = matrices.copy()
    matrices[:, :3] = current @ np.linalg.inv(frame)
    return matrices, gains - np.square(_strain(current)[0]).sum(axis=1)


def _strain(parameters: Doubles) -> tuple[Doubles, Doubles]:
    """How far (n, 3, 4) maps are from a usual head's: (n, 10) residuals and their Jacobians."""
    linear, eye = parameters[:, :, :3] / _LEVER, np.eye(3)
    metric = linear @ linear.swapaxes(1, 2)
    size = np.trace(metric, axis1=1, axis2=2)[:, None, None] / 3
    half = np.einsum("ia,njb->nijab", eye, linear)
    change = (half + half.swapaxes(1, 2)) / size[..., None, None]
    growth = 2 / 3 * linear / size
    change -= (metric / size)[..., None, None] * growth[:, None, None]
    shape = np.sqrt(_SHAPE_COST) / 2
    scale = np.sqrt(np.where(size < USUAL_SCALE**2, _GIANT_COST, _CHILD_COST)) / 2
    residuals = np.column_stack(
        [
            shape * (metric / size - eye).reshape(-1, 9),
            (scale * np.log(size / USUAL_SCALE**2))[:, 0],
        ]
    )
    jacobians = np.zeros((len(linear), 10, 3, 4))
    jacobians[:, :9, :, :3] = shape * change.reshape(-1, 9, 3, 3)
    jacobians[:, 9, :, :3] = scale * growth
    return residuals, jacobians.reshape(-1, 10, 12) / _LEVER
