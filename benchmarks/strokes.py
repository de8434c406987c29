"""Seeds and corrections: accuracy and time beside watershed, the random walker and GrabCut.

    python benchmarks/strokes.py [DATA ...]

Each DATA folder holds pictures, and beside each a NAME.npz whose `truth` is above 0 in one object.
With no folder, only a generated picture is timed. GrabCut needs opencv-python-headless.
"""

import argparse
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measure import duration, heading, row, seconds, timed
from scipy import ndimage
from skimage import color, data, draw, filters, graph, segmentation, transform
from skimage.measure import label as connected

import segfcm


def scribble(region, rng):
    """A line, 5 pixels wide, along the middle of `region` between two of its distant places."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    core = np.argwhere(depth > depth.max() / 3)
    along = core @ rng.normal(size=2)
    ends = core[along.argmin()], core[along.argmax()]
    path = graph.route_through_array(np.where(region, 1 / (1 + depth), -1), *ends)[0]
    line = np.zeros_like(region)
    line[tuple(np.transpose(path))] = True
    return ndimage.binary_dilation(line, iterations=2) & region


def seeds_for(truth, rng):
    """2 on a scribble in the object, and 1 on a loose quadrangle around it, open at the corners."""
    places = np.argwhere(truth)
    low, high = places.min(axis=0), places.max(axis=0)
    sides = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
    gaps = 8 + rng.uniform(0.05, 0.5, (4, 2)) * (high - low).mean()
    corners = np.where(sides, high + gaps, low - gaps).clip(4, np.array(truth.shape) - 5)
    around = np.zeros_like(truth)
    for start, end in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        ends = [start + share * (end - start) for share in (0.2, 0.8)]
        around[draw.line(*np.ravel(ends).astype(int))] = True
    around = ndimage.binary_dilation(around, iterations=2)
    around &= ~ndimage.binary_dilation(truth, iterations=8)
    return (around + 2 * scribble(truth, rng)).astype(np.uint8)


def ours(rgb, seeds):
    return segfcm.segment(rgb, channel_axis=-1, seeds=seeds).labels == 2


def threshold(rgb, seeds):
    grey = filters.gaussian(color.rgb2gray(rgb), 2)
    bright = grey > filters.threshold_otsu(grey)
    parts = ndimage.label((bright == (bright[seeds == 2].mean() > 0.5)) & (seeds != 1))[0]
    return np.isin(parts, parts[(seeds == 2) & (parts > 0)])


def watershed(rgb, seeds):
    lab = filters.gaussian(color.rgb2lab(rgb), 2, channel_axis=-1)
    edges = np.linalg.norm([filters.sobel(each) for each in np.moveaxis(lab, -1, 0)], axis=0)
    return segmentation.watershed(edges, seeds) == 2


def random_walker(rgb, seeds):
    grey = (rgb == rgb[..., :1]).all()
    values = filters.gaussian(rgb[..., :1] if grey else rgb, 2, channel_axis=-1)
    with warnings.catch_warnings(action="ignore"):
        return segmentation.random_walker(values, seeds, channel_axis=-1) == 2


def grabcut(rgb, seeds):
    import cv2

    # It needs a first guess: the side whose stroke is nearer.
    ground, thing = (ndimage.distance_transform_edt(seeds != side) for side in (1, 2))
    kinds = [cv2.GC_BGD, cv2.GC_FGD, cv2.GC_PR_FGD]
    mask = np.select([seeds == 1, seeds == 2, thing < ground], kinds, cv2.GC_PR_BGD).astype("u1")
    cv2.setRNGSeed(0)
    cv2.grabCut(rgb, mask, None, np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    return np.isin(mask, kinds[1:])


METHODS = {
    "segfcm": ours,
    "Otsu, marked part": threshold,
    "Watershed": watershed,
    "Random walker": random_walker,
} | ({"GrabCut": grabcut} if find_spec("cv2") else {})


def cases(folder):
    rng = np.random.default_rng(0)
    for path in sorted(folder.iterdir()):
        if path.suffix != ".npz" and path.with_suffix(".npz").exists():
            image, truth = segfcm.read(path), np.load(path.with_suffix(".npz"))["truth"] > 0
            rgb = image.array if image.colour else color.gray2rgb(image.array)
            yield np.ascontiguousarray(rgb), truth, seeds_for(truth, rng)


def compare(folders):
    heading("Cutting out with seeds: mean Dice, and median time", "Pictures", *METHODS)
    for folder in folders:
        figures = {name: [] for name in METHODS}
        for rgb, truth, seeds in cases(folder):
            for name, method in METHODS.items():
                taken, found = timed(lambda: method(rgb, seeds))  # noqa: B023
                figures[name].append(
                    (2 * (found & truth).sum() / (found.sum() + truth.sum()), taken)
                )
        cells = (np.transpose(rows) for rows in figures.values())
        texts = [f"{dice.mean():.3f}, {duration(np.median(taken))}" for dice, taken in cells]
        row(f"{folder.name} ({len(figures['segfcm'])})", *texts)


def corrected(rgb, truth, rng):
    """The figures of one stroke in the largest wrong patch of a result with four clusters."""
    before = segfcm.segment(rgb, channel_axis=-1, clusters=4).labels
    shares = ndimage.mean(truth, before, np.arange(1, 5))
    is_object = np.append(False, (shares > 0.5) | (shares == shares.max()))
    wrong = is_object[before] != truth
    parts = connected(before * ndimage.binary_opening(wrong, iterations=3))
    sizes = np.bincount(parts.ravel())
    sizes[(sizes > truth.size / 8) | (np.arange(len(sizes)) == 0)] = 0
    if sizes.max() < 300:
        return None
    patch = parts == sizes.argmax()
    side, gap = truth[patch].mean() > 0.5, ndimage.distance_transform_edt(~patch)
    label = before.flat[np.where(is_object[before] == side, gap, np.inf).argmin()]
    stroke = scribble(patch, rng) * label
    after = segfcm.segment(rgb, channel_axis=-1, clusters=4, corrections=stroke).labels
    spoilt = (after != before) & (truth != side)
    return np.mean(stroke[patch] > 0), np.mean(after[patch] == label), spoilt.sum() / patch.sum()


def corrections(folders):
    columns = ("Painted", "Mended", "Spoilt")
    heading("One correction: mean shares of the wrong patch's area", "Pictures", *columns)
    for folder in folders:
        rng = np.random.default_rng(0)
        rows = [each for rgb, truth, _ in cases(folder) if (each := corrected(rgb, truth, rng))]
        row(f"{folder.name} ({len(rows)})", *(f"{each:.2f}" for each in np.mean(rows, axis=0)))


def megapixel():
    rgb = (255 * transform.resize(data.astronaut(), (1000, 1000))).astype(np.uint8)
    helmet = np.zeros((1000, 1000), bool)
    helmet[draw.disk((830, 760), 160)] = True
    rng = np.random.default_rng(0)
    seeds = seeds_for(helmet, rng)
    heading("A picture of 1 megapixel", "Job", "Time")
    for name, method in METHODS.items():
        row(f"Seeds: {name}", duration(seconds(lambda: method(rgb, seeds), 2)))  # noqa: B023
    for kind, image, axis in (("colour", rgb, -1), ("grey", rgb[..., 1].copy(), None)):
        for asked in ({}, {"clusters": 4}):

            def run(**more):
                return segfcm.segment(image, channel_axis=axis, **asked, **more)  # noqa: B023

            before = run()
            label = before.labels[830, 760] % len(before.clusters) + 1
            stroke = scribble(helmet, rng) * label
            job = f"{kind}, {before.settings.preset}, {asked.get('clusters', 'auto')} clusters"
            row(f"No correction: {job}", duration(seconds(run)))
            row(f"A correction: {job}", duration(seconds(lambda: run(corrections=stroke))))  # noqa: B023


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="*")
    folders = parser.parse_args().data
    megapixel()
    if folders:
        compare(folders)
        corrections(folders)


if __name__ == "__main__":
    main()
