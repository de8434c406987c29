"""Rigid registration of a further scan of the same brain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, erode
from segfcm.ndimage.resampling import block_sizes, shrink
from segfcm.ndimage.types import Floats, Mask
from segfcm.parallel import thread_count

Matrix = NDArray[np.float64]

_THINNEST_SLAB = 30  # mm. A thinner one says too little about a tilt.
_ONE_BRAIN = 0.08  # Edge agreement is 0.25 or more for one person, and up to 0.06 for two.
_BETTER_FIT = 1.04  # The gain in agreement that is worth the blur of resampling.
_LEAST_INTERIOR = 150_000  # mm³. A newborn's brain has more.
_LEVER = 50  # mm that a typical voxel lies from the centre of rotation.


@dataclass(frozen=True)
class _Level:
    """One level of the search. Lengths are in mm."""

    voxel: float
    sigma: float
    margin: float
    """How much is compared around the brain. The skull guides from afar, but the scalp slides."""
    samples: int
    first_step: float
    last_step: float


_COARSE = _Level(voxel=4, sigma=3, margin=12, samples=3000, first_step=4, last_step=0.25)
_FINE = _Level(voxel=1.5, sigma=0.6, margin=2, samples=16_000, first_step=0.5, last_step=0.02)


def can_register(image: Image) -> bool:
    """Whether `image` is a volume with a position in the patient, and no thin slab."""
    if image.ndim < 3 or image.spacing is None or not image.geometry.oriented:
        return False
    return min(image.shape) >= 4 and np.multiply(image.shape, image.spacing).min() >= _THINNEST_SLAB


def register_channel(image: Image, channel: Image, mask: Mask) -> NDArray[Any]:
    """Bring another scan of the same head onto the grid of `image`, by a rotation and a shift.

    Mutual information is maximised in and around the brain [1]_, so the two contrasts may differ.
    The result does not depend on the number of threads.

    Parameters
    ----------
    image : Image
        The scan that stays in place. `can_register` holds for it.
    channel : Image
        The further scan, of one channel and on any grid. `can_register` holds for it.
    mask : array of bool, shape of `image`
        The brain.

    Returns
    -------
    array, shape of `image`
        Interpolated linearly, with NaN outside the channel's field of view. If the two scans
        already match voxel for voxel, it is the channel's own array.

    Raises
    ------
    InputError
        If the folds of the two brains cannot be made to coincide, as with another person's scan.

    References
    ----------
    .. [1] Mattes et al., "PET-CT image registration in the chest using free-form deformations",
       IEEE Transactions on Medical Imaging 22, 2003.

    Examples
    --------
    >>> flair = register_channel(t1, segfcm.read("flair.nii.gz"), brain)  # doctest: +SKIP
    """
    fixed, moving = _Volume.of(image), _Volume.of(channel)
    mask = _large_enough(_Volume(mask, image.affine))
    brain = _Volume(mask, image.affine)
    coarse = _Search(fixed, moving, brain, _COARSE)
    box = bounding_box(mask, 2 * _FINE.margin, brain.spacing)
    fine = _Search(fixed.cropped(box), moving, brain.cropped(box), _FINE)
    edges = _Edges(fixed.cropped(box), moving, brain.cropped(box))

    for start in _starts(fixed, moving):
        motion = fine.improve(coarse.improve(start))
        if (agreement := edges.agreement(motion)) >= _ONE_BRAIN:
            break
    if channel.shape == image.shape:
        as_stored = edges.agreement(channel.affine @ np.linalg.inv(image.affine))
        if as_stored >= max(agreement / _BETTER_FIT, _ONE_BRAIN):
            return channel.array
    if agreement < _ONE_BRAIN:
        name = channel.source.path if channel.source else "the channel"
        raise InputError(
            f"{name} cannot be aligned with the input, so it may be of another person; check that "
            "they belong together, or use --registration none to place it by its header"
        )
    values = channel.array.astype(np.float32)
    if channel.valid is not None:
        values[~channel.valid] = np.nan
    return fixed.resampled(moving.itk(values), motion)


@dataclass(frozen=True, eq=False)
class _Volume:
    """(z, y, x) values, and the affine from the (x, y, z) index to mm."""

    values: NDArray[Any]
    affine: Matrix

    @classmethod
    def of(cls, image: Image) -> "_Volume":
        values = image.first_channel
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            values = np.where(finite, values, 0)
        return cls(values, image.affine)

    @property
    def spacing(self) -> list[float]:
        return np.linalg.norm(self.affine[:3, 2::-1], axis=0).tolist()

    def cropped(self, box: tuple[slice, ...]) -> "_Volume":
        to_index = np.eye(4)
        to_index[2::-1, 3] = [part.start for part in box]
        return _Volume(self.values[box], self.affine @ to_index)

    def coarse(self, voxel: float, sigma: float = 0) -> "_Volume":
        """Block means of about `voxel` mm, blurred by `sigma` mm."""
        blocks = np.array(block_sizes(self.spacing, voxel))
        to_index = np.diag([*blocks[::-1], 1.0])
        to_index[2::-1, 3] = (blocks - 1) / 2
        values = blur(shrink(self.values, blocks.tolist()), sigma, (blocks * self.spacing).tolist())
        return _Volume(values, self.affine @ to_index)

    def points(self, where: Mask) -> Matrix:
        """The positions in mm, (n, 3), of the voxels in `where`."""
        return np.argwhere(where)[:, ::-1] @ self.affine[:3, :3].T + self.affine[:3, 3]

    def itk(self, values: NDArray[Any] | None = None) -> sitk.Image:
        """As an ITK image, or other `values` on the same grid."""
        image = sitk.GetImageFromArray(self.values if values is None else values)
        image.SetSpacing(self.spacing[::-1])
        image.SetOrigin(self.affine[:3, 3])
        image.SetDirection((self.affine[:3, :3] / self.spacing[::-1]).ravel())
        return image

    def resampled(self, other: sitk.Image, motion: Matrix) -> Floats:
        """`other` on this grid after `motion`, with NaN where it does not reach."""
        resampler = sitk.ResampleImageFilter()
        resampler.SetReferenceImage(self.itk(np.zeros(self.values.shape, np.uint8)))
        resampler.SetTransform(sitk.AffineTransform(motion[:3, :3].ravel(), motion[:3, 3]))
        resampler.SetDefaultPixelValue(np.nan)
        resampler.SetNumberOfThreads(thread_count())
        return sitk.GetArrayFromImage(resampler.Execute(other))


def _large_enough(mask: _Volume) -> Mask:
    """The mask or, if it is one structure or one tissue, also the brain around it."""
    rough = mask.coarse(_COARSE.voxel)
    interior = erode(rough.values > 0.5, 5, rough.spacing)
    if interior.sum() * np.prod(rough.spacing) >= _LEAST_INTERIOR:
        return mask.values
    return dilate(mask.values, 25, mask.spacing)


def _starts(fixed: _Volume, moving: _Volume) -> Iterator[Matrix]:
    """First trust the headers. Then put one crown on the other, with the head nodding."""
    yield np.eye(4)
    here, there = _upper_centre(fixed), _upper_centre(moving)
    for pitch in np.radians([0, -20, 20]):
        motion = np.eye(4)
        motion[1:3, 1:3] = [[np.cos(pitch), -np.sin(pitch)], [np.sin(pitch), np.cos(pitch)]]
        motion[:3, 3] = there - motion[:3, :3] @ here
        yield motion


def _upper_centre(scan: _Volume) -> Matrix:
    """The centre of the top 100 mm of a head, which is the same however much neck is scanned."""
    scan = scan.coarse(_COARSE.voxel, _COARSE.sigma)
    points = scan.points(scan.values >= min(scan.values.mean(), scan.values.max()))
    return points[points[:, 2] >= np.quantile(points[:, 2], 0.995) - 100].mean(axis=0)


class _Search:
    """Gradient ascent of mutual information at one level.

    A motion is a 4 x 4 matrix from a position in the fixed scan to one in the moving scan.
    """

    def __init__(self, fixed: _Volume, moving: _Volume, brain: _Volume, level: _Level) -> None:
        fixed, moving = (scan.coarse(level.voxel, level.sigma) for scan in (fixed, moving))
        region = dilate(brain.coarse(level.voxel).values > 0, level.margin, fixed.spacing)
        self._centre = fixed.points(region).mean(axis=0)
        self._fixed = fixed.itk(_without_extremes(fixed.values, fixed.values[region]))
        self._moving = moving.itk(_without_extremes(moving.values, moving.values.ravel()))

        self._method = method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(24)
        method.SetMetricFixedMask(fixed.itk(region.view(np.uint8)))
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(level.samples / region.sum(), 1.0), seed=1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            level.first_step, level.last_step, 60, gradientMagnitudeTolerance=1e-9
        )
        method.SetOptimizerScales([_LEVER**2] * 3 + [1] * 3)
        # Threads would add up the histogram in an order that changes the last digits.
        method.SetNumberOfThreads(1)
        method.SetNumberOfWorkUnits(1)

    def improve(self, motion: Matrix) -> Matrix:
        rigid = sitk.Euler3DTransform()
        rigid.SetCenter(self._centre)
        rigid.SetMatrix(motion[:3, :3].ravel())
        rigid.SetTranslation(motion[:3, :3] @ self._centre + motion[:3, 3] - self._centre)
        self._method.SetInitialTransform(rigid, inPlace=True)
        try:
            self._method.Execute(self._fixed, self._moving)
        except RuntimeError:  # The scans do not overlap, or one is blank. The edges will tell.
            return motion
        improved = np.eye(4)
        improved[:3, :3] = np.reshape(rigid.GetMatrix(), (3, 3))
        improved[:3, 3] = rigid.TransformPoint((0, 0, 0))
        return improved


def _without_extremes(values: Floats, typical: Floats) -> Floats:
    """Fat and vessels would otherwise take most bins of the histogram."""
    return values.clip(*np.quantile(typical[::7], [0.002, 0.997]).tolist())


class _Edges:
    """How well the edges inside the brain coincide, whatever the contrast and the bias field.

    Any two brains share their outline and the rough place of their ventricles. Only one person's
    scans share their folds, so only theirs agree much less once they are moved 6 mm apart.
    """

    def __init__(self, fixed: _Volume, moving: _Volume, brain: _Volume) -> None:
        self._fixed, self._moving = fixed.coarse(2, 1), moving.coarse(2, 1).itk()
        self._inside = erode(brain.coarse(2).values > 0.5, 5, self._fixed.spacing)
        self._normals = self._edge_normals(self._fixed.values)

    def agreement(self, motion: Matrix) -> float:
        """The mean squared cosine between gradients, less what it is with one scan shifted."""
        normals = self._edge_normals(self._fixed.resampled(self._moving, motion))
        if np.count_nonzero(normals.any(axis=0)) <= 0.1 * self._inside.sum():
            return 0.0  # So small a part of the brain can agree by chance.
        shifted = [
            self._parallel(np.roll(normals, max(round(6 / step), 1), axis))
            for axis, step in enumerate(self._fixed.spacing, 1)
        ]
        return self._parallel(normals) - float(np.mean(shifted))

    def _edge_normals(self, values: Floats) -> Floats:
        """Gradients, (3, z, y, x), of length near 1 at an edge and near 0 in noise or outside."""
        gradients = np.array(np.gradient(values, *self._fixed.spacing))
        squared = np.square(gradients).sum(axis=0)
        known = self._inside & (squared > 0)
        usual = np.median(squared[known]) if known.any() else 1
        return np.where(known, gradients / np.sqrt(squared + usual), 0)

    def _parallel(self, normals: Floats) -> float:
        most = np.square(normals).sum(axis=0) * np.square(self._normals).sum(axis=0)
        return float(np.square((normals * self._normals).sum(axis=0)).sum() / (most.sum() + 1e-9))
