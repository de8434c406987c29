"""White-matter lesions, which are brighter on FLAIR than normal tissue in their place can be."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segfcm.anatomy.lesions import lesion_membership
from segfcm.errors import InputError
from segfcm.ndimage.components import Components, fill_holes
from segfcm.ndimage.distance import distance_inside
from segfcm.ndimage.filters import blur, wide_mean
from segfcm.ndimage.morphology import dilate
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats, Mask, Spacing

# Scores count from the median of grey matter, in units of its spread. Normal cortex reaches 2.5.
# A voxel's score must exceed these by minus the logarithm of its prior of white matter.
_CORE, _MARGIN = 3.1, 0.6
_ISLAND_CORE = 1.8
_SMALLEST, _LARGE = 8, 1000  # mm³
_FLUID = 0.7  # Of grey matter's intensity. What is darker holds fluid.


class Priors(NamedTuple):
    """How likely each voxel is to be cortex and white matter, from its place alone."""

    cortex: Floats
    white: Floats

    @classmethod
    def from_depth(cls, scan: NDArray[Any], mask: Mask, spacing: Spacing) -> "Priors":
        """For want of an atlas, as in one slice: white matter lies deep and far from dark fluid."""
        values = _from_zero(scan, mask)
        tissue = mask & (values > _FLUID * np.median(values[mask]))
        deep, dry = (distance_inside(each, spacing) for each in (fill_holes(mask), tissue))
        white = np.minimum((deep - 4) / 20, dry / 8).clip(0, 1)
        return cls(1 - white, white)


def is_flair(scan: NDArray[Any], mask: Mask, white: NDArray[Any]) -> bool:
    """Whether a brain scan has dark fluid, unlike a T2, and bright cortex, unlike a T1.

    `scan` has little bias, and `white` is high where white matter is or should be.
    """
    values, white = (subsample(part[mask], 50_000) for part in (scan, white))
    least, most = np.quantile(values, [0.01, 0.99])
    tissue = values[values - least >= _FLUID * (np.median(values) - least)]
    # Mixed voxels are the darkest of these, and lesions the brightest.
    low, middle, high = np.quantile(tissue, [0.15, 0.52, 0.88])
    darker, brighter = (values >= low) & (values <= middle), (values >= middle) & (values <= high)
    return bool(white[darker].mean() > white[brighter].mean() and middle - least > most - middle)


def find_hyperintensities(
    flair: NDArray[Any],
    mask: Mask,
    spacing: Spacing,
    priors: Priors | None = None,
    white_matter: Mask | None = None,
) -> Floats:
    """The membership of white-matter lesions in a FLAIR.

    The core of a lesion is brighter than any cortex, or is a bright island in white matter.
    `lesion_membership` draws its border.

    Parameters
    ----------
    flair : array, shape ([z,] y, x)
        The scan as it was acquired, neither denoised nor corrected.
    mask : array of bool, the same shape
        The brain.
    spacing : sequence of float
        The voxel size in mm.
    priors : Priors, optional
        From an atlas, in the shape of `flair`. Without them, depth stands in.
    white_matter : array of bool, optional
        White matter according to a T1. Small lesions that it does not surround are dropped.

    Returns
    -------
    array of float32
        From 0 to 1, in the shape of `flair`. A lesion is where it exceeds 0.5.

    References
    ----------
    .. [1] Van Leemput et al., "Automated segmentation of multiple sclerosis lesions by model
       outlier detection", IEEE Transactions on Medical Imaging 20, 2001.

    Examples
    --------
    >>> radius = np.hypot(*np.mgrid[-80:80, -80:80])
    >>> flair = np.select([radius < 4, radius < 56, radius < 70], [150, 85, 100], 0)
    >>> flair = flair + np.random.default_rng(0).normal(0, 4, flair.shape)
    >>> lesions = find_hyperintensities(flair, radius < 70, (1, 1)) > 0.5
    >>> bool(lesions[radius < 4].all()), bool(lesions[radius > 5].any())
    (True, False)
    """
    # Only an atlas knows where the cortex is at its brightest: the insula and the limbic lobe.
    doubt = 0 if priors else 1.2
    priors = priors or Priors.from_depth(flair, mask, spacing)
    values = blur(_from_zero(flair, mask), 0.5, spacing)
    normal = _NormalBrain(values, mask, priors, spacing)
    score, prior = normal.scores(values * mask), normal.white_prior()
    surprise = -np.log(prior + np.float32(0.01))
    wet = blur(score < normal.fluid_score, 2, spacing)
    surprise[wet > 0.35] = np.inf  # Thin and bright: the septum, the choroid plexus, dura and fat.

    cores = blur(score.clip(normal.white_score), 0.6, spacing) > _CORE + doubt + surprise
    if mask.ndim == 3:  # In a slice, the cortex itself falls apart into islands.
        cores |= _islands(score, wet, prior, spacing) & (score > _ISLAND_CORE)
    if not cores.any():
        return np.zeros_like(score)
    possible = score > _MARGIN + surprise
    membership = lesion_membership(
        score, cores, normal.white_score, possible, spacing, reach=4, odds=2.3
    )
    likely = _in_white_matter(membership > 0.5, prior, wet, white_matter, spacing)
    return membership * (mask & likely)


def _from_zero(scan: NDArray[Any], mask: Mask) -> Floats:
    """Finite values, with fluid back at 0 if the scan was standardised to a mean of 0."""
    values = np.nan_to_num(scan.astype(np.float32), copy=False, posinf=0, neginf=0)
    values -= min(float(np.quantile(subsample(values[mask], 20_000), 0.002)), 0.0)
    return values


class _NormalBrain:
    """The bias field and the intensities of grey and white matter, estimated at about 2 mm."""

    def __init__(self, values: Floats, mask: Mask, priors: Priors, spacing: Spacing) -> None:
        self._shape, self._blocks = mask.shape, block_sizes(spacing, 2)
        self._steps = np.multiply(spacing, self._blocks).tolist()
        # Single voxels, since block means would understate the spread.
        every = tuple(slice(None, None, size) for size in self._blocks)
        values, inside = values[every], mask[every] & (shrink(mask, self._blocks) > 0.9)
        self._white_prior = shrink(priors.white, self._blocks)
        tissue = inside & (values > _FLUID * _median(values, inside))
        grey = all_grey = tissue & (priors.cortex[every] > 0.6)
        white = all_white = tissue & (self._white_prior >= 0.9 * self._white_prior.max())

        self._field, even = np.ones_like(values), values
        for _ in range(3):  # Lesions are left out, or the field would absorb the large ones.
            level, spread = _level_and_spread(even, grey)
            bright = (even > level + 1.8 * spread) & (self._white_prior > 0.3)
            healthy = ~dilate(blur(bright, 1.5, self._steps) > 0.4, 3, self._steps)
            grey, white = all_grey & healthy, all_white & healthy & (even < level + spread / 2)
            gain = np.where(white, even / _median(even, white), even / _median(even, grey))
            self._field *= wide_mean(gain, grey | white, 12, self._steps)
            even = values / self._field
        self._level, self._spread = _level_and_spread(even, grey)
        self.white_score = (_median(even, white) - self._level) / self._spread
        self.fluid_score = (_FLUID - 1) * self._level / self._spread

    def scores(self, values: Floats) -> Floats:
        even = values / self._enlarged(self._field)
        return np.divide(even - self._level, self._spread, dtype=np.float32)

    def white_prior(self) -> Floats:
        """Blurred, since the folds of two brains never match."""
        return self._enlarged(blur(self._white_prior, 1.5, self._steps))

    def _enlarged(self, coarse: NDArray[Any]) -> Floats:
        return enlarge(coarse, self._blocks, self._shape)


def _median(values: Floats, where: Mask) -> float:
    if not where.any():
        raise InputError("the FLAIR shows too little normal brain to tell lesions from it")
    return float(np.median(values[where]))


def _level_and_spread(values: Floats, where: Mask) -> tuple[float, float]:
    """The median, and a standard deviation taken from the bright side, which holds no fluid."""
    median, upper = _median(values, where), float(np.quantile(values[where], 0.84))
    return median, max(upper - median, 0.07 * median)  # Cortex varies, however clean the scan.


def _volumes(counts: NDArray[Any], spacing: Spacing) -> NDArray[Any]:
    """In mm³. In a slice, a region counts as the cube of which it is a face."""
    return (counts * np.prod(spacing)) ** (3 / len(spacing))


def _islands(score: Floats, wet: Floats, prior: Floats, spacing: Spacing) -> Mask:
    """Small bright regions that touch neither the cortex, which is one large sheet, nor fluid."""
    parts = Components(score > 0)
    sizes = _volumes(parts.sizes, spacing)
    dry = parts.mean(wet) < 0.03
    return parts.select((sizes > _SMALLEST) & (sizes < _LARGE) & dry & (parts.mean(prior) > 0.3))


def _in_white_matter(
    lesions: Mask, prior: Floats, wet: Floats, white_matter: Mask | None, spacing: Spacing
) -> Mask:
    """The surroundings of all `lesions` but bright grey matter and the lining of the ventricles."""
    parts = Components(dilate(lesions, 2.5, spacing))
    counts = parts.sum(lesions)
    likely = parts.sum(prior * lesions) > 0.3 * counts
    if white_matter is not None:
        ring = ~dilate(lesions, 1, spacing)
        likely &= parts.sum(ring * (white_matter - 3 * wet)) >= 0.2 * parts.sum(ring)
    return parts.select(likely | (_volumes(counts, spacing) > _LARGE))
