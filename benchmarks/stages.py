"""Denoising, correction, refinement and colour stages beside the fastest library for each.

    python benchmarks/stages.py

"Reads" is the time in passes that only read the same data.
"""

from functools import partial

import numpy as np
import SimpleITK as sitk
from measure import duration, heading, row, seconds
from phantom import head
from scipy import ndimage
from skimage import color, exposure, restoration

from segfcm import features, preprocess, refine


def by_itk(method, *arguments):
    return lambda image: sitk.GetArrayFromImage(method(sitk.GetImageFromArray(image), *arguments))


def nlm_by_skimage(image):
    return restoration.denoise_nl_means(image, 3, 1 if image.ndim == 3 else 2, h=6.0, sigma=8.0)


def n4(image):
    """As it is usually run: fitted on a coarse copy, then evaluated on the whole."""
    whole, corrector = sitk.GetImageFromArray(image), sitk.N4BiasFieldCorrectionImageFilter()
    coarse = sitk.Shrink(whole, [4] * image.ndim)
    corrector.Execute(coarse, coarse > 25)
    return image / np.exp(sitk.GetArrayFromImage(corrector.GetLogBiasFieldAsImage(whole)))


def stretch_by_skimage(image):
    ends = tuple(np.percentile(image, [0.1, 99.9]))
    return exposure.rescale_intensity(image, ends, (0, 1))


def mean_field_by_scipy(evidence):
    faces, beliefs = ndimage.generate_binary_structure(evidence.ndim - 1, 1)[None] / 3, evidence
    for _ in range(4):
        beliefs = evidence * np.exp(ndimage.correlate(beliefs, faces))
        beliefs /= beliefs.sum(axis=0)
    return beliefs


GREY = {
    "Gaussian": (
        partial(preprocess.denoise_gaussian, sigma=1),
        {
            "SciPy": partial(ndimage.gaussian_filter, sigma=1, truncate=3),
            "SimpleITK": by_itk(sitk.SmoothingRecursiveGaussian, 1),
        },
    ),
    "Median": (
        preprocess.denoise_median,
        {"SciPy": partial(ndimage.median_filter, size=3), "SimpleITK": by_itk(sitk.Median)},
    ),
    "Non-local means": (preprocess.denoise_nlm, {"scikit-image": nlm_by_skimage}),
    "Contrast stretch": (preprocess.stretch_contrast, {"scikit-image": stretch_by_skimage}),
    "Bias field": (
        lambda image: preprocess.correct_bias_field(image, mask=image > 25),
        {"SimpleITK N4": n4},
    ),
}
COLOUR = {
    "Lab": (features.lab_features, {"scikit-image": color.rgb2lab}),
    "HSV": (features.hsv_features, {"scikit-image": color.rgb2hsv}),
}


def compare(name, array, ours, peers):
    own = seconds(partial(ours, array), 4)
    peer, taken = min(
        ((n, seconds(partial(f, array), 2)) for n, f in peers.items()), key=lambda p: p[1]
    )
    size, reads = " x ".join(map(str, array.shape)), own / seconds(array.max, 5)
    row(name, size, duration(own), peer, duration(taken), f"{taken / own:.1f}x", f"{reads:.0f}")


def main():
    heading("Stages", "Stage", "Input", "segfcm", "Fastest peer", "Its time", "Speed-up", "Reads")
    rng = np.random.default_rng(0)
    for shape in (512, 512), (160, 192, 160):
        image = head(shape).astype("f4")
        for name, stage in GREY.items():
            compare(name, image, *stage)
        soft = rng.random((3, *shape), "f4")
        compare("MRF", soft / soft.sum(axis=0), refine.refine_mrf, {"SciPy": mean_field_by_scipy})
    for name, stage in COLOUR.items():
        compare(name, rng.integers(256, size=(1500, 2000, 3), dtype="u1"), *stage)


if __name__ == "__main__":
    main()
