"""What a worker does with one case."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from segfcm import io
from segfcm.api.job import Job, identity_of, plan
from segfcm.api.segment import run
from segfcm.batch.bids.derivatives import save_derivatives
from segfcm.batch.bids.names import Name, read_json
from segfcm.batch.case import Case
from segfcm.batch.ledger import stamp, stamps
from segfcm.batch.summary import Row, row_of, score_cells
from segfcm.config import Request
from segfcm.config.resolve import with_paths
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.io.folder import RECORD, check_replaceable, load_record, recover
from segfcm.parallel import limit_threads
from segfcm.version import __version__


def job_for(case: Case, asked: Request) -> Job:
    """Read a case and what is paired with it."""
    paired = {key: value for key, value in case.paired.items() if key != "truth"}
    # --series chooses among the DICOM files, and must not fail the cases of other formats.
    asked = replace(asked.choosing(**paired), stored=asked.stored | {"series"})
    if not (asked.preset or "model" in asked.chosen):
        # Each case gets its own preset, so a setting may be meant for the others only.
        asked = replace(asked, stored=frozenset(asked.chosen))
    if not case.slices and case.sidecars is None:
        return plan(case.path, asked)
    early = asked.settings()
    reading = {name: value for name, value in early.reading.items() if name != "series"}
    with limit_threads(early.threads):
        if case.sidecars is not None:
            scan = _described(io.read(case.path, **reading), case.path, case.sidecars)
            channels = {name: _described(io.read(name), Path(name)) for name in early.channel}
            return plan(scan, asked, channels)
        stacks = [each for each in io.list_series(case.slices) if case.slices[0] in each.files]
        return plan(io.read_series(stacks[case.stack], **reading), asked)


def _described(image: Image, path: Path, sidecars: Sequence[Path] = ()) -> Image:
    """A BIDS scan with what its suffix and its sidecars say of it."""
    fields = {key: value for file in sidecars for key, value in read_json(file).items()}
    return io.with_sidecar(image, fields, suffix=Name.of(path).suffix)


def files_of(job: Job) -> list[Path]:
    """The files that were read for a job."""
    return [*(job.image.source.files if job.image.source else ()), *job.auxiliary_files]


def segment_case(case: Case, asked: Request, output: Path) -> tuple[Row, dict[str, str] | None]:
    """Bring a case's result up to date.

    Returns its row, and the stamps of the files that the row depends on (None: check again).
    """
    started, folder = time.perf_counter(), output / case.name
    seen = stamps(case.sources)
    with limit_threads(asked.chosen.get("threads")):
        job = replace(job_for(case, asked), shared_folder=output)
        read = files_of(job)
        if truth := case.paired.get("truth"):
            reference = io.read_labels(truth)
            read += reference.source.files if reference.source else ()
            expected = io.align(reference, job.image, nearest=True)
        seen = stamps(read) | seen
        source = job.input_record
        kept = _kept(job, folder, source["sha256"])
        if kept is None:
            check_replaceable(folder, identity_of(source), job.settings.overwrite)
            result = run(job)
            if changed := [path for path, before in seen.items() if stamp(path) != before]:
                raise InputError(f"{changed[0]}: changed while it was in use; run the batch again")
            if case.study:
                save_derivatives(result, case, folder)
            else:
                result.save(folder)
        record, edited = kept or (json.loads((folder / RECORD).read_bytes()), [])
        notes = [f"{name} was edited, and is kept; --overwrite replaces it" for name in edited]
        row = row_of(case.name, record, [*case.notes, *notes])
        if truth:
            labels = _saved_labels(case, folder, record) if kept else result.labels
            row |= score_cells(labels.reshape(expected.shape), expected, job.image.spacing)
    row["seconds"] = None if kept else round(time.perf_counter() - started, 3)
    written = stamps(folder / name for name in (RECORD, *record["outputs"]))
    return row, None if edited else seen | written


class _Kept(NamedTuple):
    record: dict[str, Any]
    edited: list[str]


def _kept(job: Job, folder: Path, sha256: str) -> _Kept | None:
    """The result in `folder`, if it is whole and of this content, these settings and version."""
    recover(folder)
    if not folder.is_dir() or (record := load_record(folder / RECORD)) is None:
        return None

    def comparable(settings: dict[str, Any]) -> dict[str, Any]:
        return with_paths(settings, lambda name: Path(name).resolve().name)

    same = (
        record["input"].get("sha256") == sha256
        and record.get("guidance_sha256") == job.auxiliary_hash
        and record.get("versions", {}).get("segfcm") == __version__
        and comparable(record.get("settings", {})) == comparable(job.settings.recorded())
        and all((folder / name).exists() for name in record["outputs"])
    )
    if not same:
        return None
    edited = [name for name, was in record["outputs"].items() if io.digest(folder / name) != was]
    return None if edited and job.settings.overwrite else _Kept(record, edited)


def _saved_labels(case: Case, folder: Path, record: dict[str, Any]) -> Any:
    start = f"{Name.of(case.path).prefix}_dseg.nii" if case.study else "labels."
    name = next(name for name in record["outputs"] if name.startswith(start))
    return io.read_labels(folder / name).array
