"""Lesions on MR, drawn bleeds on CT, and what a registered FLAIR changes and costs.

    python benchmarks/lesions.py DATA [--only ms bleeds channels time]

DATA holds lesions/ms/*/{t1,flair,lesions}.nii.gz, lesions/visits/PERSON_VISIT/{t1,flair}.nii.gz,
and heads/ct_series.tar.xz, a head CT with no bleed. docs/lesions.md names their sources.
"""

import argparse
import itertools
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import command, duration, heading, row
from scipy import ndimage
from scipy.spatial.transform import Rotation

import segfcm


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def ms(data, scratch):
    heading(
        "Multiple sclerosis", "Patient", "Scans", "True mL", "Found mL", "Dice", "Lesions found"
    )
    for patient in sorted((data / "lesions/ms").iterdir()):
        t1, flair, drawn = (
            segfcm.read(patient / f"{k}.nii.gz") for k in ("t1", "flair", "lesions")
        )
        truth = drawn.array > 0
        numbers, count = ndimage.label(truth, np.ones((3, 3, 3)))
        true_ml = truth.sum() * drawn.geometry.voxel_size(3) / 1000
        for name, (image, *channel) in {"T1 + FLAIR": (t1, flair), "FLAIR": (flair,)}.items():
            result = segfcm.segment(image, channel=channel, preset="brain-mr", lesions=True)
            found, ml = result.maps["lesions"] > 0.5, result.measures["lesion_volume_ml"]
            hit = f"{len(np.unique(numbers[found & truth]))} of {count}"
            row(patient.name, name, f"{true_ml:.1f}", f"{ml:.1f}", f"{dice(found, truth):.2f}", hit)


def bleeds(data, scratch):
    with tarfile.open(data / "heads/ct_series.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    ct = segfcm.read(scratch / "ct_series")
    clean = segfcm.segment(ct, preset="brain-ct", lesions=True)
    print(f"\nWith no bleed: {clean.measures['lesion_volume_ml']:.2f} mL")
    cavity = ndimage.binary_dilation(clean.labels > 0, np.ones((1, 7, 7))) & (ct.array < 100)
    depth = np.array(
        [
            ndimage.distance_transform_edt(ndimage.binary_fill_holes(plane), ct.spacing[1:])
            for plane in cavity
        ]
    )
    upper = np.arange(len(cavity))[:, None, None] >= cavity.sum(axis=(1, 2)).argmax()
    upper &= np.arange(len(cavity))[:, None, None] < cavity.sum(axis=(1, 2)).argmax() + 6
    tissue = ndimage.gaussian_filter(ct.array.clip(0, 45), (0, 3, 3))
    random = np.random.default_rng(0)

    def distance_from_a_point_in(where):
        point = random.choice(np.argwhere(where & upper))
        axes = zip(np.indices(ct.shape, sparse=True), point, ct.spacing, strict=True)
        return np.sqrt(sum(((index - at) * step) ** 2 for index, at, step in axes))

    def subdural(mm):
        return depth < mm * (1 - (distance_from_a_point_in((depth > 0) & (depth < 1)) / 45) ** 2)

    shapes = {
        "In the brain, 1 mL": lambda: distance_from_a_point_in(depth > 20) < 6.2,
        "In the brain, 15 mL": lambda: distance_from_a_point_in(depth > 25) < 15.3,
        "Subdural, 10 mm thick": lambda: subdural(10),
        "Subdural, 5 mm thick": lambda: subdural(5),
    }
    densities = (65, 55, 45)
    heading("Drawn bleeds: mean Dice of three", "Bleed", *(f"{hu} HU" for hu in densities))
    for name, shape in shapes.items():
        scores = []
        for truth, hu in itertools.product([shape() & cavity for _ in range(3)], densities):
            share = ndimage.gaussian_filter(truth.astype(np.float32), (0, 1.2, 1.2)) * cavity
            drawn = replace(ct, array=ct.array + share * (hu - tissue))
            result = segfcm.segment(drawn, preset="brain-ct", lesions=True)
            scores.append(dice(result.maps["lesions"] > 0.5, truth))
        row(name, *(f"{mean:.2f}" for mean in np.reshape(scores, (3, -1)).mean(axis=0)))


def channels(data, scratch):
    columns = "CSF", "Grey", "White", "Labels kept when moved", "Lesions, mL", "Strangers refused"
    heading("A FLAIR added to a T1", "Visit", *columns)
    visits = sorted((data / "lesions/visits").iterdir())
    motion = np.eye(4)
    motion[:3] = np.c_[Rotation.from_rotvec([4, 4, 2], degrees=True).as_matrix(), [5, -4, 5]]
    for visit in visits:
        t1, flair = (segfcm.read(visit / f"{name}.nii.gz") for name in ("t1", "flair"))
        moved = replace(flair, geometry=replace(flair.geometry, affine=motion @ flair.affine))
        alone, both, shifted = (
            segfcm.segment(t1, preset="brain-mr", channel=each) for each in ([], [flair], [moved])
        )
        pairs = zip(alone.clusters, both.clusters, strict=True)
        changes = [f"{after.size / before.size - 1:+.1%}" for before, after in pairs]
        kept = (both.labels == shifted.labels)[both.labels > 0].mean()
        measures = segfcm.segment(t1, preset="brain-mr", channel=[flair], lesions=True).measures
        others = [each for each in visits if each.name.split("_")[0] != visit.name.split("_")[0]]
        refused = (
            f"{sum(is_refused(t1, each / 'flair.nii.gz') for each in others)} of {len(others)}"
        )
        row(visit.name, *changes, f"{kept:.1%}", f"{measures['lesion_volume_ml']:.1f}", refused)


def is_refused(t1, channel):
    try:
        segfcm.segment(t1, preset="brain-mr", channel=[channel])
    except segfcm.InputError:
        return True
    return False


def time(data, scratch):
    heading("As a command", "Scan", "T1", "T1 + FLAIR, with lesions", "Ratio")
    for folder in (min((data / "lesions" / kind).iterdir()) for kind in ("ms", "visits")):
        t1 = folder / "t1.nii.gz", "--preset", "brain-mr", "-o", scratch / "out", "--overwrite"
        further = "--channel", folder / "flair.nii.gz", "--lesions"
        alone, both = (min(command(*t1, *more)[0] for _ in range(4)) for more in ((), further))
        row(folder.name, duration(alone), duration(both), f"{both / alone:.2f}")


def main():
    parts = {part.__name__: part for part in (ms, bleeds, channels, time)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in flags.only:
            parts[name](flags.data, Path(scratch))


if __name__ == "__main__":
    main()
