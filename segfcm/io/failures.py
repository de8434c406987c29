"""Turning whatever a format's library raises into one line: the file, the cause and the remedy."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from segfcm.errors import InputError
from segfcm.io.arrays import cut_off

_TALKATIVE = ("imagecodecs", "nibabel.global")


@contextmanager
def refusing(name: str | os.PathLike[str]) -> Iterator[None]:
    """Name the input in any error of the block, and keep the libraries' remarks off the screen."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    for logger in _TALKATIVE:
        logging.getLogger(logger).addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImportError:
        raise
    except Exception as error:  # Parsers answer damage with every kind of exception.
        raise InputError(" ".join(f"{name}: {explain(error)}".splitlines())) from error
    finally:
        for logger in _TALKATIVE:
            logging.getLogger(logger).removeFilter(drop)


def explain(error: Exception) -> str:
    """The cause and the remedy, as the end of a sentence that begins with a file's name."""
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "does not exist; check the path"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror}); check the path and its permissions"
    if isinstance(error, MemoryError):
        return "does not fit in memory; crop or downsample it"
    if isinstance(error, EOFError) or "truncated" in detail.lower():
        return str(cut_off(detail))
    if isinstance(error, KeyError):
        detail = f"missing or unknown: {detail}"
    return f"is damaged, incomplete or not what its name says ({detail}); copy or export it again"
