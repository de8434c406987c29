"""CT of the trunk: accuracy and time beside thresholds in Hounsfield units.

The data folder holds scans, and for each a NAME.npz whose "truth" has 1 for lung and 2 for bone.
Lungs are scored on scans named chest*, and bone on those named abdomen*.
"""

import argparse
from pathlib import Path

import numpy as np
from measure import duration, heading, row, timed
from microscopy import dice
from scipy import ndimage
from skimage.segmentation import clear_border

import segfcm


def thresholds(image):
    """The usual recipe: air that the room's does not reach, closed; and all above 200 HU."""
    hu = image.array
    parts = ndimage.label([clear_border(plane < -400) for plane in hu])[0]
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    lung = ndimage.binary_closing((sizes > 0.1 * sizes.max())[parts], iterations=2)
    body = ndimage.binary_opening(hu > -400, np.ones((1, 5, 5)))
    return lung, np.array([ndimage.binary_fill_holes(plane) for plane in body & (hu > 200)])


def ours(image):
    result = segfcm.segment(image, preset="body-ct")
    return [result.labels == 1 + result.tissues.index(name) for name in ("lung", "bone")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    heading("Dice and time", "Scan", "Tissue", "Thresholds", "`body-ct`")
    for prefix, tissue, label in (("chest", "lung", 1), ("abdomen", "bone", 2)):
        for truth in sorted(data.glob(f"{prefix}*.npz")):
            image = segfcm.read(next(each for each in data.glob(f"{truth.stem}*") if each != truth))
            wanted, cells = np.load(truth)["truth"] == label, []
            for method in (thresholds, ours):
                time_taken, masks = timed(lambda method=method, image=image: method(image), 2)
                cells.append(f"{dice(masks[label - 1], wanted):.3f} in {duration(time_taken)}")
            row(truth.stem, tissue, *cells)


if __name__ == "__main__":
    main()
