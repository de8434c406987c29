"""Placing the atlas on a head, from its pose to the borders of the deep nuclei."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segfcm.anatomy import mixture
from segfcm.anatomy.affine import Pose, find_pose, subject_depth
from segfcm.anatomy.atlas import BONE, FAT, GREY, INTRACRANIAL, MUSCLE, NUCLEI, WHITE, atlas_volume
from segfcm.anatomy.coarse_scan import CoarseScan, coarse_scan, steps_of
from segfcm.anatomy.deformable import Level, deform
from segfcm.anatomy.warp import Matrix, Warp, from_blocks, from_box, index_map
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.ndimage.boxes import bounding_box
from segfcm.ndimage.filters import wide_mean
from segfcm.ndimage.morphology import dilate
from segfcm.ndimage.resampling import block_sizes, enlarge, shrink
from segfcm.ndimage.types import Floats, Mask, Spacing
from segfcm.parallel import map_threads

_ROUGH = Level("head_blurred", 8, 14, 8, 10), Level("head", 8, 10, 6, 15)
_FINE = Level("head", 4, 6, 4, 6)
_DEEP = Level("deep", 4, 6, 3.2, 16)
_ROUGH_MARGIN, _FINE_MARGIN = 14, 8  # mm outside the cavity. The scalp beyond varies too much.
_GAIN_WIDTH = 18  # mm.
_LEAST_POSE_GAIN, _LEAST_FIT, _GOOD_FIT = 0.12, 0.21, 0.28  # Nats.
_GOOD_PATTERN = 0.12  # Nats.
_USUAL_DISTORTION, _MOST_DISTORTION = 6.4, 9.5  # mm.
_SLAB = 70.0  # mm. A thinner stack shows too little of the head to place the atlas.
_USUAL_FIELD, _FIELDS = 240.0, (45.0, 1000.0)  # mm, of the field of view.
_USUAL_DEPTH = 64.0  # mm, between that of a stripped brain and that of a head.
_SIZES = 0.5, 1.3  # Lengths over a usual adult's, from a preterm baby's to the largest.


class NoBrainError(InputError):
    """No brain could be found in an image. `cause` says why."""

    def __init__(self, cause: str = "") -> None:
        super().__init__(
            f"no plausible brain was found{cause}; "
            "give a mask with --mask FILE, or use --mask foreground"
        )


def is_deep_volume(image: Image) -> bool:
    """Whether `image` is neither a slice nor a thin stack, so that the atlas can be placed."""
    if image.ndim < 3 or image.colour or min(image.shape) < 8:
        return False
    extents = np.multiply(image.shape, image.geometry.steps(3))
    least = _SLAB if image.geometry.calibrated else np.inf
    return bool(extents.min() >= min(least, 0.4 * extents.max()))


@dataclass(frozen=True, eq=False)
class Placement:
    """The atlas on one scan. Its warps start from the (z, y, x) indices of the image."""

    scan: CoarseScan
    """The part of the image around the brain."""
    values: Floats
    """Those of `scan`, with the coil's gain divided out."""
    gain: Floats
    """That gain, on coarser blocks."""
    to_gain: Matrix
    """From the image's indices to those of `gain`."""
    near: Mask
    """The blocks of `scan` in or near the intracranial space."""
    pose: Pose
    warp: Warp
    fit: float
    """The nats a voxel that the atlas tells of the intensities: 0.3 to 0.7 on a head."""
    pattern: float
    """The same deep in the brain alone: 0.2 to 0.5."""
    stripped: bool
    """Whether skull and scalp were removed from the scan."""
    ct: bool
    """Whether the header says so or, failing that, the skull is brighter than the brain."""

    @cached_property
    def distortion(self) -> float:
        """The root mean square of the displacement, in mm: 3 to 6 on a head."""
        return float(np.sqrt(3 * np.square(self.warp.shifts).mean()))

    @property
    def sure(self) -> bool:
        """Whether the scan matches the atlas as well as heads do."""
        return (
            self.fit >= _GOOD_FIT
            and self.pattern >= _GOOD_PATTERN
            and self.distortion <= _USUAL_DISTORTION
        )

    def deep_warp(self) -> Warp:
        """Fit a closer warp, which holds only within the atlas's `deep` volume."""
        volume, warp = atlas_volume("deep"), self.warp.after(self.scan.to_image)
        box, within = warp.reach(volume, self.near)
        if np.count_nonzero(within) < 500:
            return self.warp
        warp = deform(self.values[box], within, warp.after(from_box(box)), _DEEP)
        return warp.after(np.linalg.inv(self.scan.to_image @ from_box(box)))

    def tissue_priors(self, mask: Mask) -> Floats:
        """The chance of CSF, grey and white matter at each voxel, from its place alone.

        Parameters
        ----------
        mask : (z, y, x) bool array
            On the grid of the image.

        Returns
        -------
        (3, z, y, x) float32 array
            It adds up to 1 inside `mask`, and is 0 outside. The deep nuclei are grey matter, and
            what the atlas puts outside the skull's cavity is CSF.
        """
        found = np.zeros((3, *mask.shape), np.float32)

        def fill(planes: slice, priors: Floats) -> None:
            grey, white = priors[:, GREY] + priors[:, NUCLEI], priors[:, WHITE]
            for layer, prior in zip(found, (1 - grey - white, grey, white), strict=True):
                layer[planes][mask[planes]] = prior.clip(0)

        self.warp.map_priors(atlas_volume("head"), mask, fill)
        return found


def place_atlas(image: Image) -> Placement:
    """Register the atlas to a head: affinely, then deformably.

    Parameters
    ----------
    image : Image
        An MR of any contrast or a CT, whole or stripped, for which `is_deep_volume` holds. Only
        the first channel is used. Without a voxel size, the head is taken to be an adult's.

    Returns
    -------
    Placement
        It gives the tissue priors, and is what `intracranial_mask` takes.

    Raises
    ------
    NoBrainError
        If the image is no head.

    Examples
    --------
    >>> placement = place_atlas(segfcm.read("T1.nii.gz"))  # doctest: +SKIP
    >>> priors = placement.tissue_priors(intracranial_mask(image, placement))  # doctest: +SKIP
    """
    scan, pose = _posed(image)
    warp = Warp(pose.matrix @ scan.to_world)
    blocks = block_sizes(steps_of(warp.matrix), 4.3)
    warp = warp.after(from_blocks(blocks))
    steps, rough = steps_of(warp.matrix), shrink(scan.values, blocks)
    near = dilate(cavity_prior(warp, np.ones(rough.shape, bool)) > 0.5, _ROUGH_MARGIN, steps)
    box = bounding_box(near)
    scan = scan.cropped(
        tuple(slice(p.start * n, p.stop * n) for p, n in zip(box, blocks, strict=True))
    )
    rough, near, warp = rough[box], near[box], warp.after(from_box(box))

    gain = np.ones_like(rough)
    for level in _ROUGH:
        gain *= _gain(rough / gain, near, warp, steps)
        warp = deform(rough / gain, near, warp, level)
    near = dilate(cavity_prior(warp, near) > 0.5, _FINE_MARGIN, steps)
    near = enlarge(near, blocks, scan.values.shape) > 0.5
    values = scan.values / enlarge(gain, blocks, scan.values.shape)
    warp = deform(values, near, warp.after(np.linalg.inv(from_blocks(blocks))), _FINE)

    (overall, pattern), stripped, bright_skull = _judge(values, near, warp)
    fit = (overall + pattern) / 2
    modality = image.acquisition.modality
    ct = bright_skull if modality is None else modality == "CT"
    warp = warp.after(np.linalg.inv(scan.to_image))
    to_gain = np.linalg.inv(scan.to_image @ from_blocks(blocks))
    placement = Placement(scan, values, gain, to_gain, near, pose, warp, fit, pattern, stripped, ct)
    if fit < _LEAST_FIT or placement.distortion > _MOST_DISTORTION:
        raise NoBrainError(", as the image does not show a brain's tissues where a head has them")
    return placement


def _posed(image: Image) -> tuple[CoarseScan, Pose]:
    """The coarse scan and its pose. Without a voxel size, it is scaled to an adult's."""
    array = image.first_channel
    extents = np.multiply(image.shape, image.geometry.steps(3))

    def scaled(scale: float) -> CoarseScan:
        scan = coarse_scan(array, np.diag([scale, scale, scale, 1]) @ image.affine, image.valid)
        if min(scan.values.shape) < 6 or not scan.values.any():
            raise NoBrainError(", as the image is almost empty")
        return scan

    def posed(scale: float) -> tuple[CoarseScan, Pose]:
        pose = find_pose(scan := scaled(scale))
        if not pose.gain >= _LEAST_POSE_GAIN:
            raise NoBrainError(", as the image does not look like a head of its voxel size")
        return scan, pose

    if not image.geometry.calibrated:
        scale = _USUAL_FIELD / extents.max()
        scale *= min(_USUAL_DEPTH / subject_depth(scaled(scale)), 2)
        return posed(scale / np.clip(posed(scale)[1].size, 0.7, 1.4))
    if not _FIELDS[0] < (width := float(np.median(extents))) < _FIELDS[1]:
        raise NoBrainError(f", as its voxel size makes it {width:.3g} mm wide (see --spacing)")
    scan, pose = posed(1)
    if not _SIZES[0] < pose.size < _SIZES[1]:
        raise NoBrainError(f", as its voxel size makes the head {pose.size:.1f} times an adult's")
    return scan, pose


def _judge(values: Floats, near: Mask, warp: Warp) -> tuple[list[float], bool, bool]:
    """The fit, whether the scalp is blank, and whether bone is brighter than brain.

    The fit is measured throughout, and deep in the brain, where an outline explains nothing.
    """
    where, warp = near[::2, ::2, ::2], warp.after(index_map(2))
    own = values[::2, ::2, ::2][where]
    priors, outline = map_threads(
        lambda name: warp.priors(atlas_volume(name), where), ("head", "head_outline")
    )
    deep = np.einsum("nk->n", outline[:, INTRACRANIAL]) > 0.9
    skull, scalp = own[priors[:, BONE] > 0.6], own[priors[:, MUSCLE] + priors[:, FAT] > 0.4]
    if min(len(own[deep]), len(skull), len(scalp)) < 20:
        return [0, 0], False, False
    fit = map_threads(
        lambda kept: mixture.information(priors[kept], own[kept]), (slice(None), deep)
    )
    stripped = np.mean(scalp == 0) > 0.5
    return fit, bool(stripped), bool(np.median(skull) > np.quantile(own[deep], 0.95))


def cavity_prior(warp: Warp, where: Mask) -> Floats:
    """The chance that each voxel of `where` is intracranial, and 0 elsewhere."""
    found = np.zeros(where.shape, np.float32)

    def fill(planes: slice, priors: Floats) -> None:
        found[planes][where[planes]] = np.einsum("nk->n", priors[:, INTRACRANIAL])

    warp.map_priors(atlas_volume("head"), where, fill)
    return found


def _gain(values: Floats, where: Mask, warp: Warp, steps: Spacing) -> Floats:
    """The local ratio of the brain's intensity to that of its tissues overall."""
    own, priors = values[where], warp.priors(atlas_volume("head"), where)
    bins = mixture.Binning(own)(own)
    shares = mixture.posteriors(priors, bins, mixture.learn(priors, bins))[0][GREY : NUCLEI + 1]
    brain = shares.sum(axis=0)
    levels = np.einsum("n,kn->k", own, shares) / (shares.sum(axis=1) + 1e-6)
    expected = np.einsum("kn,k->n", shares, levels)
    ratio, sure = np.ones_like(values), np.zeros_like(where)
    ratio[where] = found = own * brain / (expected + 1e-30)
    sure[where] = (brain > 0.8) & (found > 0.6) & (found < 1.7)  # An infarct is no change of gain.
    return wide_mean(ratio, sure, _GAIN_WIDTH, steps) if sure.any() else np.ones_like(values)
