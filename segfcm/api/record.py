"""result.json: what a run was given, what it found, and which files it wrote."""

import json
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from segfcm import io
from segfcm.api.job import Job
from segfcm.config import Settings
from segfcm.config.resolve import with_paths
from segfcm.io.folder import RECORD
from segfcm.parallel import map_threads
from segfcm.partition import Cluster, Partition
from segfcm.version import __version__

FORMAT = 1


def write_record(
    scratch: Path,
    folder: Path,
    job: Job,
    partition: Partition,
    clusters: Sequence[Cluster],
    settings: Settings | None = None,
    **overruled: Any,
) -> None:
    """Write result.json for the files in `scratch`, which will become `folder`."""

    def from_folder(name: str) -> str:
        path = Path(name).resolve()
        if job.shared_folder and not path.is_relative_to(job.shared_folder.resolve()):
            return path.name
        if path.drive != folder.resolve().drive:
            return name
        return Path(os.path.relpath(path, folder.resolve())).as_posix()

    files = sorted(scratch.iterdir())
    # A store's many files keep the threads busy by themselves.
    stores = any(file.is_dir() for file in files)
    digests = [*map(io.digest, files)] if stores else map_threads(io.digest, files)
    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "numba")}
    record = {
        "format": FORMAT,
        "input": overruled.get("input") or job.input_record,
        "outputs": {file.name: digest for file, digest in zip(files, digests, strict=True)},
        "versions": {"segfcm": __version__, "python": platform.python_version(), **libraries},
        "settings": with_paths((settings or job.settings).recorded(), from_folder),
        "guidance_sha256": job.auxiliary_hash,
        "shape": partition.labels.shape,
        "spacing": job.image.spacing,
        "contrast": partition.contrast,
        "unit": job.image.acquisition.unit,
        "clusters": [asdict(cluster) for cluster in clusters],
        "measures": partition.measures,
        "mean_uncertainty": partition.mean_uncertainty(),
        "iterations": partition.record.iterations,
        "stop_reason": partition.record.stop,
        "final_shift": partition.record.shift,
        "count_scores": partition.record.count_scores,
        "warnings": partition.warnings,
    }
    (scratch / RECORD).write_text(json.dumps(record | overruled, indent=2) + "\n", "utf-8")
