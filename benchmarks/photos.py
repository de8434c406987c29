"""Photographs: agreement with BSDS500's human segmentations, time and peak memory.

The data folder holds NAME.jpg, and NAME.npz whose "segmentations" has shape (people, y, x).
"""

import argparse
import multiprocessing
import resource
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.segmentation import felzenszwalb

import segfcm
from segfcm.metrics import covering, rand_index, variation_of_information

COUNTS = range(2, 7)
PLAIN = {"preset": "scan", "method": "fcm", "features": "lab", "denoise": "none"}


def peer(image):
    return felzenszwalb(image.array.astype(np.uint8), 300, 0.8, 500) + 1


def ours(image, **settings):
    return segfcm.segment(image, **settings).labels


def scores(labels, truths):
    measures = (rand_index, covering, variation_of_information)
    return tuple(np.mean([measure(labels, truth) for truth in truths]) for measure in measures)


def cell(rows):
    return "{:.3f} / {:.3f} / {:.2f}".format(*np.mean(rows, axis=0)) if rows else ""


def accuracy(paths, deep):
    methods = {"Plain FCM on Lab": PLAIN, "`photo`": {"preset": "photo"}}
    methods |= {"`photo-deep`": {"preset": "photo-deep"}} if deep else {}
    table = {name: ([], [], []) for name in ("Felzenszwalb", *methods)}
    for path in paths:
        image, truths = segfcm.read(path), np.load(path.with_suffix(".npz"))["segmentations"]
        table["Felzenszwalb"][0].append(scores(peer(image), truths))
        for name, settings in methods.items():
            auto, regions, best = table[name]
            result = segfcm.segment(image, regions=True, **settings)
            auto.append(scores(result.labels, truths))
            regions.append(scores(result.maps["regions"], truths))
            best.append(max(scores(ours(image, clusters=k, **settings), truths) for k in COUNTS))
    print(f"Rand index / covering / VI in bits, on {len(paths)} photographs\n")
    print("| Method | Own count | Own count, connected regions | Best count of 2 to 6 |")
    print("|---|---|---|---|")
    for name, columns in table.items():
        print(f"| {name} | {' | '.join(map(cell, columns))} |")


def seconds(call, items):
    """The median of three rounds, after one that warms up, for each item."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for item in items:
            call(item)
        times.append(time.perf_counter() - start)
    return np.median(times[1:]) / len(items)


def speed(paths, deep):
    images = [segfcm.read(path) for path in paths[:10]]
    calls = {
        "Felzenszwalb": peer,
        "`photo`": partial(ours, preset="photo"),
        "`photo`, 4 clusters": partial(ours, preset="photo", clusters=4),
    }
    # Ten images are more than the cache of deep features holds, so each is computed anew.
    calls |= {"`photo-deep`": partial(ours, preset="photo-deep")} if deep else {}
    print("\n| Method | ms a photograph | ms a megapixel |\n|---|---|---|")
    for name, call in calls.items():
        each = 1000 * seconds(call, images)
        print(f"| {name} | {each:.0f} | {each / np.prod(images[0].shape) * 1e6:.0f} |")


def large(path, megapixels):
    """Seconds and peak gigabytes for an enlarged photograph with grain, at the most clusters."""
    height = round((megapixels * 0.75e6) ** 0.5)
    array = np.array(Image.open(path).resize((height * 4 // 3, height), Image.Resampling.BICUBIC))
    array ^= np.random.default_rng(0).integers(0, 4, array.shape, np.uint8)
    taken = seconds(partial(ours, channel_axis=-1, clusters=8), [array])
    return taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def sizes(path, megapixels):
    print("\n| Megapixels, 8 clusters | Seconds | ms a megapixel | Peak GB |\n|---|---|---|---|")
    for size in megapixels:
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            taken, peak = fresh.apply(large, (path, size))
        print(f"| {size} | {taken:.2f} | {1000 * taken / size:.0f} | {peak:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--deep", action="store_true", help="also run photo-deep")
    parser.add_argument("--images", type=slice_of, default=slice(None), help="as in 1::2")
    parser.add_argument("--megapixels", type=int, nargs="*", default=[12, 48])
    args = parser.parse_args()
    paths = sorted(args.data.glob("*.jpg"))[args.images]
    sizes(paths[0], args.megapixels)  # First, since a child inherits its parent's peak.
    speed(paths, args.deep)
    accuracy(paths, args.deep)


def slice_of(text):
    return slice(*(int(part) if part else None for part in text.split(":")))


if __name__ == "__main__":
    main()
