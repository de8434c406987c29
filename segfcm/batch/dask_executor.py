"""A Dask cluster as an executor.

Each Dask thread hands its task to a process of `Workers`. A case that crashes would otherwise take
the Dask worker with it, and then each worker that the scheduler tries next.
"""

import os
import pickle
import platform
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from segfcm.batch.workers import Workers
from segfcm.errors import InputError, needs_extra
from segfcm.progress import notice
from segfcm.version import __version__

Task = bytes
"""A pickled function with its arguments. Dask's own processes need not import what it holds."""

_BUNDLE_SECONDS = 1.0
_FIRST_WAVE = 16  # Tasks sent singly before any has been timed, if the cluster is still small.

_workers = Workers()


class _Report(NamedTuple):
    """What came of a bundle."""

    answers: list[bytes]
    """A pickled value or `InputError` for each task that was run."""
    seconds: float
    """The median for one task."""
    thread: tuple[str, int, int]


class DaskExecutor(Executor):
    """Sends quick tasks in bundles, since Dask spends milliseconds of CPU time on each it gets."""

    def __init__(self, client: Any) -> None:
        self._inner = client.get_executor(pure=False)
        self._threads_at_start = sum(client.nthreads().values())
        self._threads_seen: set[object] = set()
        self._waiting: deque[tuple[Future[Any], Task]] = deque()
        self._seconds: float | None = None
        self._under_way = 0
        self._lock = threading.RLock()

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:  # type: ignore[override]
        future: Future[Any] = Future()
        with self._lock:
            self._waiting.append((future, pickle.dumps((function, arguments))))
            self._send()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._waiting.clear()
        self._inner.shutdown(wait=wait)

    def _next_size(self) -> int:
        """How many of the waiting tasks to send now."""
        most = 2 * max(self._threads_at_start, len(self._threads_seen))
        if self._seconds is None:
            return int(self._under_way < max(most, _FIRST_WAVE))
        if self._seconds > _BUNDLE_SECONDS / 2:  # An adaptive cluster grows with what it is given.
            return 1
        if self._under_way >= most:
            return 0
        return min(int(_BUNDLE_SECONDS / max(self._seconds, 1e-3)), len(self._waiting) // most + 1)

    def _send(self) -> None:
        while self._waiting and (size := self._next_size()):
            bundle = [self._waiting.popleft() for _ in range(size)]
            self._under_way += 1
            sent = self._inner.submit(_as_closure([task for _, task in bundle]))
            sent.add_done_callback(partial(self._receive, bundle))

    def _receive(self, bundle: list[tuple[Future[Any], Task]], sent: Future[_Report]) -> None:
        if sent.cancelled():
            for future, _ in bundle:
                future.cancel()
            return
        error = sent.exception()
        outcomes = [error] * len(bundle) if error else [*map(pickle.loads, sent.result().answers)]
        for (future, _), outcome in zip(bundle, outcomes, strict=False):
            failed = isinstance(outcome, BaseException)
            (future.set_exception if failed else future.set_result)(outcome)
        with self._lock:
            self._under_way -= 1
            self._waiting.extendleft(reversed(bundle[len(outcomes) :]))
            if not error:
                report = sent.result()
                if report.thread in self._threads_seen:  # A thread's first task starts a process.
                    self._seconds = report.seconds
                self._threads_seen.add(report.thread)
            self._send()


@contextmanager
def dask_executor(scheduler: Any) -> Iterator[Executor]:
    """An executor on the scheduler at an address, or on a `distributed` client or cluster."""
    with needs_extra("dask", "--scheduler"):
        from distributed import Client
    with ExitStack() as stack:
        try:
            client = scheduler
            if not isinstance(client, Client):
                client = stack.enter_context(Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {scheduler} ({error}); check the address"
            ) from error
        if not client.nthreads():
            notice("Waiting for a Dask worker to join.")
        executor = DaskExecutor(client)
        try:
            yield executor
        finally:
            with suppress(OSError, RuntimeError):  # The scheduler may be gone.
                executor.shutdown(wait=False)
                client.run(_release, on_error="ignore")


def _as_closure(tasks: list[Task]) -> Callable[[], _Report]:
    """Dask would search plain arguments for tasks of its own, and rebuild them."""

    def segfcm_cases(version: str = __version__) -> _Report:
        return _run_bundle(version, tasks)

    return segfcm_cases


def _run_bundle(version: str, tasks: list[Task]) -> _Report:
    """Run tasks until they prove slower than was thought; the rest are then shared out again."""
    if version != __version__:
        raise InputError(f"a Dask worker has segfcm {__version__}; install {version} there")
    answers, times = [], [time.monotonic()]
    for task in tasks:
        answers.append(_workers.exchange(task))
        times.append(time.monotonic())
        if times[-1] - times[0] > 2 * _BUNDLE_SECONDS:
            break
    seconds = statistics.median(after - before for before, after in pairwise(times))
    return _Report(answers, seconds, (platform.node(), os.getpid(), threading.get_ident()))


def _release() -> None:
    _workers.close()
