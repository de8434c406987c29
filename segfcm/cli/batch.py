"""`segfcm batch DIR -o OUT`: segment every image under a folder."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segfcm.cli.console import say, showing_progress
from segfcm.cli.flags import Parser, requested
from segfcm.config import Request

if TYPE_CHECKING:
    from segfcm.batch.runner import Batch

_DESCRIPTION = """Segment every image and DICOM series under a folder, and write summary.csv.
Run it again to resume: a case is redone only if its input, the settings or the version changed.
A BIDS study gives one case a session, and --format bids writes its derivative data set.

--truth, --mask, --channel, --priors, --seeds and --corrections take a pattern.
For DIR/a/s1_T1.nii.gz:
  {name} s1_T1.nii.gz   {stem} s1_T1   {prefix} s1   {parent} a   {subdir} a   {dir} DIR/a
as in --mask '{stem}_mask.nii.gz' (beside the image) or --truth 'labels/{subdir}/{name}'."""
_LISTED = 20


def run(words: list[str]) -> int:
    parser = Parser("batch", _DESCRIPTION, usage="segfcm batch DIR -o OUT [options]")
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="DIR", help="Folders or files.")
    add("-o", "--output", type=Path, metavar="OUT", required=True, help="The output folder.")
    add("--workers", type=int, metavar="N", help="Worker processes. By default, one a core.")
    add("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    for name, verb in ("include", "Take only"), ("exclude", "Leave out"):
        text = f"{verb} the files or folders that match, as in '*_T1w.nii.gz'. Repeatable."
        add(f"--{name}", action="append", default=[], metavar="PATTERN", help=text)
    add("--truth", metavar="PATTERN", help="Score each case against this label map.")
    add("--cohort", action="store_true", help="Fit one model on all cases, and apply it to each.")
    add("--fit-on", metavar="CASE", help="Fit one model on this case, and apply it to each.")
    add("--dry-run", action="store_true", help="List the cases and their files; write nothing.")
    parser.add_settings()
    flags = parser.parse_with_inputs(words)
    asked = requested(flags)
    choices = flags.include, flags.exclude, flags.truth, flags.cohort, flags.fit_on
    batch = _found(flags.inputs, flags.output, asked, *choices)
    if flags.dry_run:
        return _show_plan(batch)
    return _run(batch, flags.output, flags.workers, flags.scheduler)


def run_several(inputs: Sequence[Path], folder: Path, asked: Request) -> int:
    """`segfcm A B ...`."""
    return _run(_found(inputs, folder, asked), folder)


def _found(*arguments: Any) -> "Batch":
    from segfcm.batch.runner import Batch

    with showing_progress():
        return Batch.of(*arguments)


def _show_plan(batch: "Batch") -> int:
    words = {"planned": "to do", "ok": "done", "failed": "refused"}
    states = [words[row["status"]] for row in batch.plan()]
    for case, state in zip(batch.cases, states, strict=True):
        say(f"{state:8} {case.name}" + f" ({len(case.slices)} files)" * (len(case.slices) > 1))
        if case.study:
            say(f"{'':8}   scan: {case.path}")
        for role, names in case.paired.items():
            say(f"{'':8}   {role}: {names if isinstance(names, str) else ', '.join(names)}")
    for name, cause in batch.passed_over.items():
        say(f"{'no case':8} {name} {cause}")
    say(", ".join(f"{count:,} {state}" for state, count in Counter(states).items()))
    return 0


def _run(batch: "Batch", folder: Path, workers: int | None = None, scheduler: Any = None) -> int:
    with showing_progress():
        rows = batch.run(workers, scheduler)
    failed = [row for row in rows if row["status"] == "failed"]
    for row in failed[:_LISTED]:
        say(f"Failed: {row['case']}: {row['error'].removeprefix(row['case'] + ': ')}")
    presets = Counter(row["preset"] for row in rows if row["preset"])
    if presets:
        say("Presets: " + ", ".join(f"{name} ({count:,})" for name, count in presets.items()))
    counts = f"{len(rows) - len(failed):,} ok, {len(failed):,} failed"
    if warned := sum(bool(row["warnings"]) for row in rows):
        counts += f", {warned:,} with warnings"
    say(f"{counts}; see {folder / 'summary.csv'}")
    return int(bool(failed))
