"""A T1 and a FLAIR of one generated head, through the whole pipeline."""

import csv
import json

import nibabel as nib
import numpy as np
import pytest
from phantoms import SAMPLES, dice

import segfcm
from segfcm import InputError, SettingsError
from segfcm.anatomy.hyperintensities import find_hyperintensities
from segfcm.anatomy.lesions import number_lesions
from segfcm.cli import main

BRAIN = {"preset": "brain-mr"}


@pytest.fixture(scope="module")
def t1(head):
    return head.scan("T1w")


@pytest.fixture(scope="module")
def flair(head):
    return head.scan("FLAIR", degrees=5, mm=6)


@pytest.fixture(scope="module")
def alone(t1):
    return segfcm.segment(t1, **BRAIN)


@pytest.fixture(scope="module")
def both(t1, flair):
    return segfcm.segment(t1, channel=[flair], lesions=True, **BRAIN)


def sizes(result):
    return {cluster.tissue: cluster.size for cluster in result.clusters}


def test_lesions_are_found_and_measured(both, head):
    assert dice(both.maps["lesions"] > 0.5, head.lesions) > 0.9
    assert both.measures["lesion_count"] == 3
    assert both.measures["lesion_volume_ml"] == pytest.approx(head.lesion_ml, rel=0.1)
    table = both.tables["lesions"]
    assert table["size_ml"].tolist() == sorted(table["size_ml"], reverse=True)
    assert table["mean_intensity"] == pytest.approx([800] * 3, rel=0.15)  # Of the FLAIR.


def test_lesions_count_as_white_matter(both, alone, head):
    assert (alone.labels[head.lesions] != 3).any()
    assert (both.memberships[2] >= both.maps["lesions"] - 1e-6).all()
    assert (both.labels[both.maps["lesions"] > 0.5] == 3).all()
    np.testing.assert_allclose(both.memberships.sum(axis=0), both.labels > 0, atol=1e-4)


def test_a_lesion_drawn_as_grey_matter_stays_grey_matter(t1, flair, both):
    largest = number_lesions(both.maps["lesions"]) == 1
    strokes = np.uint8(2) * largest
    result = segfcm.segment(t1, channel=[flair], corrections=strokes, lesions=True, **BRAIN)
    assert (result.labels[largest] == 2).all()
    assert result.measures["lesion_count"] == both.measures["lesion_count"] - 1


def test_a_flair_alone_gives_the_same_lesions(flair, head):
    result = segfcm.segment(flair, lesions=True, **BRAIN)
    assert dice(result.maps["lesions"] > 0.5, head.lesions) > 0.9


def test_a_healthy_brain_has_no_lesion(generator):
    result = segfcm.segment(generator["Head"](seed=1).scan("FLAIR"), lesions=True, **BRAIN)
    assert result.measures["lesion_count"] == 0 and not result.maps["lesions"].any()


@pytest.mark.parametrize("change", [lambda x: x, lambda x: (x - 400) / 130])
def test_one_slice_needs_no_atlas_and_no_scale(flair, both, head, change):
    z = head.lesions.sum(axis=(1, 2)).argmax()
    found = find_hyperintensities(change(flair.get_fdata().T[z]), both.labels[z] > 0, (2, 2))
    assert dice(found > 0.5, head.lesions[z]) > 0.9


def test_one_slice_says_that_it_has_no_atlas(flair, head):
    z = head.lesions.sum(axis=(1, 2)).argmax()
    result = segfcm.segment(flair.slicer[:, :, z : z + 1], lesions=True, **BRAIN)
    assert dice(result.maps["lesions"] > 0.5, head.lesions[z]) > 0.9
    assert any("no atlas" in warning for warning in result.warnings)


def test_a_flair_costs_no_tissue_its_cluster(both, alone):
    assert sizes(both) == pytest.approx(sizes(alone), rel=0.08)


def test_the_input_decides_outside_the_field_of_view_of_a_channel(t1, flair, alone, head):
    result = segfcm.segment(t1, channel=[flair.slicer[:, :, 35:]], lesions=True, **BRAIN)
    assert any("outside the field of view of channel 1; the input" in w for w in result.warnings)
    np.testing.assert_array_equal(result.labels > 0, alone.labels > 0)
    below = alone.labels[:33] > 0
    assert (result.labels[:33] == alone.labels[:33])[below].mean() > 0.95
    assert dice(result.maps["lesions"][35:] > 0.5, head.lesions[35:]) > 0.9


def test_lesions_are_refused_without_a_flair(t1, head):
    with pytest.raises(InputError, match="needs a FLAIR"):
        segfcm.segment(t1, channel=[head.scan("T2w")], lesions=True, **BRAIN)
    with pytest.raises(InputError, match="needs a FLAIR"):
        segfcm.segment(SAMPLES / "brain.dcm", lesions=True)
    with pytest.raises(SettingsError, match="for a brain"):
        segfcm.segment(SAMPLES / "photo.jpg", lesions=True)


def test_a_bids_study_needs_no_other_option(generator, tmp_path):
    study, out = tmp_path / "study", tmp_path / "out"
    truth = generator["write_study"](study, lesions=(4,))
    assert main(["batch", str(study), "-o", str(out), "--format", "bids", "--lesions"]) == 0
    with (out / "summary.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert float(row["lesion_volume_ml"]) == pytest.approx(truth["sub-01"], rel=0.1)
    anat = out / "sub-01/anat"
    mask = nib.load(anat / "sub-01_label-L_mask.nii.gz")
    with next(anat.glob("*lesions.csv")).open(encoding="utf-8-sig") as file:
        assert (
            sum(int(row["size_voxels"]) for row in csv.DictReader(file)) == mask.get_fdata().sum()
        )
    assert json.loads(next(anat.glob("*result.json")).read_text())["settings"]["lesions"]
