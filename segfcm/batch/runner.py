"""A batch from start to end: find the cases, do those that need it, and write the summary."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from segfcm.batch.bids.description import describe
from segfcm.batch.case import Case
from segfcm.batch.cohort import fit_model
from segfcm.batch.dask_executor import dask_executor
from segfcm.batch.discovery import root_of
from segfcm.batch.ledger import TRACEBACKS, Ledger, stamps, without_folders
from segfcm.batch.pairing import check_paired
from segfcm.batch.resume import Resume
from segfcm.batch.selection import report_passed_over, select_cases
from segfcm.batch.summary import Row, blank_row, write_summary
from segfcm.batch.workers import (
    LocalExecutor,
    OutOfMemoryError,
    UnexpectedError,
    by_name,
    completed,
)
from segfcm.config import Request, request
from segfcm.config.keywords import Keywords
from segfcm.errors import InputError, SettingsError
from segfcm.io.folder import explaining, recover
from segfcm.parallel import available_cores
from segfcm.progress import counted, notice, stage

PathLike = str | os.PathLike[str]

SUMMARY, MODEL, INDEX = "summary.csv", "model.json", "index.html"


def run(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    workers: int | None = None,
    scheduler: Any = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    truth: PathLike | None = None,
    cohort: bool = False,
    fit_on: PathLike | None = None,
    dry_run: bool = False,
    **settings: Unpack[Keywords],
) -> list[Row]:
    """Segment every image and DICOM series under `inputs`, or each session of a BIDS study.

    A case whose input, settings and version are unchanged is not done again. One that fails has
    the status "failed", and raises nothing. A script needs no `__main__` guard.

    Parameters
    ----------
    inputs : path or iterable of paths
        Folders or files.
    output : path
        The folder for summary.csv and each case's result.
    workers : int, optional
        How many processes share the cores. By default, one a core.
    scheduler : str, Client or cluster, optional
        A Dask scheduler to run on instead.
    include, exclude : str or sequence of str
        Patterns of the files or folders to take or leave out, such as "*_T1w.nii.gz".
    truth : path, optional
        The label map to score each case against, as a pattern such as "{stem}_truth.png".
    cohort : bool
        Fit one model on all cases, save it, and apply it to each.
    fit_on : path, optional
        Do the same with a model that is fitted on this case.
    dry_run : bool
        Write nothing, and give the status "planned" to each case that would be looked at.
    **settings
        Those of `segfcm.segment`. `mask`, `channel`, `priors`, `seeds` and `corrections` take
        patterns. `format="bids"` writes a BIDS derivative data set.

    Returns
    -------
    list of dict
        One row a case, with the columns of summary.csv.

    Examples
    --------
    >>> rows = run("study", "results", format="bids", lesions=True)  # doctest: +SKIP
    """
    batch = Batch.of(inputs, output, request(settings), include, exclude, truth, cohort, fit_on)
    return batch.plan() if dry_run else batch.run(workers, scheduler)


@dataclass(eq=False)
class Batch:
    """Cases that were found and checked, and the settings for them."""

    cases: list[Case]
    root: Path
    ledger: Ledger
    asked: Request
    fit_cases: list[Case]
    """The cases that one model for all is fitted on; empty if there is to be none."""
    passed_over: dict[str, str]
    """Why an image or a folder is no case, by its name."""

    @classmethod
    def of(
        cls,
        inputs: PathLike | Iterable[PathLike],
        output: PathLike,
        asked: Request,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        truth: PathLike | None = None,
        cohort: bool = False,
        fit_on: PathLike | None = None,
    ) -> "Batch":
        """Find the cases and pair them. It writes nothing. See `run` for the arguments."""
        stage("Finding cases")
        settings, paths = asked.settings(), [*map(_absolute, _several(inputs))]
        if sum(map(bool, (cohort, fit_on, settings.model))) > 1:
            raise SettingsError("--cohort, --fit-on and --model each give the model; choose one")
        if not paths:
            raise InputError("no input was given; name a folder or some files")
        root, ledger = root_of(paths), Ledger(_absolute(output))
        if ledger.output.resolve() == root.resolve():
            raise InputError(f"{output} holds the inputs; choose another output folder with -o")
        patterns = _several(include), _several(exclude), None if truth is None else os.fspath(truth)
        cases, found, passed_over = select_cases(paths, root, ledger, asked, *patterns)
        if settings.format == "bids":  # The cases now say where and how they are written.
            asked = asked.choosing(format="auto")
        fit_cases = [case for case in cases if cohort and not case.refusal]
        if fit_on is not None:
            fit_cases = _named(cases, fit_on) or _named(found, fit_on)
            if len(fit_cases) != 1:
                raise SettingsError(f"{fit_on} is not one case; --dry-run lists their names")
        check_paired(cases + fit_cases * (not cohort))
        if fit_on is not None or cohort:
            model = {"model": str(ledger.output / MODEL)}
            cases = [replace(case, paired=case.paired | model) for case in cases]
        return cls(cases, root, ledger, asked, fit_cases, passed_over)

    def plan(self) -> list[Row]:
        """The rows as far as they are known without any work."""
        resume = Resume(self.ledger, self.asked)
        refit = self.fit_cases and not resume.has_model(self.fit_cases)

        def row(case: Case) -> Row:
            if case.refusal:
                return self._failed(case, case.refusal)
            return (None if refit else resume.row(case)) or blank_row(case.name, "planned")

        return [row(case) for case in self.cases]

    def run(self, workers: int | None = None, scheduler: Any = None) -> list[Row]:
        """Do the work, and return one row a case."""
        if workers is not None and (workers < 1 or scheduler is not None):
            raise SettingsError("--workers must be 1 or more, and cannot go with --scheduler")
        ledger, settings = self.ledger, self.asked.settings()
        report_passed_over(self.passed_over)
        with ledger.opened():
            for name in [SUMMARY, *[INDEX] * settings.report, *[MODEL] * bool(self.fit_cases)]:
                ledger.check_own(name, settings.overwrite)
            if study := next((case.study for case in self.cases if case.study), None):
                describe(ledger, study)
            if not settings.report:
                self._remove_index()
            rows = {row["case"]: row for row in self.plan()}
            todo = [case for case in self.cases if rows[case.name]["status"] == "planned"]
            try:
                if todo:
                    rows |= self._work(todo, workers, scheduler)
            finally:
                self._tidy(case for case in todo if rows[case.name]["status"] != "ok")
            with ledger.writing(SUMMARY, settings.overwrite) as path, ledger.replacing(path) as new:
                write_summary(new, list(rows.values()))
            if settings.report:
                self._write_index(rows.values(), settings.overwrite)
        return list(rows.values())

    def _remove_index(self) -> None:
        """An earlier index would show results and reports that are about to be replaced."""
        try:
            self.ledger.check_own(INDEX, overwrite=False)
        except InputError:  # One that was edited, or is not from a batch, stays.
            return
        with explaining(self.ledger.output):
            (self.ledger.output / INDEX).unlink(missing_ok=True)

    def _work(self, todo: list[Case], workers: int | None, scheduler: Any) -> dict[str, Row]:
        resume, threads = Resume(self.ledger, self.asked), self.asked.chosen.get("threads")
        pool: AbstractContextManager[Executor]
        count, rows, starved = 1, {}, []
        if scheduler is None:
            cores = available_cores()
            count = min(workers or max(cores // (threads or 1), 1), len(todo))
            pool, threads = LocalExecutor(count), threads or cores // count
        else:
            pool = dask_executor(scheduler)
        asked = self.asked.choosing(threads=threads or 1)
        with pool as executor:
            if self.fit_cases and not resume.has_model(self.fit_cases):
                resume.record_model(self.fit_cases, self._fit(executor, asked))
            elif "{" not in (asked.chosen.get("model") or "{"):  # One error, and not one a case.
                executor.submit(by_name("segfcm.api.models", "with_model"), asked).result()
            segment = by_name("segfcm.batch.work", "segment_case")
            done = completed(executor, segment, todo, asked, self.ledger.output)
            for case, outcome in counted(done, len(todo), "cases"):
                if isinstance(outcome, OutOfMemoryError) and count > 1:
                    starved.append(case)
                elif isinstance(outcome, BaseException):
                    rows[case.name] = self._failed(case, self._explained(case, outcome))
                else:
                    resume.record(case, *outcome)
                    rows[case.name] = outcome[0]
        if starved:
            notice(f"{len(starved):,} case(s) ran out of memory; trying them one at a time.")
            rows |= self._work(starved, 1, None)
        return rows

    def _explained(self, case: Case, error: BaseException) -> str:
        """The cause of a failure. The traceback of an unexpected one is kept for a bug report."""
        if not isinstance(error, UnexpectedError):
            return str(error) or type(error).__name__
        self.ledger.keep_traceback(self._private(case, f"{case.name}\n{error.__notes__[0]}"))
        return f"{error}; please report it with {TRACEBACKS}"

    def _failed(self, case: Case, cause: str) -> Row:
        return blank_row(case.name, "failed", " ".join(self._private(case, cause).splitlines()))

    def _private(self, case: Case, text: str) -> str:
        """`text` without the folders above the inputs and the output, which may name patients."""
        others = (Path(name).absolute() for name in case.companions)
        outside = [path.parent for path in others if not path.is_relative_to(self.root)]
        return without_folders(text, [self.root, self.ledger.output, *outside])

    def _fit(self, executor: Executor, asked: Request) -> dict[str, str]:
        """Write the model, and return the stamps of all that it depends on."""
        text, seen = fit_model(executor, self.fit_cases, asked)
        overwrite = asked.settings().overwrite
        with self.ledger.writing(MODEL, overwrite) as path, self.ledger.replacing(path) as new:
            new.write_text(text, "utf-8")
        return seen | stamps([path])

    def _tidy(self, cases: Iterable[Case]) -> None:
        """Clear away what a worker that was stopped left behind."""
        for case in cases:
            with suppress(InputError, OSError):
                recover(folder := self.ledger.output / case.name)
                folder.rmdir()

    def _write_index(self, rows: Iterable[Row], overwrite: bool) -> None:
        from segfcm import view

        stage("Writing the index")
        output = self.ledger.output
        cases = [view.IndexCase(r["case"], output / r["case"], r["error"] or None) for r in rows]
        with self.ledger.writing(INDEX, overwrite):
            view.write_index(output, cases)


def _named(cases: Iterable[Case], name: PathLike) -> list[Case]:
    """The cases with this name or path."""
    posix, path = Path(name).as_posix(), _absolute(name)
    return [case for case in cases if case.name == posix or case.path == path]


def _several(given: Any) -> list[str]:
    items = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(item) for item in items]


def _absolute(path: PathLike) -> Path:
    """Without "..", but with links kept: their names are the cases' names."""
    return Path(path).resolve() if ".." in Path(path).parts else Path(path).absolute()
