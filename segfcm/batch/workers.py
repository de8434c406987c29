"""Worker processes, each with one task at a time, so that a crash loses only that task.

They are fresh interpreters that never import the caller's script, so a notebook or a script with
no `__main__` guard can use them.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from segfcm.errors import InputError

_AHEAD = 1024  # Tasks handed out at once: enough for a large cluster, and flat in memory.
_LESS_MEMORY = "give it more, use a mask, or convert the volume to Zarr"
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class OutOfMemoryError(InputError):
    """A task failed for want of memory, which other workers may have taken."""


class Workers:
    """Processes that start when they are needed and stay until `close`. Threads may share it."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)` from a worker. Any failure is an `InputError`."""
        task, process = pickle.dumps((function, arguments)), self._take()
        assert process.stdin and process.stdout
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            outcome = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise _cause_of_death(_end(process)) from None
        else:
            self._idle.append(process)
        finally:
            self._busy.discard(process)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def close(self, *, busy_too: bool = False) -> None:
        """End the idle processes, and on request those at work."""
        with self._lock:
            for process in [*self._busy] if busy_too else []:
                process.kill()
            while self._idle:
                _end(self._idle.pop())

    def _take(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            while self._idle and self._idle[-1].poll() is not None:
                _end(self._idle.pop())
            process = self._idle.pop() if self._idle else _start()
            self._busy.add(process)
            return process


class LocalExecutor(ThreadPoolExecutor):
    """An executor whose tasks run in `Workers`. Leaving its block drops unfinished tasks."""

    def __init__(self, count: int) -> None:
        super().__init__(count, "segfcm-batch")
        self._workers = Workers()

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        return super().submit(self._workers.call, function, *arguments)

    def __exit__(self, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        self._workers.close(busy_too=True)
        self.shutdown()
        self._workers.close()


def by_name(module: str, function: str) -> Callable[..., Any]:
    """A function that only the worker imports, so that the caller need not load numba."""
    return partial(_call_by_name, module, function)


def _call_by_name(module: str, function: str, *arguments: Any) -> Any:
    return getattr(import_module(module), function)(*arguments)


def completed(
    executor: Executor, function: Callable[..., Any], items: Iterable[Any], *shared: Any
) -> Iterator[tuple[Any, Any]]:
    """Yield each item as it finishes, with `function(item, *shared)` or the exception."""
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    running: dict[Future[Any], Any] = {}
    waiting = iter(items)
    while True:
        for item in islice(waiting, _AHEAD - len(running)):
            running[future := executor.submit(function, item, *shared)] = item
            future.add_done_callback(finished.put)
        if not running:
            return
        future = finished.get()
        if future.cancelled():
            raise InputError("the scheduler dropped the work; run the batch again to resume it")
        yield running.pop(future), future.exception() or future.result()


def _start() -> "subprocess.Popen[bytes]":
    paths = os.pathsep.join(entry or str(Path.cwd()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | dict.fromkeys(_THREAD_LIMITS, "1") | {"PYTHONPATH": paths},
    )


def _end(process: "subprocess.Popen[bytes]") -> int:
    with suppress(OSError), process:  # This closes its pipes, which it takes as the sign to go.
        pass
    return process.wait()


def _cause_of_death(status: int) -> InputError:
    if status == -9:
        return OutOfMemoryError(f"the worker was killed, most likely for memory; {_LESS_MEMORY}")
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return InputError(f"the worker crashed ({cause}); check the file, or run it alone to see why")


def serve() -> None:
    """A worker's life: run tasks from the standard input until that closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the caller's to handle.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not mix with the answers.
    tasks: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        # On its own thread, so that no worker outlives a killed caller and goes on writing.
        with suppress(EOFError, pickle.UnpicklingError), os.fdopen(os.dup(0), "rb") as requests:
            while True:
                tasks.put(pickle.load(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, arguments = pickle.loads(tasks.get())
            outcome = function(*arguments)
        except InputError as error:
            outcome = error
        except MemoryError:
            outcome = OutOfMemoryError(f"out of memory; {_LESS_MEMORY}")
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            outcome = InputError(f"unexpected {type(error).__name__} in {place}: {error}")
        pickle.dump(outcome, answers)
        answers.flush()
