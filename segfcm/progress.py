"""Progress messages. They go to the `segfcm` logger, which the command shows."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

log = logging.getLogger("segfcm")

Item = TypeVar("Item")

_NOTICE_EVERY = 60  # seconds; these lines stay, so a job's log shows progress too


def stage(doing: str) -> None:
    """Name the step that is starting; the command shows it until the next one."""
    log.debug(doing)


def notice(message: str) -> None:
    """Say something that should stay on the screen."""
    log.info(message)


def counted(done: Iterable[Item], total: int, what: str) -> Iterator[Item]:
    """Pass on the `total` items of `done`, showing how many have come."""
    stage(f"0 of {total:,} {what}")
    for count, each in enumerate(done, 1):
        now, text = time.monotonic(), f"{count:,} of {total:,} {what}"
        if count == 1:  # The first also pays for the start.
            first = noticed = now
        else:
            left = (now - first) / (count - 1) * (total - count)
            text += f", {timedelta(seconds=round(left))} left"
        if now - noticed > _NOTICE_EVERY:
            notice(text)
            noticed = now
        stage(text)
        yield each


@contextmanager
def quiet() -> Iterator[None]:
    """Keep the stages of one step from hiding the count."""

    def lasting(record: logging.LogRecord) -> bool:
        return record.levelno > logging.DEBUG

    log.addFilter(lasting)
    try:
        yield
    finally:
        log.removeFilter(lasting)
