"""The command's dealings with its process: streams that close, and signals that ask it to stop."""

import errno
import io
import os
import signal
import sys
import threading
from typing import Any

# What a write gives once nobody reads: a closed pipe (EINVAL on Windows), descriptor or terminal.
_NO_READER = (errno.EPIPE, errno.EINVAL, errno.EBADF, errno.EIO)
_AGAIN_AFTER = 0.05  # seconds


class _Lenient(io.TextIOWrapper):
    """A text stream that goes quiet at its first error, so that the work goes on."""

    error: OSError | None = None

    def write(self, text: str) -> int:
        try:
            super().write(text)
            super().flush()
        except OSError as error:
            self.error = error
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())
        return len(text)


def outlast_closed_streams() -> None:
    """Let the process run on whether or not anything reads its output."""
    # A closed standard descriptor would go to the next file opened, and libraries write to those.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__"):  # Not one that a caller has replaced.
            raw = stream.buffer if stream else io.FileIO(descriptor, "w", closefd=False)
            encoding = stream.encoding if stream else "utf-8"
            setattr(sys, name, _Lenient(raw, encoding, "backslashreplace"))


def output_error() -> str | None:
    """Why output that had a reader was lost, as on a full disk."""
    error = getattr(sys.stdout, "error", None)
    return error.strerror if error and error.errno not in _NO_READER else None


class Stopping:
    """Ctrl-C and a scheduler's SIGTERM as one `KeyboardInterrupt` that is not lost or repeated."""

    def __init__(self) -> None:
        self.signal = 0
        self._listening = False

    @property
    def status(self) -> int:
        return 128 + (self.signal or signal.SIGINT)

    def listen(self) -> None:
        self._listening = True
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        sys.unraisablehook = self._on_swallowed

    def ignore(self) -> None:
        """The work is over, and the process is about to end."""
        self._listening = False

    def _on_signal(self, number: int, frame: Any) -> None:
        cleaning_up = self.signal and sys.exception() is not None
        if self._listening and not cleaning_up:
            self.signal = number
            raise KeyboardInterrupt

    def _on_swallowed(self, swallowed: Any) -> None:
        """Python drops an exception in a destructor or a callback, of which numba has many."""
        if not self.signal:
            sys.__unraisablehook__(swallowed)
        elif isinstance(swallowed.exc_value, KeyboardInterrupt):
            again = threading.Timer(_AGAIN_AFTER, signal.raise_signal, [self.signal])
            again.daemon = True
            again.start()
