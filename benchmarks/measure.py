"""What the benchmarks share: clocks, peak memory and Markdown tables."""

import ctypes
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def timed(call: Callable[[], object], repeats: int = 1) -> tuple[float, object]:
    """The least wall time of `call` in seconds, and its outcome."""
    times = []
    for _ in range(repeats):
        outcome = None  # Free the last one first.
        start = time.perf_counter()
        outcome = call()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """The least wall time of `call`."""
    return timed(call, repeats)[0]


def peak_bytes(call: Callable[[], object]) -> int:
    """How far `call` raises this process's resident memory. Linux with glibc only."""

    def status(name: str) -> int:
        return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse freed memory unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def command(*words: object) -> tuple[float, float]:
    """The wall time in seconds and the peak memory in MB of one `segfcm` command."""
    # A small parent, since a child's peak starts at its parent's size.
    script = (
        "import resource as r, subprocess as s, sys, time; t = time.perf_counter();"
        "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
        "print(time.perf_counter() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    words = (sys.executable, "-c", script, sys.executable, "-m", "segfcm", *map(str, words))
    time_taken, peak = map(float, subprocess.check_output(words).split())
    return time_taken, peak


def duration(time_taken: float) -> str:
    """Seconds in a unit that suits them."""
    return f"{time_taken:.3g} s" if time_taken >= 0.9995 else f"{time_taken * 1e3:.3g} ms"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row("---", *["--:"] * (len(columns) - 1))
