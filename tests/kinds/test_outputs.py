"""`objects` and `cutout` under presets that know nothing of either."""

import numpy as np
import pytest
from kinds_phantoms import balls
from PIL import Image

import segfcm
from segfcm.cli import main
from segfcm.errors import SettingsError

TRUTH = balls((120, 160), [12] * 6, gap=4)
NOISE = np.random.default_rng(0).normal(0, 6, (*TRUTH.shape, 3))
PICTURE = np.uint8(np.where(TRUTH[..., None] > 0, (220, 190, 40), (40, 110, 60)) + NOISE)


def test_objects_of_a_scan_are_measured_in_square_millimetres():
    result = segfcm.segment(PICTURE[..., 0], clusters=2, spacing=(0.5, 0.5), objects=2)
    table = result.tables["objects"]
    assert result.settings.preset == "scan"
    assert table["size_mm2"] == pytest.approx([np.pi * 6**2] * 6, rel=0.03)
    assert table["mean_intensity"] == pytest.approx([220] * 6, abs=2)
    assert (table["mean_membership"] > 0.95).all()


def test_the_command_counts_and_cuts_out(tmp_path, capsys):
    Image.fromarray(PICTURE).save(path := tmp_path / "lemons.png")
    flags = "--preset scan --clusters 2 --objects 2 --cutout 2"
    assert main([str(path), "-o", str(tmp_path / "out"), *flags.split()]) == 0
    assert "Object count: 6" in capsys.readouterr().out
    mask = segfcm.io.read_labels(tmp_path / "out/cutout.png").array
    assert np.mean(mask == (TRUTH > 0)) > 0.995
    rgba = np.asarray(Image.open(tmp_path / "out/cutout_picture.png"))
    alpha = rgba[..., 3]
    assert np.array_equal(alpha > 127, mask)
    assert np.array_equal(rgba[mask > 0, :3], PICTURE[mask > 0])
    assert np.mean((alpha == 0) | (alpha == 255)) > 0.9
    assert len(np.unique(alpha)) > 8


def test_a_volume_is_cut_out_as_a_mask_alone(tmp_path):
    truth = balls((20, 30, 30), [6]) > 0
    folder = segfcm.segment(1.0 + truth, clusters=2, cutout=2).save(tmp_path / "out")
    (saved,) = folder.glob("cutout*")
    assert np.array_equal(segfcm.io.read_labels(saved).array, truth)


@pytest.mark.parametrize("choice", [0, 3, "cells", True])
def test_a_label_that_does_not_exist_is_refused(choice):
    with pytest.raises(SettingsError, match="objects cannot be"):
        segfcm.segment(PICTURE[..., 0], clusters=2, objects=choice)


def test_a_presets_objects_can_be_turned_off():
    assert not segfcm.segment(PICTURE[..., 0], preset="cells", objects="none").maps
