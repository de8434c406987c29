"""Threads for work that releases the GIL.

Work is cut by its size alone, never by the thread count, so results do not depend on it.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

VOXELS_PER_TASK = 1 << 17
"""Enough work to be worth handing to a thread."""

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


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
    # Keyed by process because threads do not survive a fork. Nested work stays on its thread.
    return ThreadPoolExecutor(threads, "segfcm", initializer=_limit.set, initargs=(1,))


def map_threads(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Return `work(item)` for each item, in order."""
    items = list(items)
    if len(items) < 2 or (threads := thread_count()) == 1:
        return [work(item) for item in items]
    outcomes: dict[int, Outcome] = {}
    errors: dict[int, BaseException] = {}
    waiting = iter(range(len(items)))

    def drain() -> None:
        for index in waiting:
            if errors:
                return
            try:
                outcomes[index] = work(items[index])
            except BaseException as error:
                errors[index] = error

    # The caller works too, since waking a thread takes as long as a short task.
    pool = _pool(threads - 1, os.getpid())
    others = [pool.submit(drain) for _ in range(min(threads, len(items)) - 1)]
    with limit_threads(1):
        drain()
    for other in others:
        if not other.cancel():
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
