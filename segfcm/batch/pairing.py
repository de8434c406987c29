"""Finding each case's mask, channels, priors, seeds and truth from patterns."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from segfcm.batch.case import Case
from segfcm.config.resolve import PATH_KEYS, unknown, with_paths
from segfcm.config.settings import MASK_WORDS
from segfcm.errors import InputError, SettingsError

_LISTED = 3


def paired(
    cases: Sequence[Case], root: Path, chosen: Mapping[str, Any], truth: str | None
) -> list[Case]:
    """The cases with their files filled in, less those that are another's mask or the like."""
    patterns = {
        key: value
        for key, value in chosen.items()
        if key in PATH_KEYS and value and value not in MASK_WORDS
    }
    if not patterns and truth is None:
        return list(cases)
    filled = []
    for case in cases:
        fill = partial(_filled, _fields(case, root))
        files = with_paths(patterns, fill) | ({} if truth is None else {"truth": fill(truth)})
        filled.append(replace(case, paired=files))
    claimed = {name for case in filled for name in case.companions}
    return [case for case in filled if str(case.path) not in claimed]


def check_paired(cases: Sequence[Case]) -> None:
    """Raise `InputError` if a case lacks one of its files."""
    missing = [
        f"{case.name} needs {name}"
        for case in cases
        for name in case.companions
        if not case.refusal and not Path(name).exists()
    ]
    if missing:
        listing = "; ".join(missing[:_LISTED]) + "; ..." * (len(missing) > _LISTED)
        raise InputError(
            f"{len(missing)} paired file(s) are missing: {listing}; "
            "correct the pattern, or leave those cases out with --exclude"
        )


def _fields(case: Case, root: Path) -> dict[str, str]:
    name, folder = case.path.name, case.path.parent
    stem = name if case.path.is_dir() else re.sub(r"(?i)\.\d*[a-z]\w*(\.gz)?$", "", name)
    return {
        "dir": str(folder),
        "subdir": "." if case.path == root else str(folder.relative_to(root)),
        "parent": folder.name,
        "name": name,
        "stem": stem,
        "prefix": stem.rpartition("_")[0] or stem,
    }


def _filled(fields: Mapping[str, str], pattern: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in fields:
            raise SettingsError(f"{pattern}: {unknown('placeholder', found[1], fields)}")
        return fields[found[1]]

    if re.match(r"\{\w+\}[^/\\]*$", pattern) and "{dir}" not in pattern:
        pattern = "{dir}/" + pattern
    # A pipeline file puts its own folder before each path, which {dir} overrules.
    pattern = pattern[max(pattern.find("{dir}"), 0) :]
    return os.path.abspath(re.sub(r"\{(\w+)\}", value, pattern))  # noqa: PTH100 (drops "..")
