"""The cases of a BIDS study: one anatomical scan a session, with its sidecars and its FLAIR."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from segfcm.batch.bids.names import DESCRIPTION, Name
from segfcm.batch.case import Case
from segfcm.batch.discovery import selected
from segfcm.config import Settings
from segfcm.errors import InputError

_SUFFIXES = {"t1": "T1w", "t2": "T2w", "flair": "FLAIR", "pd": "PDw"}
"""The scans that can be segmented, by their `contrast`. A session gives the first that it has."""
_ANATOMICAL = re.compile(r"sub-[^/]+/(ses-[^/]+/)?anat")
_SUBJECT_OR_SESSION = re.compile(r"(.*/)?(sub|ses)-[^_./]*/?", re.IGNORECASE)


def study_around(folder: Path) -> Path | None:
    """The BIDS data set that `folder` is, or is a subject, a session or an anat folder of."""
    while not (folder / DESCRIPTION).is_file():
        if not folder.name.startswith(("sub-", "ses-")) and folder.name != "anat":
            return None
        folder = folder.parent
    return folder


@dataclass(eq=False)
class Study:
    """A BIDS data set, and what the user chose of it."""

    folder: Path
    root: Path
    """The folder that case names start from."""
    inputs: Sequence[Path]
    include: Sequence[str]
    exclude: Sequence[str]
    settings: Settings
    _sidecars: dict[Path, list[Path]] = field(default_factory=dict)

    @property
    def file_patterns(self) -> list[str]:
        """The patterns that override the choice of scans. The others only choose sessions."""
        return [each for each in self.include if not _SUBJECT_OR_SESSION.fullmatch(each)]

    def other_folders(self) -> list[Path]:
        """The folders that need no search, such as derivatives, which may be huge."""
        if self.file_patterns or self.folder not in self.inputs:
            return []
        others = (each for each in self.folder.iterdir() if not each.name.startswith(("sub-", ".")))
        return sorted(each for each in others if each.is_dir())

    def cases(self, images: Iterable[Case]) -> tuple[list[Case], list[str]]:
        """The cases among the selected `images`, and the names of the images passed over."""
        patterns, cases, sessions, rest = self.file_patterns, [], defaultdict(list), []
        for image in images:
            named = image.path in self.inputs or (
                patterns and selected(image, self.root, patterns, ())
            )
            if named or (image.refusal and image.path.is_dir()):
                cases.append(image)
            else:
                rest.append(image)
                if self._is_usable(image.path, self.suffixes):
                    sessions[image.path.parent].append(image)
        cases += [self._best(scans) for scans in sessions.values()]
        cases = [self._completed(case) for case in cases]
        companions = {name for case in cases for name in case.companions}
        cases = sorted((c for c in cases if str(c.path) not in companions), key=lambda c: c.name)
        used = companions | {str(case.path) for case in cases}
        return cases, [image.name for image in rest if str(image.path) not in used]

    def as_derivatives(self, cases: Sequence[Case]) -> list[Case]:
        """The cases, each named after the folder that it has in a derivative data set."""
        named: dict[str, Case] = {}
        for case in cases:
            folder = case.path.parent.relative_to(self.folder).as_posix()
            if case.refusal and case.path.is_dir():
                named[case.name] = case
            elif not self._is_usable(case.path, None):
                raise InputError(
                    f"{case.name} is no anatomical scan of this study, so --format bids has no "
                    "place for it; leave it out with --exclude"
                )
            elif folder in named:
                raise InputError(
                    f"--format bids holds one result a session, but {named[folder].path.name} and "
                    f"{case.path.name} are both chosen; give each an output folder with --include"
                )
            else:
                named[folder] = replace(case, name=folder, study=self.folder)
        return list(named.values())

    @property
    def suffixes(self) -> list[str]:
        """The kinds of scan that are taken, the best first."""
        if self.settings.contrast in _SUFFIXES:
            return [_SUFFIXES[self.settings.contrast]]
        return ["T1w", "FLAIR", "T2w", "PDw"] if self.settings.lesions else list(_SUFFIXES.values())

    def _is_usable(self, path: Path, suffixes: Sequence[str] | None) -> bool:
        """Whether it is a session's anatomical magnitude image, with one of `suffixes` if given."""
        name, folder = Name.of(path), path.parent.relative_to(self.folder).as_posix()
        return (
            bool(_ANATOMICAL.fullmatch(folder))
            and "sub" in name.entities
            and name.extension in ("nii", "nii.gz")
            and name.entities.get("part", "mag") == "mag"
            and (suffixes is None or name.suffix in suffixes)
        )

    def _best(self, scans: list[Case]) -> Case:
        """The scan to segment of one session."""
        suffixes = self.suffixes
        suffix = min((Name.of(scan.path).suffix for scan in scans), key=suffixes.index)
        alike = {scan.path: scan for scan in scans if Name.of(scan.path).suffix == suffix}
        path, notes = _first(list(alike), _plainness)
        return replace(alike[path], notes=notes)

    def _completed(self, case: Case) -> Case:
        """The case with its sidecars and, for lesions, the FLAIR of its session."""
        if not self._is_usable(case.path, None):
            return case
        case, name = replace(case, sidecars=self._sidecars_of(case.path)), Name.of(case.path)
        if not self.settings.lesions or name.suffix == "FLAIR" or "channel" in case.paired:
            return case
        flairs = [
            path
            for path in case.path.parent.iterdir()
            if self._is_usable(path, ["FLAIR"]) and not self._is_excluded(path)
        ]
        if not flairs:
            cause = "its session has no FLAIR, which --lesions needs; leave it out with --exclude"
            return replace(case, refusal=cause)
        run = name.entities.get("run")
        flair, notes = _first(
            flairs, lambda path: (Name.of(path).entities.get("run") != run, _plainness(path))
        )
        return replace(
            case, paired=case.paired | {"channel": [str(flair)]}, notes=case.notes + notes
        )

    def _is_excluded(self, path: Path) -> bool:
        name = path.relative_to(self.root).as_posix()
        return not selected(Case(name, path), self.root, (), self.exclude)

    def _sidecars_of(self, path: Path) -> tuple[Path, ...]:
        """The JSON files that apply to a scan by the inheritance principle, the nearest last."""
        name, found = Name.of(path), []
        for folder in reversed(path.relative_to(self.folder).parents):
            if folder not in self._sidecars:
                files = (self.folder / folder).glob("*.json")
                self._sidecars[folder] = sorted(files, key=lambda file: (len(file.name), file))
            for file in self._sidecars[folder]:
                entities, suffix, _ = Name.of(file)
                if suffix == name.suffix and entities.items() <= name.entities.items():
                    found.append(file)
        return tuple(found)


def _plainness(path: Path) -> tuple[bool, int, str]:
    """A sort key: no contrast agent, then the fewest entities, then the first run or echo."""
    entities = Name.of(path).entities
    return "ce" in entities, len(entities), re.sub(r"\d+", lambda n: n[0].zfill(9), path.name)


def _first(paths: list[Path], order: Callable[[Path], tuple]) -> tuple[Path, tuple[str, ...]]:
    """The first of like scans, and a note if there was a choice."""
    first = min(paths, key=order)
    note = (
        f"the session has {len(paths)} {Name.of(first).suffix} scans, and {first.name} was used; "
        "choose another with --exclude"
    )
    return first, (note,) if len(paths) > 1 else ()
