"""The command as a process: closed streams and signals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and pipes")

COMMAND = [sys.executable, "-m", "segfcm"]
# The command with its work replaced by the code in the first argument.
STAND_IN = """
import signal, sys, time
from segfcm import cli
signal.signal(signal.SIGINT, signal.default_int_handler)
cli._run = lambda words: exec(words[0], globals()) or 0
sys.exit(cli.main())
"""


@pytest.fixture
def small(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(144).reshape(12, 12) // 48)
    return [*COMMAND, tmp_path / "a.npy", "--clusters", "3", "-o", tmp_path / "out"]


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-", "2>&1 | true"])
def test_the_result_is_written_with_nobody_reading(closed, small, tmp_path):
    script = f'set -o pipefail; "$@" {closed}'
    done = subprocess.run(["bash", "-c", script, "-", *small], capture_output=True)
    assert done.returncode == 0 and b"Error" not in done.stderr
    assert (tmp_path / "out/result.json").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_lost_to_a_full_disk_is_an_error(small, tmp_path):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(small, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr.splitlines()[-1]
    assert (tmp_path / "out/result.json").exists()


@pytest.mark.parametrize(
    ("work", "status"),
    [
        ("signal.raise_signal(15)", 143),
        ("try: signal.raise_signal(2)\nexcept KeyboardInterrupt: raise ImportError", 130),
        (
            "class A:\n def __del__(self): signal.raise_signal(2)\nA()\nwhile 1: time.sleep(.01)",
            130,
        ),
    ],
    ids=["terminated", "turned into another error", "swallowed by a destructor"],
)
def test_a_signal_ends_the_command_in_one_line(work, status):
    command = [sys.executable, "-c", STAND_IN, work]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)


def test_a_second_ctrl_c_does_not_stop_the_clearing_up():
    work = "try: signal.raise_signal(2)\nfinally: signal.raise_signal(2); print('cleared')"
    done = subprocess.run([sys.executable, "-c", STAND_IN, work], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (130, "cleared\n")


def test_a_signal_while_zarr_writes_leaves_nothing(tmp_path):
    values = np.random.default_rng(0).normal(size=(100, 200, 200)).astype("f4")
    pytest.importorskip("zarr").save_array(tmp_path / "a.zarr", values)
    flags = ["--clusters", "3", "--denoise", "none", "-o", out := tmp_path / "out"]
    with subprocess.Popen([*COMMAND, tmp_path / "a.zarr", *flags], stderr=subprocess.PIPE) as run:
        while run.poll() is None and sum(len(files) for *_, files in os.walk(out)) < 8:
            time.sleep(0.001)
        run.terminate()
        said = run.communicate()[1]
    assert run.returncode == 128 + signal.SIGTERM and b"Traceback" not in said and not out.exists()
