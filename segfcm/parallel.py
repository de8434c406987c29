"""Threads for work that releases the GIL.

Work is cut by its size alone, never by the thread count, so results do not depend on it.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

VOXELS_PER_TASK = 1 << 17
"""Enough work to be worth handing to a thread."""

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_running: ContextVar["Deferred[Any] | None"] = ContextVar("deferred", default=None)


def available_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """The threads that `map_threads` would use here."""
    return _limit.get() or available_cores()


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Use at most `threads` threads inside the block. None keeps the present limit."""
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process because threads do not survive a fork.
    return ThreadPoolExecutor(threads, "segfcm")


def map_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Return `work(item)` for each item, in order."""
    items = list(items)
    if len(items) < 2 or (threads := thread_count()) == 1:
        return [work(item) for item in items]
    outcomes: dict[int, Outcome] = {}
    errors: dict[int, BaseException] = {}
    # Each thread has a run of neighbouring items, so that it keeps to its own memory.
    count = min(threads, len(items))
    edges = [len(items) * share // count for share in range(count + 1)]
    shares = [deque(range(*ends)) for ends in pairwise(edges)]

    def drain(own: int) -> None:
        with limit_threads(1):  # Nested work stays on its thread.
            for share in shares[own:] + shares[:own]:
                take = share.popleft if share is shares[own] else share.pop
                with suppress(IndexError):  # Another thread took the last item.
                    while share:
                        attempt(take())

    def attempt(index: int) -> None:
        if errors and min(errors.copy()) < index:
            return
        try:
            outcomes[index] = work(items[index])
        except BaseException as error:
            # An interruption ranks first, so that no further item is begun.
            errors[index if isinstance(error, Exception) else -1] = error

    # The caller works too, since waking a thread takes as long as a short task.
    others = [Deferred(partial(drain, share)) for share in range(1, count)]
    for other in others:
        other.start()
    drain(0)
    for other in others:
        other.result()
    if errors:
        raise errors[min(errors)]
    return [outcomes[index] for index in range(len(items))]


def map_ranges(work: Callable[[int, int], Outcome], length: int, step: int) -> list[Outcome]:
    """Return `work(start, stop)` for consecutive ranges of `step` that cover `length`."""
    if length <= step:
        return [work(0, length)]
    return map_threads(lambda at: work(at, min(at + step, length)), range(0, length, step))


def map_rows(work: Callable[[int, int], None], shape: Sequence[int]) -> None:
    """Call `work(start, stop)` on ranges of a (z, y, x) volume's rows, counted through z and y."""
    depth, height, width = shape
    map_ranges(work, depth * height, max(VOXELS_PER_TASK // width, 1))


class Deferred(Generic[Outcome]):
    """Work that is done once: by a spare thread after `start`, or else when it is asked for."""

    def __init__(self, work: Callable[[], Outcome]) -> None:
        self._work = [work]  # Whichever thread pops it does it.
        # No Future, since its locks slow the many short forks of a registration.
        self._outcome: list[Outcome] = []
        self._error: BaseException | None = None
        # What the work itself has started, and None once it has ended.
        self._parts: SimpleQueue[Deferred[Any] | None] = SimpleQueue()

    def start(self) -> None:
        """Begin on a spare thread, if more than one is allowed."""
        if (threads := thread_count()) > 1:
            _pool(threads - 1, os.getpid()).submit(self._run_beside, threads)
            if whole := _running.get():
                whole._parts.put(self)

    def result(self) -> Outcome:
        """What the work returns. This thread does it, or helps the one that has taken it up."""
        self._run()
        while part := self._parts.get():
            part._run()
        self._parts.put(None)  # For the next thread that asks.
        if self._error is not None:
            raise self._error
        return self._outcome[0]

    def _run_beside(self, threads: int) -> None:
        _limit.set(threads)
        _running.set(self)
        self._run()
        _running.set(None)

    def _run(self) -> None:
        try:
            work = self._work.pop()
        except IndexError:
            return
        try:
            self._outcome.append(work())
        except BaseException as error:
            self._error = error
        self._parts.put(None)
