"""Real processes: local workers, and a Dask scheduler on the loopback interface."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from segfcm import InputError, batch
from segfcm.batch import work
from segfcm.batch.workers import LocalExecutor, OutOfMemoryError, completed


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
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    code = (
        "import asyncio, distributed, json, sys\n"
        "async def main():\n"
        "    async with distributed.Worker(sys.argv[1], **json.loads(sys.argv[2])) as worker:\n"
        "        await worker.finished()\n"
        "asyncio.run(main())"
    )
    cluster = distributed.LocalCluster(
        n_workers=0, protocol="tcp", processes=False, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs=local,
    )  # fmt: skip
    options = json.dumps(local | {"nthreads": 1, "local_directory": str(tmp_path / "dask")})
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
