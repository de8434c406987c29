"""The errors that segfcm raises on purpose. Each message is one line: cause, then remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or an array was refused, or a result could not be written."""


class SettingsError(InputError):
    """A setting is unknown, out of range or at odds with another."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra ({error}); "
            f"install it from the segfcm folder with: pip install '.[{extra}]'"
        ) from error
