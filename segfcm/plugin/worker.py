"""Running one job at a time off the GUI thread, with its progress and a way to cancel it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from segfcm.progress import log


class _Cancelled(BaseException):
    """Like an interrupt, it must pass through code that reports failures."""


class Worker(QObject):
    """Its signals and callbacks arrive on the GUI thread, and never from a cancelled job."""

    progressed = Signal(str)
    failed = Signal(Exception)
    busy_changed = Signal(bool)
    _called = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1, "segfcm-napari")
        self._cancelled: threading.Event | None = None
        self._called.connect(self._deliver)

    @property
    def busy(self) -> bool:
        return self._cancelled is not None

    def start(self, job: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """Run `job` in place of any that is under way, and pass what it returns to `then`."""
        self.cancel()
        self._cancelled = threading.Event()
        self.busy_changed.emit(True)
        self._pool.submit(self._run, job, then, self._cancelled)

    def cancel(self) -> None:
        """Drop the job. Its thread stops where the next stage would begin."""
        if self._cancelled is not None:
            self._cancelled.set()
            self._cancelled = None
            self.busy_changed.emit(False)

    def _run(
        self, job: Callable[[], Any], then: Callable[[Any], None], cancelled: threading.Event
    ) -> None:
        thread, level = threading.get_ident(), log.level

        def watch(record: logging.LogRecord) -> bool:
            if record.thread != thread:
                return True
            if cancelled.is_set():
                raise _Cancelled
            self._called.emit(cancelled, partial(self.progressed.emit, record.getMessage()))
            return False

        log.setLevel(logging.DEBUG)
        log.addFilter(watch)
        try:
            if not cancelled.is_set():
                self._called.emit(cancelled, partial(self._finish, then, job()))
        except _Cancelled:
            pass
        except Exception as error:
            self._called.emit(cancelled, partial(self._finish, self.failed.emit, error))
        finally:
            log.removeFilter(watch)
            log.setLevel(level)

    def _deliver(self, cancelled: threading.Event, call: Callable[[], None]) -> None:
        if not cancelled.is_set():
            call()

    def _finish(self, then: Callable[[Any], None], outcome: Any) -> None:
        self.cancel()
        then(outcome)
