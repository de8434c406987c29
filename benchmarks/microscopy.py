"""Cells and stained tissue: accuracy and time beside the classical recipes.

The data folder holds `nuclei`, `he` and `ihc`. Each has pictures, and for each a NAME.npz whose
"truth" numbers the nuclei; in `ihc`, 2 marks the positive ones. GrabCut needs
opencv-python-headless.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import duration, heading, row, seconds
from PIL import Image
from scipy import ndimage
from skimage import color, feature, filters, segmentation
from skimage.measure import label, regionprops_table

import segfcm
from segfcm.objects import measure_objects

COLUMNS = ("label", "area", "centroid", "intensity_mean", "axis_major_length", "eccentricity")


def labelled(folder):
    for truth in sorted(folder.glob("*.npz")):
        path = next(each for each in folder.glob(f"{truth.stem}.*") if each != truth)
        yield np.asarray(Image.open(path)), np.load(truth)["truth"]


def dice(found, truth):
    return 2 * np.count_nonzero(found & truth) / (found.sum() + truth.sum())


def object_f1(objects, truth):
    """An object is found if its intersection over union with a true one exceeds a half."""
    shared = np.zeros((objects.max() + 1, truth.max() + 1))
    np.add.at(shared, (objects, truth), 1)
    ours, theirs = shared.sum(axis=1)[1:], shared.sum(axis=0)[1:]
    matches = np.count_nonzero(3 * shared[1:, 1:] > ours[:, None] + theirs)
    return 2 * matches / (np.count_nonzero(ours) + np.count_nonzero(theirs))


def radius_of(truth):
    """The peers are told the size of the nuclei, which segfcm has to find."""
    sizes = np.bincount(truth.ravel())[1:]
    return np.sqrt(np.median(sizes[sizes > 0]) / np.pi)


def without_specks(numbers, radius):
    return numbers * (np.bincount(numbers.ravel()) > radius**2 / 2)[numbers]


def components(mask, radius):
    return without_specks(label(ndimage.binary_fill_holes(mask)), radius)


def watershed(mask, radius):
    """scikit-image's recipe: the distance map, its peaks, and a watershed from those."""
    mask = ndimage.binary_fill_holes(mask)
    distance = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(
        distance, min_distance=round(radius), labels=mask, exclude_border=False
    )
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return without_specks(segmentation.watershed(-distance, markers, mask=mask), radius)


def sure_seeds(mask, radius):
    """1 well outside a threshold's mask, 2 well inside it, and 0 in the band between."""
    steps = max(round(radius / 6), 1)
    inside = ndimage.binary_erosion(mask, iterations=steps, border_value=1)
    return 2 * inside + ~ndimage.binary_dilation(mask, iterations=steps)


def random_walker(values, mask, radius):
    return segmentation.random_walker(values, sure_seeds(mask, radius), mode="bf") == 2


def grabcut(picture, mask, radius):
    import cv2

    if picture.ndim == 2:
        picture = np.dstack([np.uint8(255 * (picture / picture.max()))] * 3)
    known = np.choose(sure_seeds(mask, radius), [cv2.GC_PR_BGD + mask, cv2.GC_BGD, cv2.GC_FGD])
    cut = cv2.grabCut(picture, known.astype(np.uint8), None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return np.isin(cut[0], (cv2.GC_FGD, cv2.GC_PR_FGD))


def cut(values, threshold):
    smooth = filters.gaussian(values, 1.5, preserve_range=True)
    return smooth > threshold(smooth)


def peers(picture, values, radius, threshold):
    """The objects by each classical method. The last two refine the threshold's mask."""
    mask = cut(values, threshold)
    return {
        "Otsu's threshold": components(cut(values, filters.threshold_otsu), radius),
        "Threshold and watershed": watershed(mask, radius),
        "Random walker and watershed": watershed(random_walker(values, mask, radius), radius),
        "GrabCut and watershed": watershed(grabcut(picture, mask, radius), radius),
    }


def grey(picture):
    return np.atleast_3d(picture)[..., 0].astype(np.float32)


def ours(picture, preset):
    return segfcm.segment(picture, preset=preset, channel_axis=-1 if picture.ndim == 3 else None)


def accuracy(data):
    table = {}

    def record(column, found, truth):
        for name, objects in found.items():
            scores = (dice(objects > 0, truth > 0), object_f1(objects, truth))
            table.setdefault(name, {}).setdefault(column, []).append(scores)

    for picture, truth in labelled(data / "nuclei"):
        bright = grey(picture)
        dark = (1.2 * bright.max() - bright) * np.linspace(0.7, 1, bright.shape[1], dtype="f4")
        for column, image, values in ((0, bright, bright), (1, dark, dark.max() - dark)):
            found = peers(image, values, radius_of(truth), filters.threshold_li)
            record(column, found | {"segfcm": ours(image, "cells").maps["objects"]}, truth)
    for picture, truth in labelled(data / "he"):
        stain = color.rgb2hed(picture)[..., 0]
        found = peers(picture, stain, radius_of(truth), filters.threshold_otsu)
        record(2, found | {"segfcm": ours(picture, "stain").maps["objects"]}, truth)
    for picture, truth in labelled(data / "ihc"):
        picture, positive = np.ascontiguousarray(picture[..., :3]), label(truth == 2)
        stain = color.rgb2hed(picture)[..., 2]
        found = peers(picture, stain, radius_of(positive), filters.threshold_otsu)
        record(3, found | {"segfcm": np.uint8(ours(picture, "stain").labels == 3)}, positive)
    columns = ("Fluorescent nuclei", "The same, dark under uneven light", "H&E nuclei", "DAB")
    heading("Dice / object F1", "Method", *columns)
    for name, scores in table.items():
        *pairs, positive = (np.mean(each, axis=0) for each in scores.values())
        row(name, *("{:.3f} / {:.3f}".format(*pair) for pair in pairs), f"{positive[0]:.3f}")


def speed(data):
    def recipe(values, radius, threshold):
        objects = watershed(cut(values, threshold), radius)
        return regionprops_table(objects, values, COLUMNS)

    def times(*calls):
        return [seconds(call) for call in calls]

    def cells(picture, truth):
        values, radius = grey(picture), radius_of(truth)
        return times(
            lambda: recipe(values, radius, filters.threshold_li), lambda: ours(values, "cells")
        )

    def stain(picture, truth):
        radius = radius_of(truth)
        return times(
            lambda: recipe(color.rgb2hed(picture)[..., 0], radius, filters.threshold_otsu),
            lambda: ours(picture, "stain"),
        )

    def table(picture, truth):
        values = grey(picture)
        return times(
            lambda: regionprops_table(truth, values, COLUMNS),
            lambda: measure_objects(truth, values),
        )

    heading("From the array to the table of objects", "Job", "scikit-image", "segfcm", "Ratio")
    jobs = (("`cells`", cells, "nuclei"), ("`stain`", stain, "he"), ("Table alone", table, "he"))
    for name, job, folder in jobs:
        theirs, mine = np.mean([job(*pair) for pair in labelled(data / folder)], axis=0)
        row(name, duration(theirs), duration(mine), f"{theirs / mine:.1f}")


def main():
    parts = {"accuracy": accuracy, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    flags = parser.parse_args()
    for name in flags.only:
        parts[name](flags.data)


if __name__ == "__main__":
    main()
