"""Presets, pipeline files and flags, as people really write them."""

import json
from pathlib import Path

import numpy as np
import pytest

from segfcm import SettingsError, segment
from segfcm.config import PRESETS, request

CLEAN = """preset = "brain-mr"
clusters = 4
denoise = "median"
mask = "masques/été.nii"
max_iter = 9
"""


def settings(path, text, encoding="utf-8", **flags):
    path.write_bytes(text.encode(encoding))
    return request({"preset": path, **flags}).settings()


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_is_valid(preset):
    assert request({"preset": preset.upper()}).settings().preset == preset


def test_flags_beat_the_file_which_beats_the_preset(tmp_path):
    found = settings(tmp_path / "p.toml", CLEAN, clusters="5")
    assert (found.clusters, found.denoise, found.illumination) == (5, "median", "bias-field")
    assert found.mask == str(tmp_path / "masques/été.nii")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("brain-mr", "Brain_MR").replace("median", " MEDIAN "),
        CLEAN.replace("4", '"4"').replace("max_iter", "Max-Iter"),
    ],
)
def test_a_pipeline_as_people_save_it_equals_a_clean_one(tmp_path, text):
    assert settings(tmp_path / "P.TOML", text) == settings(tmp_path / "p.toml", CLEAN)


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN, "cp1252", "not UTF-8"),
        (CLEAN, "utf-16", "not UTF-8"),
        ("clusers = 3", "utf-8", "try 'clusters'"),
        ("clusters = 3\nClusters = 4", "utf-8", "twice"),
        ("", "utf-8", "no settings"),
        ("m = true", "utf-8", "m cannot be"),
        ("denoise = median", "utf-8", "line 1"),
        ('mask = "C:\\Users\\a.nii"', "utf-8", "single quotes"),
        ('mask = "masks\\brain.nii"', "utf-8", "single quotes"),
        ('preset = "brain"', "utf-8", "unknown preset"),
    ],
)
def test_a_faulty_pipeline_names_the_file_and_the_cause(tmp_path, text, encoding, cause):
    with pytest.raises(SettingsError, match=f"p.toml.*{cause}"):
        settings(tmp_path / "p.toml", text, encoding)


def test_tables_merge_by_key_and_an_empty_one_clears():
    weights = request({"preset": "photo", "feature_weights": "lab=2"}).settings().feature_weights
    assert weights == {"lab": 2, "position": 0.5}
    assert request({"preset": "brain-ct", "anchors": "4=70"}).settings().anchors == {1: 8, 4: 70}
    assert request({"preset": "brain-ct", "anchors": ""}).settings().anchors == {}


def test_a_stored_result_of_format_1_opens_whole():
    path = Path(__file__).with_name("result-format-1.json")
    stored = json.loads(path.read_text())["settings"]
    assert stored.items() <= request({"preset": path}).settings().recorded().items()


GREY = np.repeat([40.0, 120, 200], 9) + np.random.default_rng(0).normal(0, 9, (20, 27))


@pytest.mark.parametrize(
    "settings",
    [
        {"mrf_strength": 9},
        {"denoise_width": 2},
        {"illumination_width": 9},
        {"min_region": 9},
        {"max_clusters": 4},
        {"glcm_levels": 8},
        {"spatial_strength": 2, "method": "flicm"},
        {"restarts": 2, "centers": [1, 2, 3]},
    ],
    ids=str,
)
def test_a_setting_without_effect_is_refused_by_name(settings):
    with pytest.raises(SettingsError, match=f"{next(iter(settings))} has no effect"):
        segment(GREY, clusters=3, **settings)


def test_a_stored_pipeline_with_such_a_setting_runs_and_names_it(tmp_path):
    (path := tmp_path / "p.toml").write_text("mrf_strength = 9")
    assert segment(GREY, preset=path).warnings == ("mrf_strength has no effect without --mrf",)
