"""Which cases of a batch deserve a look first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.view.words import counted, number

_LEAST_COHORT = 5
_MOST_OF_THEM = 0.8
_FAR = 4.0
"""Robust standard deviations from the cohort's median."""
_LEAST_SPREAD, _LEAST_SIZE_SPREAD = 0.01, 0.03
"""So that a slight difference does not stand out among cases that are nearly equal."""
_IMPLAUSIBLE = 1e6
"""The severity of volumes that no brain has. They come before any that are only unusual."""


@dataclass(eq=False)
class Figures:
    """What a result.json says of a case, and what is unusual about it."""

    preset: str
    dimensions: int
    names: tuple[str, ...]
    sizes: tuple[float, ...]
    """In `unit`, or as counts where that is None."""
    unit: str | None
    uncertainty: float
    converged: bool
    fixed_labels: bool = True
    """Whether a label means the same in other cases: it names a tissue, or a model gave it."""
    measures: dict[str, float] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    severity: float = 0.0

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Figures":
        """Read the contents of a result.json."""
        clusters, settings = record["clusters"], record["settings"]
        unit = clusters[0]["size_unit"]
        # Sorted by name where there are names, since tissues are numbered by their intensity.
        clusters = sorted(clusters, key=lambda each: (each["tissue"] or "~").casefold())
        return cls(
            settings["preset"],
            len(record["shape"]),
            tuple(each["tissue"] or f"cluster {each['label']}" for each in clusters),
            tuple(float(each["size" if unit else "count"]) for each in clusters),
            unit,
            float(record["mean_uncertainty"]),
            record["stop_reason"] != "max_iter",
            record["stop_reason"] == "given" or all(each["tissue"] for each in clusters),
            {name: float(value) for name, value in record.get("measures", {}).items()},
        )

    @property
    def shares(self) -> list[float]:
        """Each cluster's share of the mask."""
        total = sum(self.sizes) or 1
        return [size / total for size in self.sizes]

    def note(self, finding: str, severity: float) -> None:
        """Add a finding. The most severe one decides the case's place in the index."""
        self.findings.append(finding)
        self.severity = max(self.severity, severity)


def review(cases: list[Figures]) -> list[Figures]:
    """Note what is unusual in each case. Return the cohort that most belong to, if there is one."""
    cohorts = defaultdict(list)
    for case in cases:
        cohorts[case.preset, case.dimensions, case.names, case.unit].append(case)
        if not case.converged:
            case.note("did not converge", 2 * _FAR)
        for finding in _implausible(case):
            case.note(finding, _IMPLAUSIBLE)
    main = max(cohorts.values(), key=len, default=[])
    if len(main) < _MOST_OF_THEM * len(cases):
        main = []
    for cohort in cohorts.values():
        # Wrong cases stay out of the median, or many of them would become the norm.
        plausible = [case for case in cohort if case.severity < _IMPLAUSIBLE]
        if len(plausible) >= _LEAST_COHORT:
            _compare(plausible)
        elif len(cohort) < _LEAST_COHORT <= len(main) and main[0].fixed_labels:
            for case in cohort:
                case.note(f"unlike the rest: {_difference(case, main[0])}", 2 * _FAR)
    return main


def _compare(cohort: list[Figures]) -> None:
    fixed_labels, unit = all(case.fixed_labels for case in cohort), cohort[0].unit
    # The volume of the mask does not depend on what the labels mean.
    if unit == "mL" or (unit and fixed_labels):
        totals = np.array([sum(case.sizes) for case in cohort])
        scores, usual = _scores(totals, _LEAST_SIZE_SPREAD * np.median(totals))
        for at in np.flatnonzero(np.abs(scores) > _FAR):
            finding = f"total {number(totals[at])} {unit}, usually {number(usual)}"
            cohort[at].note(finding, abs(scores[at]))
    if not fixed_labels:
        return
    shares = np.array([case.shares for case in cohort])
    scores, usual = _scores(shares, _LEAST_SPREAD)
    # Shares sum to one, so one that is off moves the others. Only the furthest is reported.
    for case, own, far in zip(cohort, shares, np.abs(scores), strict=True):
        if far[k := int(far.argmax())] > _FAR:
            case.note(f"{case.names[k]} is {own[k]:.0%}, usually {usual[k]:.0%}", far[k])
    scores, usual = _scores([case.uncertainty for case in cohort], _LEAST_SPREAD)
    for at in np.flatnonzero(scores > _FAR):
        finding = f"uncertainty {cohort[at].uncertainty:.2f}, usually {usual:.2f}"
        cohort[at].note(finding, scores[at])


def _scores(values: ArrayLike, least_spread: Any) -> tuple[NDArray[np.float64], Any]:
    """Robust z-scores along the first axis, and the median."""
    median = np.median(np.asarray(values), axis=0)
    deviations = values - median
    spread = np.maximum(1.4826 * np.median(np.abs(deviations), axis=0), least_spread)
    return deviations / spread, median


def _difference(case: Figures, usual: Figures) -> str:
    if case.dimensions != usual.dimensions:
        return f"{case.dimensions}-D"
    if case.preset != usual.preset:
        return f"preset {case.preset}"
    if len(case.names) != len(usual.names):
        return counted(len(case.names), "cluster")
    if case.unit != usual.unit:
        return "known spacing" if case.unit else "no spacing"
    return ", ".join(case.names)


def _implausible(case: Figures) -> Iterator[str]:
    """What is outside the wide range of whole brains, whatever the rest of the batch is like.

    The limits are tighter than those at which a run warns, since a flag only asks for a look.
    """
    if case.unit != "mL" or case.names != ("CSF", "grey matter", "white matter"):
        return
    csf, grey, white = case.shares
    if not 750 <= sum(case.sizes) <= 2200:
        yield f"total {number(sum(case.sizes))} mL, where a brain has 750 to 2,200"
    if csf > 0.4:
        yield f"CSF is {csf:.0%}, where a brain has under 40%"
    if not 0.75 * white <= grey <= 2.5 * white:
        yield f"grey matter is {grey:.0%} and white matter {white:.0%}, unlike a brain's"
