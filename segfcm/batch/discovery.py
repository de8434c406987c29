"""Walking the inputs for images and DICOM series."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from segfcm import io
from segfcm.batch.case import Case
from segfcm.batch.ledger import STATE, Ledger
from segfcm.batch.series import series_cases
from segfcm.errors import InputError
from segfcm.io.detect import format_of, unsupported
from segfcm.io.folder import RECORD, load_record
from segfcm.io.zarr import MARKERS


def root_of(inputs: Sequence[Path]) -> Path:
    """The folder that case names start from."""
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: does not exist; check the path")
    if len(inputs) == 1 and inputs[0].is_dir():
        return inputs[0]
    return Path(os.path.commonpath([path.parent for path in inputs]))


def find_cases(
    inputs: Sequence[Path],
    root: Path,
    ledger: Ledger,
    series: str | None,
    unsearched: Sequence[Path] = (),
) -> tuple[list[Case], dict[str, str]]:
    """Every image among `inputs`, in order of name; and why each other image is no case.

    The paths are absolute. The output folder and those in `unsearched` are not entered.
    """
    cases, dicom, passed_over = {}, defaultdict(list), {}
    skipped = frozenset(folder.resolve() for folder in (ledger.output, *unsearched))
    found = dict(entry for given in inputs for entry in _walk(given, skipped))
    prefix = len(str(root / "x")) - 1

    def name_of(path: Path) -> str:
        # Cutting the text is far quicker than `relative_to`, which matters with many cases.
        return str(path)[prefix:].replace(os.sep, "/") or root.name

    for path, refusal in found.items():
        kind = None if refusal else _format(path)
        if kind == "dicom":
            dicom[path.parent].append(path)
        elif kind or refusal:
            cases[name_of(path)] = Case(name_of(path), path, refusal=refusal)
        elif cause := unsupported(path):
            passed_over[name_of(path)] = cause
    cases |= {case.name: case for case in series_cases(dicom, root, ledger, series, cases)}
    if series is None:
        slices = {file for case in cases.values() for file in case.slices}
        rest = (file for files in dicom.values() for file in files if file not in slices)
        passed_over |= dict.fromkeys(map(name_of, rest), "is a DICOM file that holds no scan")
    return [cases[name] for name in sorted(cases)], passed_over


def selected(case: Case, root: Path, include: Sequence[str], exclude: Sequence[str]) -> bool:
    """Whether a case matches one of `include`, if there are any, and none of `exclude`."""

    def matches(pattern: str) -> bool:
        files = (file.relative_to(root).as_posix() for file in case.files)
        return _matches(case.name, pattern) or all(_matches(name, pattern) for name in files)

    return (not include or any(map(matches, include))) and not any(map(matches, exclude))


def _matches(name: str, pattern: str) -> bool:
    """Whether `pattern` matches whole parts of the path `name`, in any letter case."""
    pattern = Path(pattern.casefold()).as_posix().removeprefix("**/").strip("/")
    return fnmatchcase(f"/{name.casefold()}/", f"*/{pattern}/*")


def _format(path: Path) -> str | None:
    try:
        return format_of(path)  # Unlike `sniff`, it loads no DICOM library.
    except OSError:
        return io.sniff(path)


def _walk(path: Path, skipped: frozenset[Path]) -> Iterator[tuple[Path, str | None]]:
    """Each file at or under `path` that is no output, and each folder refused, with the cause."""
    if not path.is_dir():
        yield from [(path, None)] * path.is_file()
        return
    if (real := path.resolve()) in skipped:
        return
    try:
        entries = {entry.name: entry for entry in os.scandir(path)}
    except OSError as error:
        yield path, f"{path}: cannot be listed ({error.strerror}); check its permissions"
        return
    if not entries.keys().isdisjoint(MARKERS):
        yield path, f"{path}: is a Zarr volume; segment it on its own, or leave it out (--exclude)"
        return
    record = load_record(path / RECORD) if RECORD in entries else None
    for name, entry in entries.items():
        if name.startswith(".") or (record and name in record["outputs"]):
            continue
        if os.path.isdir(entry):  # noqa: PTH112
            if not os.path.lexists(path / name / STATE):
                # A link may lead back to a folder above.
                yield from _walk(path / name, skipped | {real})
        elif os.path.isfile(entry) or not os.path.exists(entry):  # noqa: PTH110, PTH113
            yield path / name, None
