"""`segfcm INPUT`: segment one image."""

from pathlib import Path
from typing import TYPE_CHECKING

from segfcm.cli.console import say, showing_progress
from segfcm.cli.flags import Parser, requested
from segfcm.cli.summary import summarise
from segfcm.config import Request
from segfcm.version import __version__

if TYPE_CHECKING:
    from segfcm.api.result import Result

_DESCRIPTION = """Segment an image by fuzzy c-means into labels and soft memberships.

  segfcm brain.dcm --clusters 3
  segfcm batch DIR -o OUT         segment every image under a folder
  segfcm score LABELS TRUTH       compare two label maps
  segfcm info INPUT               show what a file or folder holds
  segfcm compile                  compile every kernel now, as for a container image"""


def run(words: list[str]) -> int:
    parser = Parser("", _DESCRIPTION, usage="segfcm INPUT [-o DIR] [options]")
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="A file, or a folder of one series or of numbered slices. Several inputs are a batch.",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="By default, <stem>_segfcm."
    )
    parser.add_argument("--version", action="version", version=f"segfcm {__version__}")
    parser.add_settings()
    flags = parser.parse_with_inputs(words)
    asked, (path, *others) = requested(flags), flags.inputs
    if others:
        from segfcm.cli.batch import run_several

        return run_several(flags.inputs, flags.output or Path("batch_segfcm"), asked)
    folder = flags.output or Path(f"{_stem(path)}_segfcm")
    with showing_progress():
        result = _segment(path, folder, asked)
    summarise(result)
    say(f"Saved to {folder}")
    return 0


def _stem(path: Path) -> str:
    name = path.absolute().name if path.name != ".." else path.resolve().name
    if name.lower().endswith(".gz"):
        name = name[:-3]
    # DICOM files are often named by a UID, whose last number is no extension.
    return name if path.is_dir() or Path(name).suffix[1:].isdigit() else Path(name).stem


def _segment(path: Path, folder: Path, asked: Request) -> "Result":
    from segfcm.api import segment
    from segfcm.api.job import identity_of, plan
    from segfcm.io.folder import check_replaceable
    from segfcm.io.zarr import MARKERS

    if any((path / marker).is_file() for marker in MARKERS):
        from segfcm.blockwise.run import run_blockwise

        return run_blockwise(path, folder, asked)
    job = plan(path, asked)
    check_replaceable(folder, identity_of(job.input_record), job.settings.overwrite)
    result = segment.run(job)
    result.save(folder)
    return result
