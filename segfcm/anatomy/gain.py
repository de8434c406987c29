"""The bias field of a head, from the voxels on whose tissue the atlas and the scan agree.

Knowing the tissues lets it follow the coil more closely than a polynomial could, without taking
dark white matter or the bright deep nuclei for a change of gain.
"""

from dataclasses import dataclass

import numpy as np

from segfcm.anatomy.slice_gains import interleaving_gains, residual_gains, thick_axis
from segfcm.anatomy.tissues import AtlasSample, tissue_levels
from segfcm.anatomy.warp import Matrix, from_blocks, resample
from segfcm.grid import Grid
from segfcm.ndimage.filters import blur
from segfcm.ndimage.resampling import block_sizes, enlarge
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges
from segfcm.preprocess.flatness import flatness

_CELL = 6.1  # mm.
_FIRST_WIDTHS, _WIDTHS = (25,), (22, 18, 15, 15)  # mm, of the blur in each round.
_TOLERANCE = 0.5  # Of the gap between grey and white. Residuals well past it are anatomy.
_USUAL_GAIN = 0.2  # A tissue that is much further from its level is more likely a lesion.
_LEAST_GAP = 0.1  # Of the level, so that a weak contrast still lets a field through.


@dataclass(frozen=True, eq=False)
class LocalField:
    """A gain for each channel, held on cells of a few voxels."""

    cells: Floats
    """Shape (channel, z, y, x)."""
    blocks: tuple[int, ...]
    shape: tuple[int, ...]

    def volumes(self) -> Floats:
        """The field on the grid, (channel, z, y, x)."""
        return np.array([enlarge(each, self.blocks, self.shape) for each in self.cells])

    def divide(self, stack: Floats) -> Floats:
        """Divide (channel, z, y, x) by the field, in place."""
        for channel, cells in zip(stack, self.cells, strict=True):
            self._divide(channel, cells)
        return stack

    def _divide(self, volume: Floats, cells: Floats) -> None:
        planes = enlarge(cells, (self.blocks[0], 1, 1), (self.shape[0], *cells.shape[1:]))

        def work(start: int, stop: int) -> None:
            slab = volume[start:stop]
            slab /= enlarge(planes[start:stop], (1, *self.blocks[1:]), slab.shape)

        map_ranges(work, len(volume), 16)


def fit_local_field(
    stack: Floats, grid: Grid, sample: AtlasSample, start: Floats, to_start: Matrix
) -> LocalField | None:
    """Fit the field of a denoised (channel, z, y, x) image; None if a tissue is not in view.

    The first channel decides each voxel's tissue for all. Its field begins as `start`, a rough
    one, to whose indices `to_start` leads from the grid's.
    """
    values = stack.reshape(len(stack), -1).take(sample.index, axis=1)
    if tissue_levels(values[:1], sample.chances) is None:
        return None
    flat, blocks = flatness(stack, grid, sample.index), block_sizes(grid.steps, _CELL)
    thick = thick_axis(grid)
    blocks = tuple(1 if axis == thick else size for axis, size in enumerate(blocks))
    shape = tuple(-(-n // size) for n, size in zip(grid.mask.shape, blocks, strict=True))
    places = [place // size for place, size in zip(grid.places(sample.index), blocks, strict=True)]
    cell, spacing = np.ravel_multi_index(places, shape), np.multiply(grid.steps, blocks).tolist()
    field = np.ones((len(stack), *shape), np.float32)
    field[0] = resample(np.stack([start] * 3), to_start @ from_blocks(blocks), shape)[0]
    if thick is not None:
        for gain, volume in zip(field, stack, strict=True):
            gain.swapaxes(thick, 2)[...] *= interleaving_gains(volume, grid, thick)

    def smoothed(amounts: Floats, width: float) -> Floats:
        sums = np.bincount(cell, amounts, field[0].size).reshape(shape)
        return blur(sums, width, spacing, zero_border=True)

    for turn, width in enumerate(_FIRST_WIDTHS + _WIDTHS):
        corrected = values / field.reshape(len(stack), -1).take(cell, axis=1)
        levels = tissue_levels(corrected, sample.chances, flat)
        assert levels is not None
        by_place = turn < len(_FIRST_WIDTHS)  # A strong field scrambles tissues told by intensity.
        tissue = _tissues(corrected[0], levels[:, 0], sample.chances, by_place)
        for gain, row, level in zip(field, corrected, levels.T.astype(np.float32), strict=True):
            residual, weight = _evidence(
                row, level, tissue, sample.chances, flat if by_place else None
            )
            total = smoothed(weight, width)
            change = smoothed(weight * residual, width) / (total + 0.02 * total.max() + 1e-30)
            gain *= np.exp(1.3 * change)  # A mean of residuals understates a peak.
            if thick is not None and not by_place:
                rest = residual - 1.3 * change.reshape(-1)[cell]
                gain.swapaxes(thick, 2)[...] *= residual_gains(
                    places[thick], shape[thick], rest, weight
                )
    field /= field.reshape(len(stack), -1).take(cell, axis=1).mean(axis=1)[:, None, None, None]
    return LocalField(field, blocks, grid.mask.shape)


def _tissues(values: Floats, levels: np.ndarray, chances: Floats, by_place: bool) -> np.ndarray:
    """0 for CSF, 1 for grey and 2 for white matter."""
    if by_place:
        return (chances[2] > chances[1]) + 1
    fluid, grey, white = np.abs(values - levels.astype(np.float32)[:, None])
    return ((white < grey) + 1) * (np.minimum(grey, white) < fluid)


def _evidence(
    values: Floats, levels: Floats, tissue: np.ndarray, chances: Floats, flat: Floats | None
) -> tuple[Floats, Floats]:
    """Each voxel's relative departure from its tissue's level, and its weight.

    With `flat`, the tissues were told by place alone, so only sure and flat voxels count.
    """
    levels = np.maximum(levels, 1e-3)
    level, gap = levels[tissue], max(abs(levels[1] - levels[2]), _LEAST_GAP * levels[1:].max())
    residual = (values / level - 1).clip(-0.5, 0.5)
    chance = np.where(tissue == 2, chances[2], chances[1]) * (tissue > 0)
    weight = np.square(chance * level)
    if flat is not None:
        weight *= np.square(chance / (1 + np.square((values / level - 1) / _USUAL_GAIN))) * flat
    else:
        weight *= np.exp(-0.5 * np.minimum(np.square((values - level) / (_TOLERANCE * gap)), 40))
    offsets = np.bincount(tissue, weight * residual, 3) / (np.bincount(tissue, weight, 3) + 1e-30)
    return residual - offsets.astype(np.float32)[tissue], weight
