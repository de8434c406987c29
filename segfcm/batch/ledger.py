"""What a batch remembers between runs, so that a rerun need not open unchanged files.

It is only a short cut: a case that the ledger does not vouch for is compared, by content, with
its own result.json. It holds no input's path and no UID, since results are shared.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from segfcm.errors import InputError
from segfcm.io.folder import explaining, locked
from segfcm.io.hashes import digest
from segfcm.version import __version__

STATE = ".segfcm-batch"
"""The hidden folder, in the output folder, that holds the ledger."""
TRACEBACKS = f"{STATE}/tracebacks.txt"

_FORMAT = "2"
_COARSE_NS = 10_000_000


def stamp(path: str | Path) -> str:
    """A text that changes whenever the file's content does.

    A program can put back a file's size and modification time, but not its change time. Where
    that is missing or coarse (Windows, FAT, some network drives), the content itself is hashed.
    """
    try:
        found = os.stat(path)  # noqa: PTH116 (twice as fast, and called for every file)
        if sys.platform == "win32" or found.st_ctime_ns % _COARSE_NS == 0:
            return digest(Path(path))
    except (OSError, InputError):
        return "missing"
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def stamps(paths: Iterable[str | Path]) -> dict[str, str]:
    return {str(path): stamp(path) for path in paths}


def without_paths(seen: Mapping[str, str], known: Sequence[str | Path]) -> dict[str, Any]:
    """Stamps in a form that the ledger may hold, since folders and DICOM files name patients.

    The caller can give the `known` paths again. Any other file, such as an output or the .img of
    an .hdr, is noted by its way from the nearest of those.
    """
    places = {str(path): at for at, path in enumerate(known)}
    folders = {str(Path(path).parent): at for path, at in places.items()}
    files: list[Any] = []
    for path in seen:
        if path in places:
            files.append([places[path], ""])
            continue
        above = [*map(str, Path(path).parents)]
        near = next((each for each in above if each in places or each in folders), None)
        if near is None:  # Nothing leads there, so the entry will not hold.
            return {"files": [], "stamps": None}
        at = places.get(near, folders.get(near, 0))
        files.append([at, os.path.relpath(path, known[at])])
    return {"files": files, "stamps": key_of([*seen.values()])}


def unchanged(noted: Mapping[str, Any], known: Sequence[str | Path]) -> bool:
    """Whether the files that `without_paths` noted still have their stamps."""
    paths = (
        os.path.normpath(os.path.join(known[at], way)) if way else known[at]  # noqa: PTH118
        for at, way in noted["files"]
    )
    return bool(noted["stamps"] == key_of([*map(stamp, paths)]))


def without_folders(text: str, folders: Iterable[Path]) -> str:
    """`text` with each path in one of `folders` made relative to that folder."""
    for folder in sorted((each for each in folders if each.name), key=str, reverse=True):
        text = text.replace(f"{folder}{os.sep}", "").replace(str(folder), folder.name)
    return text


def key_of(*parts: Any) -> str:
    """A hash of plain values and of the version."""
    text = json.dumps([__version__, parts], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


class Ledger:
    """Named entries in a file of JSON lines, of which the last for each name counts."""

    def __init__(self, output: Path) -> None:
        self.output, self._path = output, output / STATE / "ledger.jsonl"
        self._entries: dict[str, Any] = {}
        self._file: IO[str] | None = None
        self._load()

    def get(self, name: str) -> Any:
        with suppress(KeyError, ValueError):
            return json.loads(self._entries[name])
        return None

    def put(self, name: str, value: Any) -> None:
        """Set an entry; on disk too, inside `opened`."""
        line = json.dumps(value)
        if self._entries.get(name) != line:
            self._entries[name] = line
            if self._file:
                with explaining(self.output):
                    self._file.write(f"{json.dumps(name)}\t{line}\n")

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Keep other batches out of the output folder, and keep what is put inside the block."""
        with explaining(self.output):
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.output):
            self._load()  # Another batch may have finished since.
            with self.replacing(self._path) as scratch, scratch.open("w") as file:
                file.writelines(f"{json.dumps(k)}\t{line}\n" for k, line in self._entries.items())
            (self.output / TRACEBACKS).unlink(missing_ok=True)
            with self._path.open("a", buffering=1) as self._file:
                yield

    def keep_traceback(self, text: str) -> None:
        """Add to the tracebacks of this run."""
        path = self.output / TRACEBACKS
        with suppress(OSError), path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{text}\n")

    def check_own(self, name: str, overwrite: bool) -> None:
        """Refuse to go on if that would replace a file that is not as a batch left it."""
        path, written = self.output / name, self.get(f"file {name}")
        if os.path.lexists(path) and not overwrite and written not in ("writing", digest(path)):
            cause = "was edited after segfcm wrote it" if written else "is not from a segfcm batch"
            raise InputError(f"{path} {cause}; move it away, or replace it with --overwrite")

    @contextmanager
    def writing(self, name: str, overwrite: bool) -> Iterator[Path]:
        """Yield the path of one of the batch's own files, and remember what is written there."""
        self.check_own(name, overwrite)
        self.put(f"file {name}", "writing")
        yield self.output / name
        self.put(f"file {name}", digest(self.output / name))

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch file that takes the place of `path` if the block succeeds."""
        with explaining(self.output):
            yield (scratch := self._path.with_name("scratch"))
            scratch.replace(path)

    def _load(self) -> None:
        with suppress(OSError), self._path.open(errors="replace") as file:
            for line in file:
                name, _, value = line.partition("\t")
                if value.endswith("\n"):  # A kill may have cut the last line.
                    with suppress(ValueError):
                        self._entries[json.loads(name)] = value[:-1]
        if self._entries.get("format") != _FORMAT:  # The first format held paths and UIDs.
            own = {name: line for name, line in self._entries.items() if name.startswith("file ")}
            self._entries = {"format": _FORMAT, **own}
