"""One answer by every road: a fit, its model in memory and on file, a cohort, and blocks."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from heads import head
from kinds_phantoms import balls, fluorescence, trunk
from phantoms import SAMPLES, blobs, dice
from PIL import Image

import segfcm
from segfcm import batch
from segfcm.batch import runner
from segfcm.blockwise import blocks, overview

IMAGE, TRUTH = blobs(noise=30)
RAW = {"clusters": 3, "denoise": "none"}


def scarce_csf():
    y, x = np.indices((200, 200))
    white = np.clip(np.sin(x / 4) + np.sin(y / 5) + 0.5, 0, 1)
    clean = np.where(np.hypot(y - 90, x - 90) < 5, 40, 100 + 35 * white)
    return clean + np.random.default_rng(0).normal(0, 5, clean.shape)


def with_lesion():
    image = blobs(levels=(10, 25, 35), noise=3)[0]
    image[4:10, 30:34], image[40:50, 26:32] = 70, 56
    return image


def seeds(*numbers):
    drawn = np.zeros_like(TRUTH)
    for tissue, number in enumerate(numbers, 1):
        drawn[tuple(np.argwhere(tissue == TRUTH)[::150].T)] = number
    return drawn


PRIORS = [np.where(label == TRUTH, 0.9, 0.05) for label in (2, 3, 1)]
CASES = {
    "defaults": (IMAGE, {}),
    "strong smoothing": (IMAGE, RAW | {"mrf": True}),
    "a spare cluster": (IMAGE, {"clusters": 4, "m": 1.5}),
    "a volume": (blobs((20, 30, 40), noise=20)[0], {"clusters": 3, "denoise": "gaussian"}),
    **{name: (IMAGE, RAW | {"method": name}) for name in ("fcm-s", "flicm", "rfcm", "frfcm")},
    "anchors": (IMAGE, RAW | {"anchors": {1: 20}}),
    "priors in another order": (IMAGE, {"priors": PRIORS}),
    "a range out of order": (with_lesion(), {"clusters": 4, "ranges": {1: (60, 90)}}),
    "seeds": (IMAGE, {"clusters": 3, "seeds": seeds(3, 1, 2)}),
    "one class of seeds": (IMAGE, {"clusters": 3, "seeds": seeds(0, 0, 1)}),
    "a second channel": (IMAGE, {"clusters": 3, "channel": [blobs(levels=(9, 2, 5), noise=1)[0]]}),
    "scarce CSF": (scarce_csf(), {"preset": "brain-mr", "contrast": "t1", "mask": "none"}),
    "a head": (head().image, {"preset": "brain-mr"}),
    "cells": (fluorescence(balls((120, 150), [8] * 20)), {"preset": "cells"}),
    "body CT": (trunk()[0][12], {"preset": "body-ct"}),
    "stain": ("photo", {"preset": "stain"}),
    "photo": ("photo", {}),
    "texture": ("photo", {"preset": "texture", "max_clusters": 4}),
}
IN_BLOCKS = ["defaults", "strong smoothing", "a volume", "fcm-s", "flicm", "rfcm", "anchors"]


def nifti(path, array):
    affine = getattr(array, "affine", np.eye(4))
    nib.save(nib.Nifti1Image(np.float32(getattr(array, "array", array)).T, affine), path)
    return str(path)


def agreement(a, b):
    return min(dice(a == label, b == label) for label in np.union1d(a, b))


@pytest.fixture
def case(request, tmp_path):
    """The input as a file beside its copy, the settings, and those of them that name files."""
    image, settings = CASES[request.param]
    (folder := tmp_path / "in").mkdir()
    if isinstance(image, str):
        Image.open(SAMPLES / "photo.jpg").reduce(2).save(path := folder / "a.png")
    else:
        nifti(path := folder / "a.nii", image)
    shutil.copyfile(path, path.with_stem("b"))
    files = {
        key: [nifti(tmp_path / f"{key}{n}.nii", each) for n, each in enumerate(settings[key])]
        for key in ("priors", "channel")
        if key in settings
    }
    if "seeds" in settings:
        files["seeds"] = nifti(tmp_path / "seeds.nii", settings["seeds"])
    return path, settings | files, files


@pytest.mark.parametrize("case", CASES, indirect=True)
def test_a_model_repeats_its_fit(case, tmp_path):
    path, settings, files = case
    fit = segfcm.segment(path, **settings)
    for model in (fit.model, fit.save_model(tmp_path / "model.json")):
        applied = segfcm.segment(path, model=model, **files)
        np.testing.assert_allclose(applied.memberships, fit.memberships, atol=2e-3)
        assert applied.tissues == fit.tissues
        assert not [note for note in applied.warnings if "model" in note]


@pytest.mark.parametrize("road", ["cohort", "fit_on"])
@pytest.mark.parametrize("case", CASES, indirect=True)
def test_a_batch_of_copies_repeats_the_fit(case, road, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "LocalExecutor", ThreadPoolExecutor)
    path, settings, _ = case
    shared = {"cohort": True} if road == "cohort" else {"fit_on": path.name}
    rows = batch.run(path.parent, tmp_path / "out", workers=1, **shared, **settings)
    assert [row["error"] for row in rows] == ["", ""]
    saved = next((tmp_path / "out" / path.with_stem("b").name).glob("labels.*"))
    labels = segfcm.io.read_labels(saved).array
    assert agreement(labels, segfcm.segment(path, **settings).labels) > 0.99


@pytest.mark.parametrize("overview_values", [1 << 24, 1 << 10], ids=["whole", "patches"])
@pytest.mark.parametrize("name", IN_BLOCKS)
def test_blocks_repeat_the_fit_and_its_model(name, overview_values, tmp_path, monkeypatch):
    pytest.importorskip("zarr")
    monkeypatch.setattr(blocks, "block_shape", lambda shape, *_: (64,) * len(shape))
    monkeypatch.setattr(overview, "OVERVIEW_VALUES", overview_values)
    image, settings = CASES[name]
    fit = segfcm.segment(image, **settings)
    for given in (settings, {"model": fit.model}):
        parts = batch.segment_blockwise(image, tmp_path / "out", **given)
        assert agreement(parts.labels[...], fit.labels) > 0.98
