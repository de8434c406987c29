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


class UnexpectedError(InputError):
    """A task met a fault in segfcm or in a library. Its note is the worker's traceback."""


class Workers:
    """Processes that start when they are needed and stay until `close`. Threads may share it."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)` from a worker. Any failure is an `InputError`."""
        outcome = pickle.loads(self.exchange(pickle.dumps((function, arguments))))
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def exchange(self, task: bytes) -> bytes:
        """Run a pickled function with its arguments, and return the pickled value or error."""
        process = self._take()
        assert process.stdin and process.stdout
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            answer: bytes = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            return pickle.dumps(_cause_of_death(_end(process)))
        else:
            self._idle.append(process)
        finally:
            self._busy.discard(process)
        return answer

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
    environment = os.environ | dict.fromkeys(_THREAD_LIMITS, "1") | {"PYTHONPATH": paths}
    # Dask sets this for its own workers. It makes every large array a round trip to the kernel.
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        # Ctrl-C is the caller's to handle, also while the worker is still starting.
        process_group=None if sys.platform == "win32" else 0,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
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


def _unexpected(error: BaseException) -> UnexpectedError:
    """An error for the caller. Its traceback names each file by its module's path alone."""
    roots = sorted((os.path.join(entry, "") for entry in sys.path if entry), key=len)  # noqa: PTH118
    last = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(last.filename).name}:{last.lineno}"
    outcome = UnexpectedError(f"unexpected {type(error).__name__} in {place}: {error}")
    text = "".join(traceback.format_exception(error))
    for root in reversed(roots):
        text = text.replace(f'File "{root}', 'File "')
    outcome.add_note(text)
    return outcome


def serve() -> None:
    """A worker's life: run tasks from the pipe on its standard input until that closes."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not mix with the answers.
    # On Windows, importing NumPy hangs while a thread waits on the standard input (NumPy #24290).
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    tasks: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        # On its own thread, so that no worker outlives a killed caller and goes on writing.
        with suppress(EOFError, pickle.UnpicklingError):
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
            outcome = _unexpected(error)
        pickle.dump(pickle.dumps(outcome), answers)
        answers.flush()
