"""What the command shows: progress on the error stream, tables on the output stream."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from segfcm.progress import log


def printable(text: str) -> str:
    """`text` on one line, with control characters (as a file name may hold) spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    """Print one line that any terminal can show."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def table(rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """Print aligned columns; the first `left` of them are text, the rest are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        say("  ".join(c.ljust(w) if i < left else c.rjust(w) for i, (c, w) in cells).rstrip())


class _StatusLine(logging.Handler):
    """Notices stay; on a terminal, the present stage is shown until the next one."""

    def emit(self, record: logging.LogRecord) -> None:
        self.clear()
        if record.levelno > logging.DEBUG:
            print(printable(record.getMessage()), file=sys.stderr)
        elif sys.stderr.isatty():
            print(f"{record.getMessage()}...", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if sys.stderr.isatty():
            print("\r" + " " * 60, end="\r", file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the package's progress messages inside the block."""
    line, level = _StatusLine(), log.level
    log.addHandler(line)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        line.clear()
        log.removeHandler(line)
        log.setLevel(level)
