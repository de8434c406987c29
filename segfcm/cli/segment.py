"""`segfcm INPUT`: segment one image."""

from pathlib import Path
from typing import TYPE_CHECKING

from segfcm.cli.console import say, showing_progress, table
from segfcm.cli.flags import Parser, requested
from segfcm.config import Request
from segfcm.version import __version__

if TYPE_CHECKING:
    from segfcm.api import Result

_DESCRIPTION = """Segment an image by fuzzy c-means into labels and soft memberships.

  segfcm brain.dcm --clusters 3
  segfcm batch DIR -o OUT         segment every image under a folder
  segfcm score LABELS TRUTH       compare two label maps
  segfcm info INPUT               show what a file or folder holds"""


def run(words: list[str]) -> int:
    parser = Parser("", _DESCRIPTION, usage="segfcm INPUT [-o DIR] [options]")
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="A file, or a folder with one DICOM series. Several inputs are a batch.",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="By default, <stem>_segfcm."
    )
    parser.add_argument("--version", action="version", version=f"segfcm {__version__}")
    parser.add_settings()
    flags = parser.parse_intermixed_args(words)
    asked, (path, *others) = requested(flags), flags.inputs
    if others:
        from segfcm.cli.batch import run_several

        return run_several(flags.inputs, flags.output or Path("batch_segfcm"), asked)
    folder = flags.output or Path(f"{_stem(path)}_segfcm")
    if any((path / marker).is_file() for marker in ("zarr.json", ".zarray", ".zgroup")):
        from segfcm.cli.batch import run_blockwise

        return run_blockwise(path, folder, asked)
    with showing_progress():
        result = _segment(path, folder, asked)
    _summarise(result, asked)
    say(f"Saved to {folder}")
    return 0


def _stem(path: Path) -> str:
    name = path.absolute().name if path.name != ".." else path.resolve().name
    if name.lower().endswith(".gz"):
        name = name[:-3]
    # DICOM files are often named by a UID, whose last number is no extension.
    return name if path.is_dir() or Path(name).suffix[1:].isdigit() else Path(name).stem


def _segment(path: Path, folder: Path, asked: Request) -> "Result":
    from segfcm.api import plan
    from segfcm.api.saving import identity_of
    from segfcm.io.folder import check_replaceable

    job = plan(path, asked)
    check_replaceable(folder, identity_of(job.input_record), job.settings.overwrite)
    result = job.run()
    result.save(folder)
    return result


def _summarise(result: "Result", asked: Request) -> None:
    image, preset, clusters = result.image, result.settings.preset, result.clusters
    say(f"Preset: {preset}" + (f" ({result.contrast})" if result.contrast else ""))
    if preset == "scan" and image.medical and "preset" not in asked.chosen:
        say("For brain tissues in a head scan, add --preset brain-mr or --preset brain-ct.")
    unit, total = image.acquisition.unit, sum(cluster.count for cluster in clusters)
    columns = {
        "label": [str(cluster.label) for cluster in clusters],
        "tissue": [cluster.tissue or "" for cluster in clusters],
        f"centre ({unit})" if unit else "centre": [
            ", ".join(f"{value:.4g}" for value in cluster.center[:4])
            + ", ..." * (len(cluster.center) > 4)
            for cluster in clusters
        ],
        "pixels" if image.ndim == 2 else "voxels": [f"{cluster.count:,}" for cluster in clusters],
        "share": [f"{cluster.count / total:.1%}" for cluster in clusters],
        clusters[0].size_unit or "": [
            f"{size:,.1f}" if size >= 10 else f"{size:.3g}"
            for cluster in clusters
            if (size := cluster.size) is not None
        ],
    }
    shown = [[title, *cells] for title, cells in columns.items() if any(cells)]
    table(list(zip(*shown, strict=True)), left=2 if result.tissues else 1)
    for warning in result.warnings:
        say(f"Note: {warning}")
