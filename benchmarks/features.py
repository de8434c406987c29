"""Score the texture preset, and time each feature stage beside the best library.

    python benchmarks/features.py [--outex FOLDER] [--only accuracy|speed]

FOLDER holds Outex_US_00000 mosaics (000.png, ...) and their layout, gt.png. The other mosaics are
built here from scikit-image's brick, grass and gravel.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import PIL.Image
import pywt
from measure import seconds
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from skimage import data, feature, filters
from sklearn.decomposition import PCA

import segfcm
from segfcm import features, preprocess

Mosaic = tuple[np.ndarray, np.ndarray]

CHOICES = {
    "`--preset texture`": {},
    "with `--features glcm`": {"features": "glcm"},
    "with `--features wavelet`": {"features": "wavelet"},
    "with `--no-mrf`": {"mrf": False},
    "with `--no-whiten`": {"whiten": False},
    "with `--clusters auto`": {"clusters": "auto"},
}


def outex_mosaics(folder: Path) -> list[Mosaic]:
    layout = np.asarray(PIL.Image.open(folder / "gt.png"))
    truth = np.unique(layout, return_inverse=True)[1].reshape(layout.shape)
    return [(np.asarray(PIL.Image.open(path)), truth) for path in sorted(folder.glob("0*.png"))]


def random_layout(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Smooth random regions, each label at least half as common as its fair share."""
    while True:
        coarse = rng.normal(size=(count, *(length // 8 for length in shape)))
        fields = ndimage.gaussian_filter(coarse, min(shape) / 40, axes=range(1, coarse.ndim))
        truth = np.argmax([ndimage.zoom(field, 8, order=1) for field in fields], axis=0)
        if np.bincount(truth.ravel(), minlength=count).min() > truth.size / count / 2:
            return truth


def mosaic(textures: list[np.ndarray], truth: np.ndarray) -> Mosaic:
    """Every texture gets the same mean and deviation, so only its pattern tells it apart."""
    box = tuple(map(slice, truth.shape))
    return np.choose(truth, [((t - t.mean()) / t.std())[box] for t in textures]), truth


def built_mosaics() -> list[Mosaic]:
    rng, shapes = np.random.default_rng(1), [(512, 512), (384, 512), (448, 320), (512, 400)]
    textures = np.array([data.brick(), data.grass(), data.gravel(), data.brick().T])
    return [
        mosaic([*rng.permutation(textures)[:count]], random_layout(rng, count, shape))
        for count in (2, 3, 4)
        for shape in shapes * 2
    ]


def built_volumes() -> list[Mosaic]:
    rng, shape = np.random.default_rng(1), (96, 96, 96)
    grains = [ndimage.gaussian_filter(rng.normal(size=shape), s) for s in (0.7, (0.5, 0.5, 1.5), 1)]
    return [mosaic(grains[:count], random_layout(rng, count, shape)) for count in (2, 2, 3, 3)]


def accuracy(labels: np.ndarray, truth: np.ndarray) -> float:
    joint = np.zeros((labels.max(), truth.max() + 1))
    np.add.at(joint, (labels - 1, truth), 1)
    return float(joint[linear_sum_assignment(-joint)].sum() / truth.size)


def print_accuracy(sets: dict[str, list[Mosaic]]) -> None:
    print("| Mean (worst) accuracy |", *(f"{name} ({len(sets[name])}) |" for name in sets))
    print("|---" * (len(sets) + 1) + "|")
    for name, choice in CHOICES.items():
        row = []
        for mosaics in sets.values():
            scores, right = [], 0
            for image, truth in mosaics:
                count = int(truth.max()) + 1
                found = segfcm.segment(image, **{"preset": "texture", "clusters": count} | choice)
                scores.append(accuracy(found.labels, truth))
                right += len(found.centers) == count
            counted = f"; count right in {right}" if "clusters" in choice else ""
            row.append(f"{np.mean(scores):.3f} ({min(scores):.3f}){counted} |")
        print(f"| {name} |", *row, flush=True)


def glcm_by_windows(grey: np.ndarray, windows: int) -> None:
    for x in range(windows):
        angles = np.arange(4) * np.pi / 4
        matrices = feature.graycomatrix(grey[:7, x : x + 7], [1], angles, 32, symmetric=True)
        for name in features.GLCM_PROPERTIES:
            feature.graycoprops(matrices, name)


def pooled(response: np.ndarray) -> np.ndarray:
    return np.log(ndimage.gaussian_filter(response**2, 4, truncate=3) + 1e-6)


def filter_bank_by_scipy(image: np.ndarray) -> list[np.ndarray]:
    maps = []
    for sigma in (0, 1, 2):
        smooth = ndimage.gaussian_filter(image, sigma, truncate=3)
        for step in np.array([(0, 1), (1, -1), (1, 0), (1, 1)]) * max(sigma, 1):
            ahead, behind = np.roll(smooth, step, (0, 1)), np.roll(smooth, -step, (0, 1))
            maps += [pooled(ahead - behind), pooled(ahead + behind - 2 * smooth)]
    return maps


def wavelets_by_pywt(image: np.ndarray) -> list[np.ndarray]:
    levels = pywt.swt2(image, "haar", 3, trim_approx=True, norm=True)[1:]
    return [pooled(band) for bands in levels for band in bands]


def homomorphic_by_fft(image: np.ndarray) -> np.ndarray:
    return np.exp(filters.butterworth(np.log1p(image), 2 / max(image.shape)))


def print_speed(image: np.ndarray) -> None:
    maps, grey = features.wavelet_features(image), image.astype(np.uint8) // 8
    rows, windows = np.ascontiguousarray(maps.reshape(len(maps), -1).T), 500
    stages: list[tuple[str, Callable[[], object], str, float]] = [
        (
            "GLCM, 7 x 7",
            lambda: features.glcm_features(image),
            f"scikit-image, scaled up from {windows} windows",
            seconds(lambda: glcm_by_windows(grey, windows)) * image.size / windows,
        ),
        (
            "Filter bank",
            lambda: features.filter_bank_features(image),
            "SciPy",
            seconds(lambda: filter_bank_by_scipy(image)),
        ),
        (
            "Wavelet energies",
            lambda: features.wavelet_features(image),
            "PyWavelets and SciPy",
            seconds(lambda: wavelets_by_pywt(image)),
        ),
        (
            "PCA, 9 features to 4",
            lambda: features.pca_features(maps, 4),
            "scikit-learn",
            seconds(lambda: PCA(4).fit_transform(rows)),
        ),
        (
            "Homomorphic filter",
            lambda: preprocess.correct_homomorphic(image),
            "scikit-image's Butterworth filter",
            seconds(lambda: homomorphic_by_fft(image)),
        ),
    ]
    size = " x ".join(map(str, image.shape))
    for name, call, peer, theirs in stages:
        ours = seconds(call)
        figures = f"{ours * 1e3:.1f} | {peer} | {theirs * 1e3:.0f} | {theirs / ours:.1f}"
        print(f"| {name} | {size} | {figures} |", flush=True)
    whole = seconds(lambda: segfcm.segment(image, preset="texture", clusters=4))
    print(f"| The whole `texture` preset | {size} | {whole * 1e3:.1f} | | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--outex", type=Path)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    args, built = parser.parse_args(), built_mosaics()
    if args.only != "speed":
        sets = {"Outex": outex_mosaics(args.outex)} if args.outex else {}
        print_accuracy(sets | {"Brick, grass, gravel": built, "Volumes": built_volumes()})
    if args.only != "accuracy":
        print("\n| Stage | Pixels | segfcm, ms | Peer | Peer, ms | Ratio |\n" + "|---" * 6 + "|")
        image = (128 + 25 * built[16][0]).clip(0, 255).astype(np.float32)
        print_speed(image)
        print_speed(np.tile(image, (2, 5)))


if __name__ == "__main__":
    main()
