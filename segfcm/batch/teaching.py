"""Fitting one model for a batch: which cases it learns from, and in what steps."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

from segfcm.batch.case import Case
from segfcm.batch.ledger import stamps
from segfcm.batch.workers import by_name, completed
from segfcm.config import Request
from segfcm.errors import InputError
from segfcm.progress import stage

_STEPS = "segfcm.batch.cohort"
_MOST_CASES, _MOST_REFERENCES, _ORDERING_CASES = 256, 16, 8
_SAMPLES = 1 << 19


def fit_model(
    executor: Executor, cases: Sequence[Case], asked: Request
) -> tuple[str, dict[str, str]]:
    """The text of the model file, and the stamps of the files that it was fitted on.

    A case that fails adds nothing here; it is reported when the model is applied to it.
    """
    cases = _spread(cases, _MOST_CASES)
    seen = stamps(path for case in cases for path in case.sources)

    def once(step: str, *arguments: Any) -> Any:
        return executor.submit(by_name(_STEPS, step), *arguments).result()

    def each(step: str, some: Sequence[Case], *arguments: Any) -> list[tuple[Case, Any]]:
        outcomes = completed(executor, by_name(_STEPS, step), some, asked, *arguments)
        good = [pair for pair in outcomes if not isinstance(pair[1], BaseException)]
        return sorted(good, key=lambda pair: pair[0].name)

    stage("Fitting the model")
    errors = []
    for case in _spread(cases, _MOST_REFERENCES):
        try:
            reference, read = once("fit_one", case, asked)
            break
        except InputError as error:
            errors.append(error)
    else:
        raise type(errors[0])(f"no model could be fitted: {errors[0]}")
    measures = []
    if len(cases) > 1:
        stage(f"Sampling {len(cases):,} cases for the model")
        if not (sampled := each("sample", cases, reference, _SAMPLES // len(cases))):
            raise InputError("no case could be sampled for the model; run without --cohort")
        read = {path: mark for _, (_, marks) in sampled for path, mark in marks.items()}
        reference = once("fit_pooled", reference, [samples for _, (samples, _) in sampled])
        # Where centres are intensities, one case tells their order.
        count = 1 if reference.settings.features == ("intensity",) else _ORDERING_CASES
        measured = each("measure", _spread([case for case, _ in sampled], count), reference)
        measures = [outcome for _, outcome in measured]
    return once("finished", reference, measures), read | seen


def _spread(cases: Sequence[Case], most: int) -> list[Case]:
    count = min(len(cases), most)
    return [cases[at * len(cases) // count] for at in range(count)]
