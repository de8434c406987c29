"""What a second run does again, and what it leaves alone."""

import os
import shutil
import subprocess
import sys

import pytest

from segfcm import InputError, batch
from segfcm.api import record
from segfcm.batch import ledger, work

pytestmark = pytest.mark.usefixtures("tasks")

ALL = ["a.png", "b.png", "more/c.png"]


@pytest.fixture
def redone(folder, out):
    """Run a batch once; then, on each call, again, returning the cases that were rewritten."""

    def stamps():
        labels = out.rglob("labels.*")
        return {p.parent.relative_to(out).as_posix(): ledger.stamp(p) for p in labels}

    def again(**options):
        before = stamps()
        again.rows = batch.run(folder, out, **{"clusters": 3} | options)
        return sorted(name for name, stamp in stamps().items() if before.get(name) != stamp)

    assert again() == ALL
    return again


def test_an_unchanged_rerun_opens_no_case(redone, out, tasks):
    summary = (out / "summary.csv").read_bytes()
    tasks.clear()
    assert redone(threads=1) == tasks == []
    assert (out / "summary.csv").read_bytes() == summary


def test_an_unchanged_rerun_loads_no_heavy_library(folder, out):
    shutil.copy(f"{os.path.split(__file__)[0]}/../../sample_data/brain.dcm", folder)
    batch.run(folder, out, clusters=3, preset="scan")
    script = (
        "import sys; from segfcm.cli import main; main(sys.argv[1:]);"
        "print({'numba', 'pydicom', 'PIL', 'scipy', 'nibabel', 'zarr'} & set(sys.modules))"
    )
    words = ["batch", folder, "-o", out, "--clusters", "3", "--preset", "scan"]
    printed = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
    assert "4 ok" in printed and printed.endswith("set()\n")


def test_content_decides_and_not_size_or_time(redone, folder, picture):
    picture(path := folder / "d.bmp")
    assert redone() == ["d.bmp"]
    before = path.stat()
    picture(path, seed=5)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "a.png").touch()
    assert path.stat().st_size == before.st_size
    assert redone() == ["d.bmp"]


def test_a_changed_data_file_or_mask_is_noticed(redone, folder, picture):
    header = "NDims = 2\nDimSize = 36 60\nElementType = MET_UCHAR\nElementDataFile = d.raw\n"
    (folder / "d.mhd").write_text(header)
    for step in (1, -1):
        (folder / "d.raw").write_bytes(bytes(range(40, 256))[::step] * 10)
        assert redone() == ["d.mhd"]
    for levels in ((20, 20, 20), (20, 20, 21)):
        assert len(redone(mask=picture(folder.parent / "mask.png", 0, levels))) == 4


def test_other_settings_or_another_version_redo_all(redone, monkeypatch):
    assert redone(clusters=2) == ALL
    for module in (ledger, work, record):
        monkeypatch.setattr(module, "__version__", "99")
    assert redone(clusters=2) == ALL


def test_results_count_without_the_ledger(redone, out):
    first = redone.rows
    path = out / ledger.STATE / "ledger.jsonl"
    kept = [line for line in path.read_text().splitlines(True) if line.startswith('"file')]
    path.write_text("".join(kept) + '"case a.png"\t{"key')
    assert redone() == []
    assert redone.rows == [row | {"seconds": None} for row in first]


def test_a_deleted_output_is_made_again(redone, out):
    (out / "a.png/overlay.png").unlink()
    shutil.rmtree(out / "b.png")
    assert redone() == ["a.png", "b.png"]


def test_an_edited_output_is_kept(redone, out):
    (labels := out / "a.png/labels.png").write_bytes(b"corrected")
    assert redone() == []
    assert "labels.png was edited" in redone.rows[0]["warnings"]
    assert redone(clusters=2) == ALL[1:]
    assert "--overwrite" in redone.rows[0]["error"]
    assert labels.read_bytes() == b"corrected"
    assert redone(overwrite=True) == ALL


def test_a_foreign_or_edited_summary_is_kept(folder, out, tasks):
    out.mkdir()
    for cause in ("is not from a segfcm batch", "was edited"):
        (out / "summary.csv").write_text("mine")
        tasks.clear()
        with pytest.raises(InputError, match=cause):
            batch.run(folder, out, clusters=3)
        assert (out / "summary.csv").read_text() == "mine" and not tasks
        batch.run(folder, out, clusters=3, overwrite=True)


def test_a_second_batch_is_kept_out(folder, out):
    with ledger.Ledger(out).opened(), pytest.raises(InputError, match="another run"):
        batch.run(folder, out, clusters=3)


def test_a_result_json_as_the_preset_is_the_same_settings(redone, out):
    assert redone(preset=out / "a.png/result.json", clusters=None) == []
