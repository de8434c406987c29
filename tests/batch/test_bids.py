"""A BIDS study in, and a derivative data set out."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas
import pytest

import segfcm
from segfcm import InputError, batch
from segfcm.batch.runner import Batch
from segfcm.batch.work import job_for
from segfcm.cli import main
from segfcm.config import request

pytestmark = pytest.mark.usefixtures("tasks")

PHANTOM = Path(__file__).parents[2] / "sample_data/phantom.nii.gz"
QUICK = {"preset": "scan", "clusters": 3, "denoise": "none"}
# Warnings about what only a user can add, and what the maps take over from the scans' headers.
ADVICE = ("TOO_FEW_AUTHORS", "NIFTI_UNIT")
FILES = """
sub-01/ses-a/anat/sub-01_ses-a_T1w sub-01/ses-a/anat/sub-01_ses-a_T2w
sub-01/ses-a/anat/sub-01_ses-a_FLAIR sub-01/ses-a/func/sub-01_ses-a_task-rest_bold
sub-01/ses-b/anat/sub-01_ses-b_ce-gad_T1w sub-01/ses-b/anat/sub-01_ses-b_run-10_T1w
sub-01/ses-b/anat/sub-01_ses-b_run-2_T1w sub-01/ses-b/anat/sub-01_ses-b_run-1_FLAIR
sub-01/ses-b/anat/sub-01_ses-b_run-2_FLAIR sub-02/anat/sub-02_part-phase_T1w
sub-02/anat/sub-02_FLAIR sub-02/dwi/sub-02_dwi sub-03/anat/sub-03_T2w
derivatives/other/sub-01/ses-a/anat/sub-01_ses-a_desc-preproc_T1w
"""


def study_of(folder, scans):
    """A study with a copy of each file, by its BIDS path without the extension."""
    for name, file in scans.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / f"{name}.nii.gz")
    (folder / "dataset_description.json").write_text('{"Name": "a", "BIDSVersion": "1.10.0"}')
    return folder


@pytest.fixture
def study(tmp_path):
    return study_of(tmp_path / "study", dict.fromkeys(FILES.split(), PHANTOM))


def found(inputs, out, include=(), exclude=(), **settings):
    return Batch.of(inputs, out, request(settings), include, exclude)


def scans(*arguments, **options):
    return [short(case.path) for case in found(*arguments, **options).cases]


def short(path):
    return Path(path).name.removeprefix("sub-").removesuffix(".nii.gz")


def test_each_session_gives_one_scan_and_the_rest_is_named(study, out, capsys):
    assert scans(study, out) == ["01_ses-a_T1w", "01_ses-b_run-2_T1w", "02_FLAIR", "03_T2w"]
    assert "3 T1w scans" in found(study, out).cases[1].notes[0]
    assert main(["batch", str(study), "-o", str(out), "--dry-run"]) == 0
    said = capsys.readouterr().out
    assert all(name in said for name in FILES.split()[:-1]) and "derivatives/" in said


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "sub-01"}, ["01_ses-a_T1w", "01_ses-b_run-2_T1w"]),
        ({"include": "ses-b", "exclude": "*run-2*"}, ["01_ses-b_run-10_T1w"]),
        ({"include": "*_T2w.nii.gz"}, ["01_ses-a_T2w", "03_T2w"]),
        ({"include": ["derivatives", "sub-03"]}, ["01_ses-a_desc-preproc_T1w", "03_T2w"]),
        ({"preset": "brain-mr", "contrast": "t2"}, ["01_ses-a_T2w", "03_T2w"]),
    ],
)
def test_patterns_choose_sessions_or_override_the_choice(study, out, options, expected):
    assert scans(study, out, **options) == expected


def test_a_subjects_folder_and_named_files_are_taken_too(study, out):
    assert scans(study / "sub-02", out) == ["02_FLAIR"]
    files = sorted(study.glob("sub-01/ses-a/anat/*w.nii.gz"))
    assert scans(files, out) == ["01_ses-a_T1w", "01_ses-a_T2w"]


def test_sidecars_are_inherited_and_a_damaged_one_fails_its_case(study, out):
    near = study / "sub-01/ses-b/anat/sub-01_ses-b_run-2_T1w.json"
    for file in (study / "T1w.json", study / "T2w.json", study / "run-3_T1w.json", near):
        file.write_text("{}")
    assert found(study, out, "ses-b").cases[0].sidecars == (study / "T1w.json", near)
    assert batch.run(study, out, include="ses-b", **QUICK)[0]["status"] == "ok"
    near.write_text("{")
    assert (
        "run-2_T1w.json: cannot be read"
        in batch.run(study, out, include="ses-b", **QUICK)[0]["error"]
    )


def test_the_derivatives_are_the_result_and_resume(study, tasks):
    out = study / "derivatives/segfcm"
    options = {
        "format": "bids",
        "include": "sub-0[23]",
        "truth": PHANTOM.with_name("phantom_truth.nii.gz"),
        **QUICK,
    }
    rows = batch.run(study, out, **options)
    assert [(row["case"], row["subject"]) for row in rows] == [
        ("sub-02/anat", "sub-02"),
        ("sub-03/anat", "sub-03"),
    ]
    result = segfcm.segment(PHANTOM, **QUICK)
    for ending, array in (
        ("dseg", result.labels),
        ("label-cluster2_probseg", result.memberships[1]),
        ("desc-segmented_mask", result.labels > 0),
    ):
        written = nib.load(out / f"sub-03/anat/sub-03_{ending}.nii.gz")
        assert np.array_equal(written.get_fdata().T, array)
        assert np.allclose(written.affine, result.image.affine)

    description = out / "dataset_description.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"Authors": ["A"]}))
    tasks.clear()
    assert batch.run(study, out, **options) == rows and not tasks
    assert json.loads(description.read_text())["Authors"] == ["A"]
    shutil.rmtree(out / ".segfcm-batch")  # Each case is then compared with its result.json.
    again = batch.run(study, out, overwrite=True, **options)
    assert again == [row | {"seconds": None} for row in rows]


def test_the_description_names_no_folder_but_the_study(study, tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    for out, link in ((study / "derivatives/segfcm", "../.."), (far, "study")):
        batch.run(study, out, format="bids", include="sub-03", **QUICK)
        description = json.loads((out / "dataset_description.json").read_text())
        assert description["DatasetLinks"] == {"raw": link}


def test_lesions_pair_each_scan_with_its_flair(study, out):
    cases = found(study, out, lesions=True).cases
    pairs = {short(case.path): [*map(short, case.companions)] for case in cases}
    assert pairs == {
        "01_ses-a_T1w": ["01_ses-a_FLAIR"],
        "01_ses-b_run-2_T1w": ["01_ses-b_run-2_FLAIR"],
        "02_FLAIR": [],
        "03_T2w": [],
    }
    assert ["no FLAIR" in str(case.refusal) for case in cases] == [False, False, False, True]
    job = job_for(cases[0], request({"preset": "scan"}))
    assert (job.image.acquisition.contrast, job.auxiliary.channels[0].contrast) == ("T1", "FLAIR")
    assert job.auxiliary_files == (study / "sub-01/ses-a/anat/sub-01_ses-a_FLAIR.nii.gz",)


def test_what_bids_cannot_hold_is_refused_before_any_work(study, out, folder):
    with pytest.raises(InputError, match="one result a session"):
        found(study, out, "*ses-b*T1w*", format="bids")
    with pytest.raises(InputError, match="no anatomical scan of this study"):
        found(study, out, "func", format="bids")
    with pytest.raises(InputError, match="needs a BIDS study"):
        found(folder, out, format="bids")
    (other := study / "derivatives/other/dataset_description.json").write_text("{}")
    with pytest.raises(InputError, match="another BIDS data set"):
        found(study, other.parent, format="bids")


def validator_issues(folder):
    """What the official validator finds, less `ADVICE`."""
    pytest.importorskip("bids_validator_deno")
    program = shutil.which("bids-validator-deno", path=Path(sys.executable).parent)
    quiet = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    done = subprocess.run([program, folder, "--json"], capture_output=True, env=quiet)
    issues = json.loads(done.stdout)["issues"]["issues"]
    return [issue for issue in issues if issue["code"] not in ADVICE]


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """A generated study with a T1 and a FLAIR, and its true lesion volume by subject."""
    write_study = runpy.run_path(PHANTOM.with_name("make_study.py"))["write_study"]
    folder = tmp_path_factory.mktemp("heads")
    return folder, write_study(folder, lesions=(6,))


def test_further_files_do_not_upset_the_validator(heads, out):
    maps = ["structures", "fractions", "uncertainty"]
    batch.run(heads[0], out, format="bids", maps=maps, report=True, cohort=True)
    anat = out / "sub-01/anat"
    assert (anat / "extra-uncertainty.nii.gz").exists()
    assert "17\tLeft-Hippocampus\t#dcd814" in (anat / "sub-01_seg-aseg_dseg.tsv").read_text()
    fractions = [nib.load(file).get_fdata() for file in anat.glob("*fraction_probseg.nii.gz")]
    mask = nib.load(anat / "sub-01_desc-brain_mask.nii.gz").get_fdata()
    assert len(fractions) == 3 and np.allclose(sum(fractions), mask, atol=1e-3)
    assert "./sub-01/anat/report.html" in (out / "index.html").read_text("utf-8")
    assert validator_issues(out) == []


def test_a_study_needs_one_command_and_other_tools_take_its_output(heads, out):
    study, truth = heads
    assert main(["batch", str(study), "-o", str(out), "--format", "bids", "--lesions"]) == 0
    assert validator_issues(out) == []

    layout = pytest.importorskip("bids").BIDSLayout(out, is_derivative=True)

    def millilitres(**entities):
        (file,) = layout.get(subject="01", extension=".nii.gz", **entities)
        scan = file.get_image()
        return (scan.get_fdata() > 0.5).sum() * np.prod(scan.header.get_zooms()) / 1000

    (row,) = pandas.read_csv(out / "summary.csv").itertuples()
    assert row.subject == "sub-01"
    assert row.lesion_volume_ml == pytest.approx(truth["sub-01"], rel=0.25)
    assert millilitres(label="L", suffix="mask") == pytest.approx(row.lesion_volume_ml, rel=0.01)
    grey = millilitres(label="GM", suffix="probseg")
    assert grey == pytest.approx(row.grey_matter_volume_ml, rel=0.05)
    tissues = row.csf_volume_ml + row.grey_matter_volume_ml + row.white_matter_volume_ml
    assert row.intracranial_volume_ml == pytest.approx(tissues, rel=1e-4)
    assert millilitres(desc="brain", suffix="mask") == pytest.approx(tissues, rel=1e-4)
    (labels,) = layout.get(suffix="dseg", extension=".nii.gz")
    assert labels.get_metadata()["Sources"][1] == "bids:raw:sub-01/anat/sub-01_FLAIR.nii.gz"
