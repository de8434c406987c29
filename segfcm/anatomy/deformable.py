"""Deformable registration: demons that climb the likelihood of the scan under the atlas.

See Thirion, "Image matching as a diffusion process", 1998. The force is the slope of the log
likelihood in `mixture`, so it works on any contrast.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from segfcm.anatomy import kernels, mixture
from segfcm.anatomy.atlas import GREY, LIMBIC, NUCLEI, PALLIDUM, PUTAMEN, WHITE, atlas_volume
from segfcm.anatomy.warp import Warp, from_blocks, resample
from segfcm.ndimage.filters import blur
from segfcm.ndimage.resampling import block_sizes
from segfcm.ndimage.types import Floats, Mask
from segfcm.parallel import VOXELS_PER_TASK, limit_threads, map_threads

_DAMPING = 0.01  # Added to the squared slope, per mm², so that faint evidence moves little.
_MOMENTUM = 0.6
_SAMPLES_A_TASK = 80_000
# A small class with a histogram of its own would learn whatever it first lay on, and stay there.
_TIES = {
    "head_blurred": {NUCLEI: [GREY, WHITE]},
    "head": {NUCLEI: [GREY, WHITE]},
    "deep": {LIMBIC: [GREY], PALLIDUM: [WHITE, WHITE, PUTAMEN]},
}


@dataclass(frozen=True)
class Level:
    """One stage of the registration. Lengths are in atlas millimetres."""

    atlas: str
    cell: float
    """The spacing of the displacements."""
    fluid: float
    """The width of the blur of each step."""
    elastic: float
    """The width of the blur of the displacements after each step."""
    steps: int


def deform(values: Floats, where: Mask, warp: Warp, level: Level) -> Warp:
    """Refine the `warp` of the grid of `values`, (z, y, x), on the samples `where`."""
    volume = atlas_volume(level.atlas)
    voxel = np.linalg.norm(warp.matrix[:3, :3], axis=0)
    blocks = block_sizes(voxel.tolist(), level.cell)
    spacing, to_cells = (voxel * blocks).tolist(), np.linalg.inv(from_blocks(blocks))
    shape = tuple(max(-(-n // size), 2) for n, size in zip(where.shape, blocks, strict=True))
    shifts = resample(warp.shifts, warp.to_shifts @ from_blocks(blocks), shape)
    warp = Warp(warp.matrix, shifts, to_cells)  # The steps change `shifts` in place.
    halves = _halves(values, where, blocks, shape)
    histograms, velocity = mixture.flat_histograms(), np.zeros((3, *shape), np.float32)
    damping = np.float32(_DAMPING * np.prod(blocks) / 2 * volume.step**2)
    spread = partial(blur, sigma=level.fluid, spacing=spacing, zero_border=True)
    ties = np.eye(mixture.CLASSES, dtype=np.float32)  # Each histogram as a mean of others.
    for tied, like in _TIES[level.atlas].items():
        ties[tied] = ties[like].mean(axis=0)

    def forces(slab: _Slab) -> Floats:
        places = warp.places(slab.where, volume, slab.first)
        scores, counts = mixture.score(volume, places[None], slab.bins, histograms[None])
        sums[:, slab.planes] = 0  # By the thread that adds to them, so that they are in its cache.
        kernels.pool(scores[0], slab.cells, sums.reshape(4, -1))
        return counts[0]

    def update(row: int) -> Floats | None:
        """Move along one axis or, for the last row of `sums`, give the next step's gain."""
        if row == 3:
            return np.float32(volume.step) / (spread(sums[3]) + damping)
        if gain is not None:
            velocity[row] *= _MOMENTUM
            velocity[row] += spread(sums[row]) * gain
            shifts[row] = blur(shifts[row] + velocity[row], level.elastic, spacing)
        return None

    sums = np.zeros((4, *shape), np.float32)
    gain: Floats | None = None
    # The first two steps only learn the histograms and the gain.
    for step in range(-2, level.steps):
        counts = np.sum(map_threads(forces, halves[step % 2]), axis=0)
        histograms = mixture.histograms_of(counts) @ ties.T
        if step >= -1:
            with limit_threads(1 if sums.size < VOXELS_PER_TASK else None):
                gain = map_threads(update, range(4))[3]
    return warp


@dataclass(frozen=True, eq=False)
class _Slab:
    """The samples of some whole planes of cells, so that no two threads add to one cell."""

    first: int
    planes: slice
    """Those of the cells."""
    where: Mask
    bins: kernels.Bytes
    cells: np.ndarray


def _halves(
    values: Floats, where: Mask, blocks: Sequence[int], shape: Sequence[int]
) -> list[tuple[_Slab, ...]]:
    """The samples in two sets of alternate rows. Steps take them in turn, at half the cost."""
    z, y, x = (np.arange(n, dtype=np.int32) // b for n, b in zip(where.shape, blocks, strict=True))
    binning = mixture.Binning(values[::2, ::2, ::2][where[::2, ::2, ::2]])
    passed = np.cumsum([np.count_nonzero(plane) for plane in where])
    tasks = 2 * -(-passed[-1] // (2 * _SAMPLES_A_TASK))
    cuts = np.searchsorted(passed, passed[-1] * np.arange(1, tasks) / tasks) + blocks[0] // 2
    edges = [0, *(cuts // blocks[0] * blocks[0]), len(where)]

    odd = (np.add.outer(range(len(z)), range(len(y))) % 2 == 1)[..., None]

    def slab(rows: Mask, planes: slice) -> _Slab:
        kept = where[planes] & rows[planes]
        cells = (z[planes, None, None] * shape[1] + y[:, None]) * shape[2] + x
        own = slice(planes.start // blocks[0], -(-planes.stop // blocks[0]))
        return _Slab(planes.start, own, kept, binning(values[planes][kept]), cells[kept])

    parts = map(slice, edges, edges[1:])
    return [
        *zip(*map_threads(lambda part: (slab(odd, part), slab(~odd, part)), parts), strict=True)
    ]
