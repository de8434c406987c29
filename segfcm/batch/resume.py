"""Which cases, and whether the model, can be taken over from an earlier run unopened."""

from collections.abc import Sequence
from typing import Any

from segfcm.batch.case import Case
from segfcm.batch.ledger import Ledger, key_of, unchanged, without_paths
from segfcm.batch.summary import Row
from segfcm.config import Request
from segfcm.config.settings import RUNNING_KEYS


class Resume:
    """The ledger's entries for one request. An entry holds while its files keep their stamps."""

    def __init__(self, ledger: Ledger, asked: Request) -> None:
        chosen = {key: value for key, value in asked.chosen.items() if key not in RUNNING_KEYS}
        self._ledger, self._request = ledger, key_of(ledger.output, chosen)

    def row(self, case: Case) -> Row | None:
        """The row of a case that is done and unchanged."""
        entry = self._valid(f"case {case.name}", self._key(case), [case])
        return None if entry is None else entry["row"]

    def record(self, case: Case, row: Row, seen: dict[str, str] | None) -> None:
        """Note a finished case; with `seen` None, as one to look at again."""
        name = f"case {case.name}"
        if row["seconds"] is None and (earlier := self._ledger.get(name)):
            row["seconds"] = earlier["row"]["seconds"]
        noted = without_paths(seen or {}, self._known([case]))
        self._ledger.put(name, {"key": seen and self._key(case), **noted, "row": row})

    def has_model(self, fit_cases: Sequence[Case]) -> bool:
        return self._valid("model", key_of(*map(self._key, fit_cases)), fit_cases) is not None

    def record_model(self, fit_cases: Sequence[Case], seen: dict[str, str]) -> None:
        noted = without_paths(seen, self._known(fit_cases))
        self._ledger.put("model", {"key": key_of(*map(self._key, fit_cases)), **noted})

    def _key(self, case: Case) -> str:
        return key_of(self._request, case.files, case.stack, case.paired, case.notes, case.sidecars)

    def _known(self, cases: Sequence[Case]) -> list[str]:
        """The paths that an entry need not hold, since its key is made from them."""
        paths = (path for case in cases for path in case.sources)
        return [str(self._ledger.output), *paths]

    def _valid(self, name: str, key: str, cases: Sequence[Case]) -> Any:
        entry = self._ledger.get(name)
        if not entry or entry["key"] != key:
            return None
        return entry if unchanged(entry, self._known(cases)) else None
