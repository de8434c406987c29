"""Model files, and one model for a cohort."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from segfcm import InputError, SettingsError, batch, read, segment

pytestmark = pytest.mark.usefixtures("tasks")

FORMAT_1 = Path(__file__).with_name("model-format-1.json")
SAMPLES = Path(__file__).parents[2] / "sample_data"


def scan(path, widths, levels=(30, 70, 100), gain=1.0, air=None):
    """Write slabs of these widths and levels, and return their labels."""
    truth = np.broadcast_to(np.repeat([1, 2, 3], widths), (8, 20, sum(widths)))
    noise = np.random.default_rng(sum(widths)).normal(0, 2, truth.shape)
    values = (np.take(levels, truth - 1) + noise) * gain
    if air:
        values[0, 0, 0] = air
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values.T.astype(np.float32), np.eye(4)), path)
    return truth


def agreement(out, truths):
    return min((read(out / name / "labels.nii.gz").array == truths[name]).mean() for name in truths)


@pytest.mark.parametrize("teacher", [{"cohort": True}, {"fit_on": "a.nii"}])
def test_mr_scans_of_any_gain_get_the_same_tissues(tmp_path, out, teacher):
    subjects = {
        "a.nii": ((10, 15, 15), 1),
        "atrophy.nii": ((25, 10, 6), 0.01),
        "bright.nii": ((4, 10, 28), 37),
        "no_fluid.nii": ((0, 20, 23), 2.5),
        "no_white.nii": ((20, 24, 0), 0.6),
    }
    folder = tmp_path / "in"
    truths = {name: scan(folder / name, w, gain=gain) for name, (w, gain) in subjects.items()}
    rows = batch.run(folder, out, clusters=3, **teacher)
    assert agreement(out, truths) > 0.995
    gains = [gain for _, gain in subjects.values()]
    assert [row["center_2"] / 70 for row in rows] == pytest.approx(gains, rel=0.03)


def test_ct_keeps_its_absolute_scale(tmp_path, out):
    shares = {"a.nii": (10, 15, 15), "b.nii": (0, 41, 0), "c.nii": (20, 22, 0), "d.nii": (0, 9, 34)}
    folder, levels = tmp_path / "in", (20, 40, 80)  # In equal ratios, which no gain tells apart.
    truths = {name: scan(folder / name, w, levels, air=-1000) for name, w in shares.items()}
    rows = batch.run(folder, out, clusters=3, cohort=True, mask="none")
    assert agreement(out, truths) > 0.995
    assert [row["center_2"] for row in rows] == pytest.approx([40] * 4, abs=0.2)


def test_a_cohort_learns_from_every_case_and_resumes(tmp_path, out, picture, tasks):
    folder = tmp_path / "in"
    picture(folder / "a.png", 1, (40, 120))
    picture(folder / "b.png", 2, (120, 200))
    (folder / "0.png").write_text("damaged")
    _, first, second = batch.run(folder, out, clusters=3, cohort=True)
    counts = [[row[f"count_{label}"] for label in (1, 2, 3)] for row in (first, second)]
    assert counts == [[1080, 1080, 0], [0, 1080, 1080]]
    tasks.clear()
    batch.run(folder, out, clusters=3, cohort=True)
    assert [case.name for case, *_ in tasks] == ["0.png"]
    picture(folder / "b.png", 2, (120, 230))
    assert batch.run(folder, out, clusters=3, cohort=True)[1]["center_3"] > 225


@pytest.mark.parametrize("features", [{}, {"superpixels": 0, "features": ["hsv"]}])
def test_a_colour_has_one_label_in_every_photograph(tmp_path, out, features):
    colours = np.array([[20, 30, 140], [200, 60, 50], [220, 230, 90]])
    truths = {"a.png": [2, 1], "b.png": [3, 2], "c.png": [1, 3, 2]}
    (folder := tmp_path / "in").mkdir()
    for name, order in truths.items():
        truths[name] = np.tile(np.repeat(order, 120 // len(order)), (80, 1))
        noise = np.random.default_rng(0).normal(0, 3, (80, 120, 3))
        Image.fromarray((colours[truths[name] - 1] + noise).astype(np.uint8)).save(folder / name)
    batch.run(folder, out, clusters=3, cohort=True, **{"features": ["lab"]} | features)
    for name, truth in truths.items():
        assert (read(out / name / "labels.png").array == truth).mean() > 0.98


def test_a_saved_model_brings_its_settings(tmp_path):
    fitted = segment(SAMPLES / "phantom.nii.gz", clusters=3, denoise="median", m=1.6)
    path = fitted.save_model(tmp_path / "model.json")
    applied = segment(SAMPLES / "phantom.nii.gz", model=path)
    assert (applied.settings.denoise, applied.settings.m) == ("median", 1.6)
    assert (applied.labels == fitted.labels).mean() > 0.999
    with pytest.raises(InputError, match="is a CT"):
        segment(SAMPLES / "head_ct.dcm", model=path)
    (other := tmp_path / "notes.json").write_text("{}")
    with pytest.raises(InputError, match="is no model"):
        fitted.save_model(other)


def test_a_changed_model_file_redoes_the_batch(folder, out, tmp_path):
    table, path = json.loads(FORMAT_1.read_text()), tmp_path / "model.json"
    for offset, darkest in ((40, 720), (130, 1440)):
        path.write_text(json.dumps(table | {"offset": [offset]}))
        assert batch.run(folder, out, model=path)[0]["count_1"] == darkest


def test_format_1_is_read():
    result = segment(np.array([[45, 110, 130, 190]]), model=FORMAT_1)
    assert result.labels.tolist() == [[1, 2, 2, 3]]
    assert result.model.input_centers.ravel().tolist() == [40, 120, 200]


@pytest.mark.parametrize(
    "setting",
    [{"denoise": "median"}, {"features": ["glcm"]}, {"clusters": 4}, {"preset": "brain-mr"}],
)
def test_settings_at_odds_with_a_model_are_named(folder, out, setting):
    with pytest.raises(SettingsError, match=f"fitted with {next(iter(setting))} = "):
        batch.run(folder, out, model=FORMAT_1, **setting)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "has model format 3"),
        ({"kind": "other"}, "is no whole segfcm model"),
        ({"centers": [[0.0, 1.0], [1.0, 2.0]]}, "sizes of its arrays"),
        ({"centers": [[0.0], [float("nan")]]}, "centers .*finite"),
        ({"scale": [0]}, "scale"),
        ({"settings": {"preset": "scan", "denoise": "other"}}, "denoise cannot be"),
    ],
)
def test_a_bad_model_is_refused(tmp_path, change, cause):
    (path := tmp_path / "model.json").write_text(
        json.dumps(json.loads(FORMAT_1.read_text()) | change)
    )
    with pytest.raises(InputError, match=rf"model\.json: .*{cause}"):
        segment(np.eye(4), model=path)


def test_a_case_of_another_protocol_is_fitted_by_itself(tmp_path, out):
    folder, widths = tmp_path / "in", (10, 15, 15)
    protocols = {"a.nii": (30, 70, 100), "b.nii": (30, 70, 100), "c.nii": (30, 91, 100)}
    truths = {name: scan(folder / name, widths, levels) for name, levels in protocols.items()}
    rows = batch.run(folder, out, preset="brain-mr", mask="none", fit_on="a.nii")
    assert ["fitted by itself" in row["warnings"] for row in rows] == [False, False, True]
    assert agreement(out, truths) > 0.98


def test_a_model_that_suits_an_image_poorly_says_so():
    image = np.repeat([40.0, 120, 200], 20) + np.random.default_rng(0).normal(0, 3, (30, 60))
    model = segment(image, clusters=3).model
    assert not segment(image[:, 20:] + 5, model=model).warnings
    assert "poorly" in segment(image + 30, model=model).warnings[0]


def test_an_mr_is_refused_under_a_ct_model():
    with pytest.raises(InputError, match="modality MR"):
        segment(SAMPLES / "brain.dcm", model=segment(SAMPLES / "head_ct.dcm").model)


def test_another_subject_fails_in_a_cohort_and_adds_nothing_to_its_model(tmp_path, out):
    (folder := tmp_path / "in").mkdir()
    for name in ("brain.dcm", "nuclei.png"):
        shutil.copyfile(SAMPLES / name, folder / name)
    brain, cells = batch.run(folder, out, cohort=True)
    assert "the model is of the preset brain-mr" in cells["error"]
    alone = segment(SAMPLES / "brain.dcm").clusters[1].count
    assert (brain["warnings"], brain["count_2"]) == ("", pytest.approx(alone, rel=0.005))


def test_a_setting_for_some_cases_of_a_mixed_batch_fails_no_other(tmp_path, out, picture):
    picture(tmp_path / "in/a.png")
    shutil.copyfile(SAMPLES / "brain.dcm", tmp_path / "in/b.dcm")
    stripes, brain = batch.run(tmp_path / "in", out, mrf_strength=3)
    assert (stripes["status"], brain["warnings"]) == ("ok", "")
    assert "mrf_strength has no effect" in stripes["warnings"]
