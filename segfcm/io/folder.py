"""The output folder: when a result may be replaced, and replacing it whole or not at all.

A run writes into a hidden folder inside the output folder. Renaming that to `_READY` is the moment
at which the new result counts; its files are then moved out, result.json last. Whoever finds a
`_READY` folder, as after a kill, finishes the move.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from segfcm.errors import InputError
from segfcm.io.hashes import digest

RECORD = "result.json"

Identity = str | Collection[str | None] | None
"""The input's `identity` and content hash. An earlier result that has either is of that input."""

_WRITING, _READY, _EARLIER = ".segfcm-writing", ".segfcm-ready", ".earlier"
_LOCK = ".segfcm-lock"


def check_replaceable(folder: Path, input_identity: Identity, overwrite: bool) -> None:
    """Raise `InputError` unless a result may go into `folder`. Call it before the work starts."""
    folder = Path(folder)
    with explaining(folder):
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder; choose another output with -o")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{nearest} is not writable; choose another output folder with -o")
        if nearest == folder:
            recover(folder)
            _check(folder, input_identity, overwrite, ["overlay.png"])


def recover(folder: Path) -> None:
    """Finish or clear away what a killed run left in `folder`."""
    if any((folder / name).exists() for name in (_READY, _WRITING, _LOCK)):
        with explaining(folder), locked(folder):
            _settle(folder)


@contextmanager
def staged(folder: Path, input_identity: Identity, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder whose files replace the result in `folder` if the block succeeds.

    Files of the earlier result that the new one lacks are removed. No other file is touched.
    """
    folder = Path(folder)
    with explaining(folder), ExitStack() as stack:
        for place in reversed([folder, *folder.absolute().parents]):
            if not place.exists():
                stack.callback(_remove_if_empty, place)
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(locked(folder))
        _settle(folder)
        try:
            (folder / _WRITING).mkdir()
            yield folder / _WRITING
            _check(folder, input_identity, overwrite, _names(folder / _WRITING))
            (folder / _WRITING).rename(folder / _READY)
            _settle(folder)
        except BaseException:  # Also Ctrl-C: undo before the rename, finish after it.
            _settle(folder)
            raise


def _names(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir())


def load_record(record: Path) -> dict[str, Any] | None:
    """The contents of a record, if segfcm wrote it."""
    with suppress(FileNotFoundError, IsADirectoryError, ValueError):
        match contents := json.loads(record.read_bytes()):
            case {"format": int(), "input": dict(), "outputs": dict(names)}:
                # Whatever the file says, nothing outside its folder belongs to a result.
                if all(name == Path(name).name and name.strip(".") for name in names):
                    return contents
    return None


def _check(folder: Path, identity: Identity, overwrite: bool, names: Collection[str]) -> None:
    record = load_record(folder / RECORD)
    ours = {RECORD, *record["outputs"]} if record else set()
    for name in sorted({RECORD, *names} - ours):
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} is not part of a segfcm result and is never replaced; "
                "move it away or choose another output folder with -o"
            )
    if record is None or overwrite:
        return
    remedy = "choose another output folder with -o, or replace it with --overwrite"
    known = set(filter(None, [identity] if isinstance(identity, str) else identity or ()))
    if not any(str(record["input"].get(key)) in known for key in ("identity", "sha256")):
        raise InputError(f"{folder} holds the result of another input; {remedy}")
    for name, written in record["outputs"].items():
        if (folder / name).exists() and digest(folder / name) != written:
            raise InputError(f"{folder / name} was edited after segfcm wrote it; {remedy}")


def _settle(folder: Path) -> None:
    """Drop unfinished files and move finished ones in. Any step may be repeated."""
    _remove(folder / _WRITING)
    if not (ready := folder / _READY).exists():
        return
    # The earlier record goes first, so that no record ever stands beside another run's files.
    if (ready / RECORD).exists() and (folder / RECORD).exists():
        (folder / RECORD).replace(ready / _EARLIER)
    if earlier := load_record(ready / _EARLIER):
        for name in earlier["outputs"]:
            _remove(folder / name)
    _remove(ready / _EARLIER)
    for name in sorted(_names(ready), key=lambda name: name == RECORD):
        (ready / name).replace(folder / name)
    ready.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep a second run out of `folder`. The lock ends with the process, however that ends."""
    import filelock

    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(
                f"{folder} is being written by another run; wait, or choose another with -o"
            ) from None
        except OSError:  # Some network file systems have no locks.
            pass
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, filelock removes it on release.
                (folder / _LOCK).unlink()


@contextmanager
def explaining(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{folder}: the result could not be written ({error.strerror or error}); "
            "free some space or choose another output folder with -o"
        ) from error
