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

_STEPS = "segfcm.batch.cohort_steps"
_MOST_CASES, _MOST_REFERENCES = 256, 16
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

    stage("Fitting the model")
    errors = []
    for case in _spread(cases, _MOST_REFERENCES):
        try:
            reference, read = once("fit_reference", case, asked)
            break
        except InputError as error:
            errors.append(error)
    else:
        raise type(errors[0])(f"no model could be fitted: {errors[0]}")
    pools = []
    if len(cases) > 1:
        stage(f"Sampling {len(cases):,} cases for the model")
        step, size = by_name(_STEPS, "sample"), _SAMPLES // len(cases)
        outcomes = completed(executor, step, cases, asked, reference, size)
        for _, outcome in sorted(outcomes, key=lambda pair: pair[0].name):
            if not isinstance(outcome, BaseException):
                pools.append(outcome[0])
                read |= outcome[1]
        if not pools:
            raise InputError("no case could be sampled for the model; run without --cohort")
    return once("model_file", reference, pools), read | seen


def _spread(cases: Sequence[Case], most: int) -> list[Case]:
    count = min(len(cases), most)
    return [cases[at * len(cases) // count] for at in range(count)]
