"""The command from end to end."""

import json
import re
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from phantoms import SAMPLES, blobs
from PIL import Image

import segfcm
from segfcm.cli import main


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(blobs()[0].astype("u1")).save("a.png")


@pytest.fixture
def run(capsys):
    def call(*words, status=0):
        assert main([str(word) for word in words]) == status
        out, err = capsys.readouterr()
        if status:
            assert err.count("\n") == 1
        return err if status else out

    return call


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_main_job(run, tmp_path):
    out = run(SAMPLES / "brain.dcm", "--clusters", 3)
    assert all(word in out for word in ("brain-mr", "grey matter", "mm²", "brain_segfcm"))
    folder = tmp_path / "brain_segfcm"
    assert set(contents(folder)) == {
        "labels.nii.gz",
        "memberships.nii.gz",
        "overlay.png",
        "result.json",
    }
    labels, soft = (
        nib.load(folder / f"{name}.nii.gz").get_fdata() for name in ("labels", "memberships")
    )
    assert soft.shape == (256, 256, 1, 3)
    np.testing.assert_array_equal(labels, (soft.argmax(axis=-1) + 1) * soft.any(axis=-1))
    record = json.loads((folder / "result.json").read_text())
    assert [each["count"] for each in record["clusters"]] == [
        (labels == k).sum() for k in (1, 2, 3)
    ]
    assert record["stop_reason"] == "converged"


def test_another_scan_gets_the_scan_preset_and_a_hint(run):
    out = run(SAMPLES / "phantom.nii.gz", "--clusters", 3)
    assert "Preset: scan" in out
    assert "--preset brain-mr" in out


def test_result_json_repeats_the_run_from_anywhere(run, tmp_path, monkeypatch):
    Image.fromarray(np.tri(96, dtype=bool)).save("mask.png")
    run("a.png", "--clusters", 4, "--mask", "mask.png", "--denoise", "median", "--mrf", "-o", "one")
    monkeypatch.chdir(tmp_path.parent)
    run(tmp_path / "a.png", "--preset", tmp_path / "one/result.json", "-o", tmp_path / "two")
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_further_maps_are_written_on_request(run, tmp_path):
    run(SAMPLES / "brain.dcm", "--maps", "bias-field,corrected,uncertainty", "-o", "out")
    for name in ("bias_field", "corrected", "uncertainty"):
        assert segfcm.read(tmp_path / f"out/{name}.nii.gz").array.shape == (256, 256)
    assert 0.3 < segfcm.read(tmp_path / "out/uncertainty.nii.gz").array.max() <= 1


def test_only_an_unedited_result_of_the_same_input_is_replaced(run, tmp_path):
    run("a.png", "-o", "out")
    run("a.png", "-o", "out", "--clusters", 2)
    Image.fromarray(blobs(seed=1)[0].astype("u1")).save("b.png")
    assert "another input" in run("b.png", "-o", "out", status=1)
    shutil.copy("b.png", "out/labels.png")
    before = contents(tmp_path / "out")
    assert "edited" in run("a.png", "-o", "out", status=1)
    assert contents(tmp_path / "out") == before
    run("b.png", "-o", "out", "--overwrite")


def test_two_volumes_of_one_file_are_two_inputs(run):
    nib.save(nib.Nifti1Image(blobs((9, 9, 9, 2))[0], np.eye(4)), "two.nii")
    run("two.nii", "--volume", 0)
    run("two.nii", "--volume", 0)
    assert "another input" in run("two.nii", "--volume", 1, status=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such|not exist"), (b"", "empty"), (slice(5000), "short|truncated|cut")],
)
def test_a_bad_file_is_one_line_and_leaves_nothing(run, tmp_path, content, cause):
    if content is not None:
        whole = (SAMPLES / "brain.dcm").read_bytes()
        (tmp_path / "x.dcm").write_bytes(whole[content] if isinstance(content, slice) else content)
    assert re.search(f"x.dcm.*({cause})", run("x.dcm", status=1), re.I)
    assert not (tmp_path / "x_segfcm").exists()


def test_a_constant_image_names_the_file_and_the_cause(run, tmp_path):
    Image.new("L", (9, 9), 5).save("flat.png")
    assert "flat.png" in (message := run("flat.png", status=1))
    assert "constant" in message
    assert not (tmp_path / "flat_segfcm").exists()


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["--m", "1"], "above 1"),
        (["--clusers", "3"], "--clusters"),
        (["--clusters", "256"], "255"),
        (["--preset", "brain"], "brain-"),
        (["--denoise", "blur"], "gaussian"),
        (["--window", "9:-9"], "low end"),
    ],
)
def test_wrong_usage_exits_2(run, words, hint):
    assert hint in run("a.png", *words, status=2)


def test_negative_values_need_no_quoting(run):
    assert "-10" in run("a.png", "--centers", "-10,100", "--fix-centers", "--window", "-20:300")


def test_score(run):
    run("a.png", "--clusters", 3)
    Image.fromarray((4 - blobs()[1]).astype("u1")).save("truth.png")
    assert "Mean Dice 1.0000" in run("score", "a_segfcm/labels.png", "truth.png")
    scores = json.loads(run("score", "a_segfcm/labels.png", "truth.png", "--json"))
    assert [each["label"] for each in scores["classes"]] == [3, 2, 1]


def test_info(run):
    out = run("info", SAMPLES / "head_ct.dcm")
    assert all(fact in out for fact in ("512 x 512", "0.431", "-2000 to 1896 HU", "brain-ct"))
    nib.save(nib.Nifti1Image(blobs((9, 8, 7, 2))[0], np.eye(4)), "two.nii")
    assert all(fact in run("info", "two.nii") for fact in ("2 volumes", "7 x 8 x 9"))


@pytest.mark.parametrize(
    ("words", "absent"),
    [
        (["--help"], {"numpy", "numba", "scipy"}),
        (["batch", "--help"], {"numpy", "numba", "scipy"}),
        ([str(SAMPLES / "brain.dcm")], {"sklearn", "matplotlib", "SimpleITK", "skimage"}),
    ],
)
def test_the_command_imports_only_what_it_uses(words, absent):
    command = [sys.executable, "-X", "importtime", "-m", "segfcm", *words]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pydantic" in imported
    assert not imported & absent


def test_it_runs_where_compiled_code_cannot_be_kept():
    script = (
        "from numba.core import caching; caching.CacheImpl._locator_classes = []\n"
        "from segfcm.preprocess import denoise_median; print(denoise_median([[1, 9, 1]]).max())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"1.0"
