"""The files of an output folder, and what result.json says about them."""

import hashlib
import json
import os
import platform
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segfcm import io, view
from segfcm.config.resolve import with_paths
from segfcm.image import Image
from segfcm.io.folder import RECORD, staged
from segfcm.parallel import map_threads
from segfcm.progress import stage
from segfcm.version import __version__

if TYPE_CHECKING:
    from segfcm.api.result import Result

FORMAT = 1


def input_record(image: Image) -> dict[str, Any]:
    """What tells this input from any other. It holds no path, since folders name patients."""
    if (source := image.source) is None:
        content = hashlib.sha256(np.ascontiguousarray(image.array).data).hexdigest()
        return {"identity": None, "sha256": content}
    content = io.fingerprint(source.files)
    part = {"series": None if source.format == "dicom" else source.series, "volume": source.volume}
    return {"format": source.format, "identity": io.identity(source), "sha256": content, **part}


def identity_of(record: dict[str, Any]) -> list[str | None]:
    """The marks by which an earlier result counts as one of the same input."""
    # Two volumes or series of one file share its hash, but are different inputs.
    whole = record.get("volume") is None and record.get("series") is None
    return [record["identity"], record["sha256"] if whole else None]


def save_result(result: "Result", folder: Path, overwrite: bool) -> None:
    """Write every output that the settings ask for."""
    stage("Writing")
    image, settings, source = result.image, result.settings, result.job.input_record
    with staged(folder, identity_of(source), overwrite) as scratch:
        io.write_map(scratch, "labels", result.labels, image, kind="labels")
        io.write_map(scratch, "memberships", result.memberships, image, kind="memberships")
        maps = dict(result.maps)
        if "uncertainty" in settings.maps:
            maps["uncertainty"] = result.uncertainty()
        for name, array in maps.items():
            io.write_map(
                scratch, name, array, image, kind="regions" if name == "regions" else "scalar"
            )
        if settings.format == "dicom-seg":
            io.write_seg(scratch, result.labels, image, [each.name for each in result.clusters])
        view.write_overlay(scratch / "overlay.png", result)
        if settings.report:
            view.write_report(scratch / "report.html", result)
        write_record(scratch, folder, source, result, {})


def write_record(
    scratch: Path, folder: Path, source: dict[str, Any], result: "Result", changes: dict[str, Any]
) -> None:
    """Write result.json, with `changes`, for the files in `scratch`, which go to `folder`."""
    files = sorted(scratch.iterdir())
    outputs = dict(zip((file.name for file in files), map_threads(io.digest, files), strict=True))
    record = {"format": FORMAT, "input": source, "outputs": outputs, **_account(result, folder)}
    (scratch / RECORD).write_text(json.dumps(record | changes, indent=2) + "\n", "utf-8")


def _account(result: "Result", folder: Path) -> dict[str, Any]:
    def from_folder(name: str) -> str:
        path = Path(name).resolve()
        if path.drive != folder.resolve().drive:
            return name
        return Path(os.path.relpath(path, folder.resolve())).as_posix()

    libraries = {name: sys.modules[name].__version__ for name in ("numpy", "numba")}
    guidance = result.job.guidance_files
    return {
        "versions": {"segfcm": __version__, "python": platform.python_version(), **libraries},
        "settings": with_paths(result.settings.recorded(), from_folder),
        "guidance_sha256": io.fingerprint(guidance) if guidance else None,
        "shape": result.labels.shape,
        "spacing": result.image.spacing,
        "contrast": result.contrast,
        "unit": result.image.acquisition.unit,
        "clusters": [asdict(cluster) for cluster in result.clusters],
        "mean_uncertainty": result.mean_uncertainty(),
        "iterations": result.record.iterations,
        "stop_reason": result.record.stop,
        "count_scores": result.record.count_scores,
        "warnings": result.warnings,
    }
