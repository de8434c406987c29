import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from segfcm import InputError, io
from segfcm.io.folder import check_replaceable, staged

OLD = {"labels.png": "old labels", "report.html": "old report"}
NEW = {"labels.png": "new labels", "overlay.png": "new overlay"}


def save(folder, files, identity=("here", "content"), overwrite=False):
    with staged(folder, identity, overwrite) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)
        outputs = {name: io.digest(scratch / name) for name in files}
        source = dict(zip(("identity", "sha256"), identity, strict=True))
        record = {"format": 1, "input": source, "outputs": outputs}
        (scratch / "result.json").write_text(json.dumps(record))


def contents(folder):
    found = {file.name: file for file in folder.iterdir()}
    assert found.pop("result.json")
    return {name: file.read_text() for name, file in found.items()}


@pytest.fixture
def out(tmp_path):
    save(tmp_path / "out", OLD)
    return tmp_path / "out"


@pytest.mark.parametrize("identity", [("here", "changed"), ("moved", "content")])
def test_the_same_input_replaces_its_result_and_nothing_else(identity, out):
    (out / "notes.txt").write_text("mine")
    save(out, NEW, identity)
    assert contents(out) == NEW | {"notes.txt": "mine"}


@pytest.mark.parametrize("cause", ["another input", "edited"])
def test_overwrite_is_needed(cause, out):
    identity = ("here", "content") if cause == "edited" else ("there", "other")
    if cause == "edited":
        (out / "labels.png").write_text("corrected")
    before = contents(out)
    for attempt in (
        lambda: check_replaceable(out, identity, False),
        lambda: save(out, NEW, identity),
    ):
        with pytest.raises(InputError, match=f"{cause}.*--overwrite"):
            attempt()
    assert contents(out) == before
    save(out, NEW, identity, overwrite=True)
    assert contents(out) == NEW


@pytest.mark.parametrize("name", ["labels.png", "result.json"])
def test_foreign_files_are_never_replaced(name, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match="never replaced"):
        save(tmp_path, NEW, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"mine": 1}']


def test_a_record_cannot_claim_files_outside_its_folder(out):
    (mine := out.parent / "mine").touch()
    (out / "result.json").write_text('{"format": 1, "input": {}, "outputs": {"../mine": ""}}')
    with pytest.raises(InputError, match="never replaced"):
        save(out, NEW, overwrite=True)
    assert mine.exists()


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failure_leaves_no_trace(failure, seen, out):
    for folder in (out, out.parent / "new" / "deeper"):
        with pytest.raises(seen), staged(folder, "here", False) as scratch:
            (scratch / "labels.png").write_text("half")
            raise failure
    assert contents(out) == OLD and list(out.parent.iterdir()) == [out]


def test_a_file_or_an_unwritable_folder_is_refused_before_the_work(out, monkeypatch):
    with pytest.raises(InputError, match="not a folder"):
        check_replaceable(out / "labels.png" / "sub", "here", False)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions would not stop root.
    with pytest.raises(InputError, match="not writable"):
        check_replaceable(out / "sub", "here", False)


def test_two_runs_cannot_write_at_once(out):
    with staged(out, "here", False), pytest.raises(InputError, match="another run"):
        save(out, NEW)
    assert contents(out) == OLD


KILL_AT_EACH_STEP = """
import filelock, os, shutil, sys
from test_folder import NEW, Path, save

out = Path(sys.argv[1])
for step in range(100):
    shutil.copytree(out, folder := out.with_name(f"killed{step}"))
    if not os.fork():
        events = iter(range(step, -1, -1))
        changes = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")
        sys.addaudithook(lambda event, _: event in changes and not next(events) and os._exit(1))
        save(folder, NEW)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_at_any_step_leaves_one_whole_result(out):
    subprocess.run(
        [sys.executable, "-c", KILL_AT_EACH_STEP, out], cwd=Path(__file__).parent, check=True
    )
    outcomes = []
    for folder in out.parent.glob("killed*"):
        if (folder / "result.json").exists():
            visible = {file.name: file.read_text() for file in folder.glob("[lo]*")}
            assert visible in ({"labels.png": "old labels"}, NEW)
        check_replaceable(folder, "here", False)
        outcomes.append(contents(folder))
    assert outcomes.count(OLD) > 3 and outcomes.count(NEW) > 3
    assert outcomes.count(OLD) + outcomes.count(NEW) == len(outcomes)


def test_hashes_follow_content_and_place(make, tmp_path):
    first = io.read(make("series")).source
    second = io.read(shutil.copytree(first.path, tmp_path / "copy")).source
    assert io.fingerprint(first.files) == io.fingerprint(second.files[::-1])
    assert io.fingerprint(first.files) != io.fingerprint(first.files[1:])
    assert io.identity(first) != io.identity(second)
    assert io.identity(first) == io.identity(io.read(tmp_path / "copy/../series").source)
