import shutil

import pydicom
import pytest

import segfcm
from segfcm.view.privacy import shown_settings, without_names


def test_no_name_from_a_header_a_path_or_a_warning_gets_in(samples, tmp_path):
    (folder := tmp_path / "Quux, Jane").mkdir()
    header = pydicom.dcmread(samples / "head_ct.dcm")
    header.PatientName, header.PatientID, header.SeriesDescription = "Quux^Jane", "Quux-1", "Quux"
    header.save_as(folder / "Quux Jane.dcm")
    (folder / "Quux Jane 2").write_bytes((samples / "brain.dcm").read_bytes()[:200])
    segfcm.segment(folder / "Quux Jane.dcm").save(tmp_path / "first")
    mask = shutil.copy(tmp_path / "first/labels.nii.gz", tmp_path / "Quux mask.nii.gz")
    choice = {"series": header.SeriesInstanceUID}
    result = segfcm.segment(folder, mask=mask, report=True, **choice)
    with pytest.raises(segfcm.InputError, match="Quux Jane 2") as refusal:
        segfcm.read(folder)
    assert without_names(str(refusal.value)).startswith("its file [file] is ")
    assert any("Quux" in warning for warning in result.warnings)
    for text in ((result.save(tmp_path / "out") / "report.html").read_text(), result._repr_html_()):
        words = " ".join(word for word in text.split() if len(word) < 500)  # not the base 64
        assert "damaged" in words
        assert not any(name in words for name in ("Quux", "Jane", header.SeriesInstanceUID))


def test_the_folder_of_a_deep_model_is_hidden():
    assert shown_settings(segfcm.Settings(deep_model="/home/Quux"))["deep_model"] == "[file]"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/data/Doe, Jane 10:30/T1 a.nii.gz: is empty; copy it", "is empty; copy it"),
        (r"C:\Users\Jane Doe\IM1: is empty", "is empty"),
        ("Jane Doe/scans: is empty", "is empty"),
        (
            "/a/Jane Doe/m.nii does not overlap /a/Jane Doe/b.nii in world",
            "* does not overlap * in world",
        ),
        ("/a/Jane Doe does not overlap /a/Jane Doe; register", "* does not overlap *; register"),
        ("/a/b: its file Jane Doe is damaged; copy it", "its file * is damaged; copy it"),
        ("Jane Doe 1 is damaged and was left out.", "* is damaged and was left out."),
        ("slices 3 and 4 (Doe 3 and Doe 5), where others", "slices 3 and 4 (*), where others"),
        ("needs its data file 'Jane Doe.raw'; put it", "needs its data file *; put it"),
        ("is cut (Jane Doe.raw holds fewer than 9 bytes)", "is cut (* holds fewer than 9 bytes)"),
        (
            "a.nii: is cut (it holds fewer voxels); copy it",
            "is cut (it holds fewer voxels); copy it",
        ),
        ("has 9 bytes for 20 in Jane Doe); copy it", "has 9 bytes for 20 in *); copy it"),
        ("unexpected KeyError in run.py:54: 3", "unexpected KeyError in run.py:54: 3"),
        ("DOE_JANE.MR.0001.IMA was read", "* was read"),
        ("37 slices are 4.5 mm apart. Use --volume.", "37 slices are 4.5 mm apart. Use --volume."),
    ],
)
def test_messages_lose_their_names_and_keep_their_cause(message, shown):
    assert without_names(message) == shown.replace("*", "[file]")
