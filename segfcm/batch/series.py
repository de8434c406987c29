"""From DICOM files to cases: one a series."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segfcm import io
from segfcm.batch.case import Case
from segfcm.batch.ledger import Ledger, key_of, stamps

_OUTPUT_NAMES = ("labels.nii.gz", "memberships.nii.gz", "overlay.png")


class _Listed(NamedTuple):
    """A series, with a hash in place of each name that it goes by."""

    files: Sequence[str]
    id: str
    uid: str
    aliases: Sequence[str]
    depth: int
    """The number of slices; 0 if the header is damaged."""
    stack: int


def series_cases(
    folders: Mapping[Path, list[Path]],
    root: Path,
    ledger: Ledger,
    wanted: str | None,
    taken: Container[str],
) -> Iterator[Case]:
    """The series among each folder's files, or those that `wanted` names as --series does."""
    found = [each for files in folders.values() for each in _listing(files, ledger)]
    homes = defaultdict(list)
    for each in _rejoined(found, ledger):
        homes[Path(os.path.commonpath([Path(file).parent for file in each.files]))].append(each)
    for home, listed in homes.items():
        damaged = [Path(each.files[0]).name for each in listed if not each.depth]
        notes = tuple(f"{name} is damaged, and may be a slice of this series" for name in damaged)
        sharing, ids = Counter(file for each in listed for file in each.files), Counter[str]()
        folder = home.relative_to(root)
        crowded = any((folder / name).as_posix() in taken for name in _OUTPUT_NAMES)
        for each in listed:
            ids[each.id] += 1
            files = tuple(map(Path, each.files))
            path = files[0] if len(files) == 1 else home
            name = path.relative_to(root)
            if len(files) > 1 and len(listed) - len(damaged) == 1 and not crowded:
                name = name if name.parts else Path(root.name)
            elif len(files) > 1 or sharing[each.files[0]] > 1:
                name /= f"series-{each.id}" + (f"_{ids[each.id]}" if ids[each.id] > 1 else "")
            if wanted is None or _hashed(wanted.casefold()) in each.aliases or not each.depth:
                yield Case(name.as_posix(), path, files, each.stack, notes=notes * (len(files) > 1))


def _hashed(text: str) -> str:
    return key_of(text)[:32]


def _listing(files: Sequence[Path], ledger: Ledger) -> list[_Listed]:
    """The series among `files`, from the ledger if none of them changed."""
    paths = sorted(map(str, files))
    name, key = f"series {key_of(paths[0], paths[-1])}", key_of(stamps(paths))
    known = ledger.get(name)
    if not known or known[0] != key:
        listed, seen, places = [], Counter[Path](), {path: at for at, path in enumerate(paths)}
        for series in io.list_series(files):
            aliases = (series.id, series.uid, series.description.casefold(), str(series.number))
            depth = (0, 0, 1, *series.shape)[len(series.shape)]
            indices, stack = [places[str(file)] for file in series.files], seen[series.files[0]]
            seen.update(series.files)
            if series.modality != "SEG":  # It is a label map, and no scan.
                uid = series.uid and _hashed(series.uid)
                listed.append([indices, series.id, uid, [*map(_hashed, aliases)], depth, stack])
        ledger.put(name, known := [key, listed])
    return [_Listed([paths[at] for at in indices], *rest) for indices, *rest in known[1]]


def _rejoined(found: list[_Listed], ledger: Ledger) -> Iterator[_Listed]:
    """Join the parts of a series that an export spread over folders. Copies stay apart."""
    groups = defaultdict(list)
    for at, each in enumerate(found):
        groups[each.uid or at].append(each)
    for parts in groups.values():
        if len({Path(part.files[0]).parent for part in parts}) > 1:
            whole = _listing([Path(file) for part in parts for file in part.files], ledger)
            if sum(each.depth for each in whole) == sum(part.depth for part in parts):
                parts = whole
        yield from parts
