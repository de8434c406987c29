"""From the inputs and the user's patterns to the cases of a batch."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from segfcm.batch.bids.description import check_output
from segfcm.batch.bids.names import DESCRIPTION
from segfcm.batch.bids.study import Study, study_around
from segfcm.batch.case import Case
from segfcm.batch.discovery import find_cases, selected
from segfcm.batch.ledger import Ledger
from segfcm.batch.pairing import paired
from segfcm.config import Request
from segfcm.errors import InputError
from segfcm.progress import log

_NOT_TAKEN = "is not the anatomical scan of a session"
_LISTED = 10


class Selection(NamedTuple):
    """The cases to do, and what else was found."""

    cases: list[Case]
    found: list[Case]
    """Every image, whether or not the patterns chose it."""
    passed_over: dict[str, str]
    """Why an image or a folder is no case, by its name, unless the user left it out."""


def select_cases(
    inputs: Sequence[Path],
    root: Path,
    ledger: Ledger,
    asked: Request,
    include: Sequence[str],
    exclude: Sequence[str],
    truth: str | None,
) -> Selection:
    """Find, pair and choose the cases. Raise `InputError` if there is none."""
    settings, folder = asked.settings(), study_around(root)
    study = folder and Study(folder, root, inputs, include, exclude, settings)
    unsearched = [each for each in study.other_folders() if each != ledger.output] if study else []
    series = None if settings.series is None else str(settings.series)
    found, passed_over = find_cases(inputs, root, ledger, series, unsearched)
    passed_over = {
        name: cause
        for name, cause in sorted(passed_over.items())
        if selected(Case(name, root / name), root, include, exclude)
    }
    found = paired(found, root, asked.chosen, truth)
    if not (cases := [case for case in found if selected(case, root, include, exclude)]):
        cause = "no case matches --include and --exclude" if found else "holds no image"
        if passed_over:
            cause += " ({} {})".format(*next(iter(passed_over.items())))
        raise InputError(f"{root}: {cause}; check the path, the patterns and --series")
    if study:
        cases, others = study.cases(cases)
        passed_over |= {f"{each.name}/": "is not a subject's folder" for each in unsearched}
        passed_over |= dict.fromkeys(others, _NOT_TAKEN)
        if not cases:
            raise InputError(
                f"{root}: is a BIDS study with no {' or '.join(study.suffixes)} scan; "
                "choose its images with --include, as in --include '*_T2starw.nii.gz'"
            )
    if settings.format == "bids":
        if not study:
            raise InputError(f"{root}: has no {DESCRIPTION}; --format bids needs a BIDS study")
        check_output(ledger.output)
        cases = study.as_derivatives(cases)
    return Selection(cases, found, passed_over)


def report_passed_over(passed_over: dict[str, str]) -> None:
    """Name what is no case, in one warning for each cause."""
    by_cause = defaultdict(list)
    for name, cause in passed_over.items():
        by_cause[cause].append(name)
    for cause, names in by_cause.items():
        # A study's functional and diffusion runs are expected, and may be thousands.
        if cause == _NOT_TAKEN and len(names) > _LISTED:
            names = [*names[:_LISTED], f"and {len(names) - _LISTED:,} more that --dry-run lists"]
        log.warning(
            "Passed over %s. %s %s.", ", ".join(names), "Each" if names[1:] else "It", cause
        )
