"""What the name of a BIDS file says, and which sidecars go with it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from segfcm.errors import InputError

DESCRIPTION = "dataset_description.json"


class Name(NamedTuple):
    """The parts of a name such as sub-01_run-2_T1w.nii.gz."""

    entities: dict[str, str]
    suffix: str
    extension: str

    @classmethod
    def of(cls, path: Path) -> "Name":
        """Split the name of any file. One that is not BIDS may have no entities."""
        stem, _, extension = path.name.partition(".")
        *pairs, suffix = stem.split("_")
        return cls(dict(pair.partition("-")[::2] for pair in pairs), suffix, extension)

    @property
    def prefix(self) -> str:
        """How the names of this file's derivatives begin."""
        return "_".join(f"{key}-{label}" for key, label in self.entities.items() if key != "desc")


def read_json(path: Path) -> dict[str, Any]:
    """The contents of a sidecar or a data set's description."""
    try:
        contents = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as JSON ({error}); mend it") from error
    if not isinstance(contents, dict):
        raise InputError(f"{path}: holds no JSON object; mend it")
    return contents
