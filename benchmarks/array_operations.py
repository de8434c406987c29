"""Our own superpixels, watershed, morphology and filters beside the fastest call of a library.

    python benchmarks/array_operations.py

Both sides run on one thread, so the figures are CPU times. The volume is a head at 2 mm, the grid
on which masks are found.
"""

import time
import timeit

import numpy as np
from measure import duration, heading, row
from scipy import ndimage
from skimage import color, data, morphology, segmentation, transform

from segfcm.features.slic import slic
from segfcm.kernels.cpu.reconstruction import reconstruct
from segfcm.ndimage.components import fill_holes
from segfcm.ndimage.filters import blur
from segfcm.ndimage.morphology import dilate, majority, spread
from segfcm.ndimage.resampling import enlarge, shrink
from segfcm.ndimage.watershed import pass_heights, watershed
from segfcm.parallel import limit_threads

SHAPE, SPACING = (90, 108, 90), (2.0, 2.0, 2.0)


def compare(job, ours, peers):
    """Print our time beside that of the fastest of `peers`, a dict of calls by name."""

    def least(call):
        return min(timeit.repeat(call, timer=time.process_time, repeat=4, number=1))

    own, (theirs, name) = least(ours), min((least(call), name) for name, call in peers.items())
    row(job, duration(own), f"`{name}`", duration(theirs), f"{theirs / own:.1f}")


def superpixels():
    lab = color.rgb2lab(data.coffee()).astype(np.float32)
    channels, whole = np.moveaxis(lab, -1, 0).copy(), np.ones(lab.shape[:2], bool)
    # scikit-image scales the values to a range of 1, and the compactness has to follow.
    options = {"compactness": 10 / np.ptp(lab), "max_num_iter": 4, "convert2lab": False}
    compare(
        "SLIC, 600 x 400, 1,200 superpixels, 4 rounds",
        lambda: slic(channels, whole, 1200),
        {"segmentation.slic": lambda: segmentation.slic(lab, 1200, **options)},
    )


def floods(field):
    height = (1 + 254 * (field - field.min()) / np.ptp(field)).astype(np.uint8)
    inside, outside = height > 190, height < 70
    markers, depth = (inside + 2 * outside).astype(np.int16), 255 - height
    compare(
        "Watershed",
        lambda: watershed(height, inside, outside),
        {
            "segmentation.watershed": lambda: segmentation.watershed(depth, markers),
            "ndimage.watershed_ift": lambda: ndimage.watershed_ift(depth, markers),
        },
    )
    seed, cross = height * inside, ndimage.generate_binary_structure(3, 1)
    compare(
        "Pass heights",
        lambda: pass_heights(height, inside),
        {
            "morphology.reconstruction": lambda: morphology.reconstruction(
                seed, height, footprint=cross
            )
        },
    )
    eroded = ndimage.minimum_filter(field, 3)
    compare(
        "Opening by reconstruction",
        lambda: reconstruct(eroded, field, True),
        {"morphology.reconstruction": lambda: morphology.reconstruction(eroded, field)},
    )


def binary_morphology(field):
    mask, seeds = field > 0, field > np.quantile(field, 0.99)
    for steps in (1, 3, 6):
        radius, ball = steps * SPACING[0], morphology.ball(steps)
        compare(
            f"Dilation by {radius:g} mm",
            lambda radius=radius: dilate(mask, radius, SPACING),
            {
                "ndimage.binary_dilation": lambda ball=ball: ndimage.binary_dilation(mask, ball),
                "ndimage.distance_transform_edt": lambda steps=steps: (
                    ndimage.distance_transform_edt(~mask) <= steps
                ),
            },
        )
    compare(
        "Growth by 20 mm within a mask",
        lambda: spread(seeds, mask, 20, SPACING),
        {
            "ndimage.binary_dilation": lambda: ndimage.binary_dilation(
                seeds, iterations=10, mask=mask
            )
        },
    )
    compare(
        "Filling holes",
        lambda: fill_holes(mask),
        {"ndimage.binary_fill_holes": lambda: ndimage.binary_fill_holes(mask)},
    )
    compare(
        "Majority vote",
        lambda: majority(mask, (1, 1, 1)),
        {"ndimage.uniform_filter": lambda: ndimage.uniform_filter(mask, 3, np.float32) > 0.5},
    )


def filters(field):
    blocks, fine = (2, 2, 2), tuple(2 * length for length in SHAPE)
    compare(
        "Gaussian of one voxel",
        lambda: blur(field, 1),
        {"ndimage.gaussian_filter": lambda: ndimage.gaussian_filter(field, 1, truncate=3)},
    )
    compare(
        "Shrinking by 2",
        lambda: shrink(field, blocks),
        {"transform.downscale_local_mean": lambda: transform.downscale_local_mean(field, blocks)},
    )
    compare(
        "Enlarging by 2",
        lambda: enlarge(field, blocks, fine),
        {"ndimage.zoom": lambda: ndimage.zoom(field, 2, order=1, mode="nearest", grid_mode=True)},
    )


def main():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 3).astype("f4")
    heading("Array operations", "Job", "segfcm", "Fastest peer", "Its time", "Ratio")
    with limit_threads(1):
        superpixels()
        floods(field)
        binary_morphology(field)
        filters(field)


if __name__ == "__main__":
    main()
