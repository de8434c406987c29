"""Real processes: local workers, and a Dask scheduler on the loopback interface."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pydicom
import pytest

from segfcm import InputError, batch
from segfcm.batch import work
from segfcm.batch.dask_executor import dask_executor
from segfcm.batch.workers import LocalExecutor, OutOfMemoryError, _unexpected, completed

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
CLUSTER = {"protocol": "tcp", "processes": False, "host": "127.0.0.1", "dashboard_address": None}
CLUSTER["scheduler_kwargs"] = LOOPBACK

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def labels(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("labels.*")}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finished(out):
    return len(list(out.glob("*/result.json")))


@pytest.fixture
def many(tmp_path, picture):
    for seed in range(40):
        picture(tmp_path / f"many/{seed}.png", seed)
    return tmp_path / "many"


@posix
def test_a_worker_that_dies_fails_its_task_alone():
    killed, crashed = (f"__import__('signal').raise_signal({n})" for n in (9, 15))
    pid, threads = "__import__('os').getpid()", "__import__('os').environ['OMP_NUM_THREADS']"
    items = [killed, "print('noise')", crashed, "1 / 0", "bytes(1 << 60)", pid, f"{pid} ", threads]
    with LocalExecutor(1) as executor:
        outcomes = dict(completed(executor, eval, items, {}))
    assert "killed, most likely for memory" in str(outcomes[killed])
    assert "crashed" in str(outcomes[crashed])
    assert "ZeroDivisionError" in str(outcomes["1 / 0"])
    assert "out of memory" in str(outcomes["bytes(1 << 60)"])
    assert (outcomes["print('noise')"], outcomes[threads]) == (None, "1")
    assert outcomes[pid] == outcomes[f"{pid} "] != os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(outcomes[pid], 0)


def test_a_case_that_ran_out_of_memory_is_tried_again_alone(folder, out, tasks, monkeypatch):
    real, failures = work.segment_case, {"a.png": 1, "b.png": 9}

    def starving(case, *arguments):
        failures[case.name] = failures.get(case.name, 0) - 1
        if failures[case.name] >= 0:
            raise OutOfMemoryError("out of memory")
        return real(case, *arguments)

    monkeypatch.setattr(work, "segment_case", starving)
    rows = batch.run(folder, out, clusters=3, workers=2)
    assert [row["status"] for row in rows] == ["ok", "failed", "ok"] and len(tasks) == 5


@posix
def test_a_killed_script_with_no_main_guard_resumes(many, out, tmp_path, tasks):
    script = tmp_path / "script.py"
    script.write_text(
        f"from segfcm import batch\nbatch.run({str(many)!r}, {str(out)!r}, clusters=3, workers=2)"
    )
    with subprocess.Popen([sys.executable, script], start_new_session=True) as process:
        wait_for(lambda: finished(out) >= 3 or process.poll() is not None)
        os.killpg(process.pid, signal.SIGKILL)
    done = {path: path.stat().st_mtime_ns for path in out.glob("*/result.json")}
    assert 3 <= len(done) < 40
    time.sleep(0.2)  # The workers' locks go with them.
    assert {row["status"] for row in batch.run(many, out, clusters=3)} == {"ok"}
    assert all(path.stat().st_mtime_ns == before for path, before in done.items())
    assert not list(out.glob("*/.*"))
    batch.run(many, tmp_path / "whole", clusters=3)
    assert labels(out) == labels(tmp_path / "whole")


def test_dask_survives_a_killed_worker_and_gives_the_same_labels(many, out, tmp_path, tasks):
    distributed = pytest.importorskip("distributed")
    code = (
        "import asyncio, distributed, json, sys\n"
        "async def main():\n"
        "    async with distributed.Worker(sys.argv[1], **json.loads(sys.argv[2])) as worker:\n"
        "        await worker.finished()\n"
        "asyncio.run(main())"
    )
    cluster = distributed.LocalCluster(n_workers=0, **CLUSTER)
    options = json.dumps(LOOPBACK | {"nthreads": 1, "local_directory": str(tmp_path / "dask")})
    command = [sys.executable, "-c", code, cluster.scheduler_address, options]
    workers, at_kill = [subprocess.Popen(command) for _ in range(2)], []

    def kill_one():
        wait_for(lambda: finished(out) >= 3)
        workers[0].kill()
        at_kill.append(finished(out))

    try:
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        threading.Thread(target=kill_one, daemon=True).start()
        rows = batch.run(many, out, scheduler=cluster.scheduler_address, clusters=3)
        assert len(cluster.scheduler.workers) == 1 and not tasks
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
        cluster.close()
    assert at_kill[0] < 40 and [row["error"] for row in rows] == [""] * 40
    batch.run(many, tmp_path / "local", clusters=3)
    assert labels(out) == labels(tmp_path / "local")


def test_an_address_of_no_known_kind_is_named(folder, out):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="no Dask scheduler answers at nothing://"):
        batch.run(folder, out, scheduler="nothing://127.0.0.1:1")


def test_a_worker_does_not_wait_on_its_standard_input():
    with LocalExecutor(1) as executor:
        assert executor.submit(os.read, 0, 1).result(timeout=60) == b""


def test_dask_gives_each_outcome_to_its_own_task():
    distributed = pytest.importorskip("distributed")
    items = [f"1 / {at % 50}" for at in range(200)]
    items[60] = "__import__('time').sleep(2.1)"  # The rest of its bundle is sent again.
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=2, **CLUSTER)
    with cluster, dask_executor(cluster) as executor:
        outcomes = list(completed(executor, eval, items, {}))
    assert sorted(item for item, _ in outcomes) == sorted(items)
    for item, outcome in outcomes:
        if item == "1 / 0":
            assert "Traceback" in outcome.__notes__[0]
        elif item != items[60]:
            assert outcome == eval(item)


def test_no_file_of_a_batch_holds_an_input_folder_or_a_uid(tmp_path, out, tasks, monkeypatch):
    scans, masks = tmp_path / "Doe_Jane/scans", tmp_path / "Doe_Jane/masks"
    scans.mkdir(parents=True), masks.mkdir()
    scan = pydicom.dcmread(Path(__file__).parents[2] / "sample_data/brain.dcm")
    for name in "abc":
        scan.SeriesInstanceUID = f"2.25.8675309{ord(name)}"
        scan.save_as(scans / f"{name}.dcm")
        np.save(masks / f"{name}.npy", scan.pixel_array[: 9 if name == "b" else None] > 20)
    real = work.segment_case

    def faulty(case, *arguments):
        try:
            return real(case, *arguments) if case.name != "c.dcm" else {}[str(case.path)]
        except KeyError as error:
            raise _unexpected(error) from None

    monkeypatch.setattr(work, "segment_case", faulty)
    options = {"mask": f"{masks}/{{stem}}.npy", "preset": "scan", "clusters": 2}
    assert [row["status"] for row in batch.run(scans, out, **options)] == ["ok", *["failed"] * 2]
    assert "in faulty" in (out / ".segfcm-batch/tracebacks.txt").read_text()
    for file in filter(Path.is_file, out.rglob("*")):
        assert not re.search(b"Doe_Jane|8675309", file.read_bytes()), file
    assert batch.run(scans, out, dry_run=True, **options)[0]["status"] == "ok"
    np.save(masks / "a.npy", scan.pixel_array > 30)
    assert batch.run(scans, out, dry_run=True, **options)[0]["status"] == "planned"
