"""The files at the top of a derivative data set. What a user added to them is kept."""

import json
import os
from pathlib import Path

from segfcm.batch.bids.names import DESCRIPTION, read_json
from segfcm.batch.ledger import Ledger
from segfcm.errors import InputError
from segfcm.version import __version__

SOURCE = "raw"
"""What the sidecars' BIDS URIs call the study."""

_IGNORED = ("*.csv", "*.html", "*.png", "model.json", "result.json", "extra-*")
_README = """Tissue segmentations by segfcm, which uses fuzzy c-means.

Each session has its labels (dseg), one membership map a tissue (probseg) and its brain mask.
summary.csv lists the volumes and any warnings. For research; not a medical device.
"""


def check_output(output: Path) -> None:
    """Raise `InputError` if `output` holds a data set or a batch of another kind."""
    if (output / DESCRIPTION).exists():
        match read_json(output / DESCRIPTION):
            case {"GeneratedBy": [{"Name": "segfcm"}, *_]}:
                return
        raise InputError(f"{output} is another BIDS data set; choose a new output folder with -o")
    if (output / "summary.csv").exists():
        raise InputError(f"{output} holds a batch that is not BIDS; choose a new folder with -o")


def describe(ledger: Ledger, study: Path) -> None:
    """Write or update dataset_description.json, .bidsignore and README in the output folder."""
    output = ledger.output

    def write(name: str, text: str) -> None:
        if not (output / name).exists() or (output / name).read_text("utf-8", "replace") != text:
            with ledger.replacing(output / name) as new:
                new.write_text(text, "utf-8")

    description = {"Name": "segfcm", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    earlier = read_json(output / DESCRIPTION) if (output / DESCRIPTION).exists() else {}
    makers = [{"Name": "segfcm", "Version": __version__}, *earlier.get("GeneratedBy", [])[1:]]
    links = {SOURCE: _link(study.resolve(), output.resolve())} | earlier.get("DatasetLinks", {})
    contents = description | earlier | {"GeneratedBy": makers, "DatasetLinks": links}
    write(DESCRIPTION, json.dumps(contents, indent=2, ensure_ascii=False) + "\n")

    ignore = output / ".bidsignore"
    lines = ignore.read_text("utf-8", "replace").splitlines() if ignore.exists() else []
    write(ignore.name, "".join(f"{line}\n" for line in dict.fromkeys([*lines, *_IGNORED])))
    if not any(output.glob("README*")):
        write("README", _README)


def _link(study: Path, output: Path) -> str:
    """The relative path to the study, or only its name if that path would name other folders."""
    if not output.is_relative_to(study.parent):
        return study.name
    return Path(os.path.relpath(study, output)).as_posix()
