"""Which files become cases, under which names, and what is paired with them."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from segfcm import InputError, SettingsError, batch, read
from segfcm.batch.summary import blank_row, row_of, write_summary
from segfcm.cli import main

pytestmark = pytest.mark.usefixtures("tasks")

SAMPLES = Path(__file__).parents[2] / "sample_data"


def names(inputs, out, **options):
    return [row["case"] for row in batch.run(inputs, out, dry_run=True, **options)]


def series(folder, number, slices=range(3)):
    folder.mkdir(parents=True, exist_ok=True)
    data = pydicom.dcmread(SAMPLES / "brain.dcm")
    data.SeriesInstanceUID, data.SeriesNumber = f"1.2.3.{number}", number
    data.SeriesDescription, data.ImageOrientationPatient = f"Scan{number}", [1, 0, 0, 0, 1, 0]
    for at in slices:
        data.SOPInstanceUID, data.ImagePositionPatient = f"1.2.3.{number}.{at}", [0, 0, at]
        data.save_as(folder / f"s{number}i{at}.dcm")


def test_other_files_links_and_earlier_outputs_are_no_cases(folder, picture):
    (folder / "notes.txt").write_text("no image")
    picture(folder / ".cache/thumb.png")
    (folder / "more/up").symlink_to(folder)
    assert main([str(folder / "a.png"), "-o", str(folder / "more"), "--clusters", "3"]) == 0
    batch.run(folder, folder / "first", clusters=3)
    picture(folder / "second/stray.png")
    assert names(folder, folder / "second") == ["a.png", "b.png", "more/c.png"]


def test_a_dry_run_lists_and_writes_nothing(folder, out, capsys):
    assert main(["batch", str(folder), "-o", str(out), "--dry-run"]) == 0
    assert "more/c.png" in capsys.readouterr().out
    assert not out.exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": "*.PNG", "exclude": "more/"}, ["a.png", "b.png"]),
        ({"include": ["c.png", "a*"]}, ["a.png", "more/c.png"]),
        ({"include": "**/*.png", "exclude": ["more/*.png", "b.*"]}, ["a.png"]),
    ],
)
def test_include_and_exclude(folder, out, options, expected):
    assert names(folder, out, **options) == expected


def test_nothing_to_do_is_an_error(folder, out):
    with pytest.raises(InputError, match="no case matches"):
        names(folder, out, include="*.jpg")
    with pytest.raises(InputError, match="does not exist"):
        names(folder / "nowhere", out)
    with pytest.raises(InputError, match="holds the inputs"):
        names(folder, folder)


def test_several_inputs_keep_apart_by_their_folders(tmp_path, out, picture):
    files = [str(picture(tmp_path / side / "t1.png")) for side in "xy"]
    assert main([*files, "-o", str(out), "--clusters", "3"]) == 0
    assert all((out / side / "t1.png/labels.png").exists() for side in "xy")


def test_each_series_is_a_case(tmp_path, out):
    top = tmp_path / "in"
    series(top / "one", 1)
    series(top / "copy", 1)
    series(top / "two", 2)
    series(top / "two", 3)
    series(top / "two", 4, [0])
    series(top / "split/0", 5, [0, 1])
    series(top / "split/1", 5, [2, 3])
    expected = ["copy", "one", "split", "two/s4i0.dcm", "two/series-2", "two/series-3"]
    assert names(top, out) == names(top, out, include="*.dcm") == expected
    assert names(top, out, series="scan3") == ["two/series-3"]
    assert names(top / "one", out) == ["one"]
    (row,) = batch.run(top, out, series=5, preset="scan", clusters=2, denoise="none")
    assert row["status"] == "ok"
    assert len(read(out / "split/labels.nii.gz").array) == 4


def test_no_image_is_left_out_in_silence(folder, out, capsys):
    series(folder / "scan", 1)
    data = pydicom.dcmread(folder / "scan/s1i0.dcm")
    data.Modality, data.SeriesInstanceUID = "SEG", "1.2.3.9"
    data.save_as(folder / "drawn.dcm")
    (folder / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    assert main(["batch", str(folder), "-o", str(out), "--clusters", "3", "--exclude", "scan"]) == 0
    said = "".join(capsys.readouterr())
    assert "Passed over drawn.dcm. It is" in said and "phone.heic. It is a HEIF picture" in said


def test_a_run_without_reports_removes_its_index_but_no_other(folder, out):
    batch.run(folder, out, clusters=3, report=True)
    batch.run(folder, out, clusters=2)
    assert not (out / "index.html").exists()
    (out / "index.html").write_text("mine")
    batch.run(folder, out, clusters=2, overwrite=True)
    assert (out / "index.html").read_text() == "mine"


def test_a_damaged_slice_fails_and_its_series_says_so(tmp_path, out):
    series(top := tmp_path / "in/scan", 1)
    (top / "s1i2.dcm").write_bytes((top / "s1i2.dcm").read_bytes()[:300])
    whole, cut = batch.run(top.parent, out, preset="scan", clusters=2, denoise="none")
    assert "s1i2.dcm is damaged" in whole["warnings"]
    assert (cut["case"], cut["status"]) == ("scan/s1i2.dcm", "failed")


def test_bad_files_and_zarr_fail_alone(folder, out, picture):
    (folder / "b.png").write_bytes((folder / "a.png").read_bytes()[:100])
    (folder / "gone.png").symlink_to("nowhere")
    picture(folder / "big.zarr/0/0.png")
    (folder / "big.zarr/zarr.json").write_text("{}")
    rows = {row["case"]: row for row in batch.run(folder, out, clusters=3)}
    assert [name for name in rows if rows[name]["status"] == "ok"] == ["a.png", "more/c.png"]
    assert rows["big.zarr"]["error"].startswith("big.zarr: is a Zarr volume")
    assert "does not exist" in rows["gone.png"]["error"]
    assert len(rows) == 5 and not (out / "b.png").exists()


def test_masks_channels_and_truth_pair_by_pattern(folder, out, tmp_path, picture):
    top = np.zeros((60, 36), np.uint8)
    top[:30] = 1
    for image in list(folder.rglob("*.png")):
        Image.fromarray(top).save(image.with_stem(f"{image.stem}_mask"))
        picture(image.with_stem(f"{image.stem}_t2"), 9, (200, 120, 40))
        truth = tmp_path / "truth" / image.relative_to(folder)
        truth.parent.mkdir(exist_ok=True, parents=True)
        Image.fromarray(top * np.repeat([30, 20, 10], 12).astype(np.uint8)).save(truth)
    (pipeline := tmp_path / "p.toml").write_text('channel = "{dir}/{stem}_t2.png"\nclusters = 3')
    options = {"mask": "{stem}_mask.png", "truth": tmp_path / "truth/{subdir}/{name}"}
    rows = batch.run(folder, out, preset=pipeline, **options)
    assert [row["case"] for row in rows] == ["a.png", "b.png", "more/c.png"]
    for row in rows:
        assert (row["count_1"], row["dice_30"], row["mean_dice"]) == (360, 1, 1)
        assert row["center_1"] == pytest.approx([40, 200], abs=3)

    shutil.rmtree(out)
    (folder / "b_mask.png").unlink()
    with pytest.raises(InputError, match=r"b\.png needs .*b_mask\.png"):
        batch.run(folder, out, preset=pipeline, **options)
    with pytest.raises(SettingsError, match="try 'stem'"):
        batch.run(folder, out, mask="{stm}.png")
    assert not out.exists()


def test_names_stay_text_in_a_spreadsheet(tmp_path, out, picture):
    given = ["=1+1 é.png", "-2.png", "@x.png", 'a,"b".png', "7.png", "007", "1-2", "MAR1", "1e5"]
    for name in given:
        picture(tmp_path / "in/x.png").rename(tmp_path / "in" / name)
    (tmp_path / "in/=bad.png").write_text("x")
    rows = batch.run(tmp_path / "in", out, clusters=3)
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert [row["case"].removeprefix("./") for row in table] == [row["case"] for row in rows]
    assert [row["case"] for row in table if row["case"][0] != "."] == ["7.png", 'a,"b".png']
    assert not any(cell.startswith(tuple("=+-@")) for row in table for cell in row.values())
    assert float(table[0]["center_3"]) == pytest.approx(200, abs=2)


def test_help_loads_no_scientific_library():
    command = [sys.executable, "-X", "importtime", "-m", "segfcm", "batch", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--scheduler" in done.stdout and "pydantic" in done.stderr
    assert "numpy" not in done.stderr


def test_a_tissue_has_one_set_of_columns_whatever_its_number(tmp_path):
    def record(*tissues):
        clusters = [
            {
                "label": k,
                "tissue": name,
                "center": [k],
                "count": n,
                "size": n / 10,
                "size_unit": "mL",
            }
            for k, (name, n) in enumerate(tissues, 1)
        ]
        figures = {"mean_uncertainty": 0.1, "measures": {"lesion_volume_ml": 0.0}}
        return {
            "clusters": clusters,
            "settings": {"preset": "p"},
            "unit": None,
            "warnings": [],
            **figures,
        }

    rows = [
        row_of("sub-007_T1w.nii", record(("CSF", 10), ("white matter", 30)), []),
        row_of("sub-8/ses-1e5/anat", record(("white matter", 40), ("CSF", 10)), []),
        blank_row("hub-sub-9.png", "failed"),
    ]
    write_summary(tmp_path / "summary.csv", rows)
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    columns = {name: [row[name] for row in table] for name in table[0]}
    assert list(columns)[6:10] == ["clusters", "subject", "session", "tissue_1"]
    assert columns["subject"] == ["sub-007", "sub-8", ""]
    assert columns["session"] == ["", "ses-1e5", ""]
    assert columns["share_1"] == ["0.25", "0.8", ""]
    assert columns["white_matter_volume_ml"] == ["3", "4", ""]
    assert columns["csf_share"] == ["0.25", "0.2", ""]
    assert columns["lesion_volume_ml"] == ["0", "0", ""]
