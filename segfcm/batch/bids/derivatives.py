"""The files of one session in a derivative data set."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from segfcm import io
from segfcm.anatomy.names import STRUCTURE_NAMES
from segfcm.api.job import identity_of
from segfcm.api.record import write_record
from segfcm.api.result import Result, write_further_files
from segfcm.batch.bids.description import SOURCE
from segfcm.batch.bids.names import Name
from segfcm.batch.case import Case
from segfcm.io.folder import staged
from segfcm.palette import hex_colour, palette, structure_palette
from segfcm.partition import Cluster
from segfcm.view.marks import LESION_ABOVE

_STANDARD = {"grey matter": ("GM", 1), "white matter": ("WM", 2), "CSF": ("CSF", 3)}
"""The abbreviation and the number of each tissue among BIDS's common image-derived labels."""


def save_derivatives(result: Result, case: Case, folder: Path) -> None:
    """Write the result of `case` into `folder` under BIDS names, all of its files or none."""
    job = result.job
    with staged(folder, identity_of(job.input_record), job.settings.overwrite) as scratch:
        write_further_files(result, scratch)
        session = _Session(result, case, scratch)
        session.rename_maps()
        session.write_tissues()
        write_record(scratch, folder, job, result, result.clusters)


class _Session:
    """Writes the maps of one result, each with its sidecar."""

    def __init__(self, result: Result, case: Case, folder: Path) -> None:
        assert case.study is not None
        self.result, self.folder, self.name = result, folder, Name.of(case.path)
        self.sources = [
            f"bids:{SOURCE}:{path.relative_to(case.study).as_posix()}"
            for path in map(Path, [case.path, *case.paired.get("channel", ())])
            if path.is_relative_to(case.study)
        ]

    def write_tissues(self) -> None:
        """Write the labels, the memberships and the mask."""
        result, clusters = self.result, self.result.clusters
        colours = palette([cluster.tissue for cluster in clusters])
        self._write("dseg", result.labels, "The cluster with the highest membership")
        rows = []
        for cluster, memberships in zip(clusters, result.memberships, strict=True):
            short, standard = _abbreviation(cluster, clusters)
            self._write(
                f"label-{short}_probseg", memberships, f"Fuzzy membership of {cluster.name}"
            )
            rows.append(
                (cluster.label, cluster.name, short, hex_colour(colours[cluster.label]), standard)
            )
            if "fractions" in result.maps:
                self._write(
                    f"label-{short}_desc-fraction_probseg",
                    result.maps["fractions"][cluster.label - 1],
                    f"The share of each voxel that {cluster.name} fills",
                )
        self._table("dseg", ("index", "name", "abbreviation", "color", "mapping"), rows)
        brain = any(cluster.tissue in _STANDARD for cluster in clusters)
        name, kind = ("brain", "Brain") if brain else ("segmented", "ROI")
        self._write(f"desc-{name}_mask", result.labels > 0, "The labelled voxels", Type=kind)

    def rename_maps(self) -> None:
        """Give the further maps their BIDS names. One that BIDS has no name for is an extra."""
        for name, array in self.result.maps.items():
            written = self.folder / f"{name}.nii.gz"
            if name == "lesions":
                self._rename(written, "label-L_probseg", "Fuzzy membership of the lesions")
                text = f"Lesion membership above {LESION_ABOVE}"
                self._write("label-L_mask", array > LESION_ABOVE, text, Type="Lesion")
            elif name == "structures":
                self._rename(written, "seg-aseg_dseg", "Brain structures, in FreeSurfer's numbers")
                colours = structure_palette()
                rows = [
                    (key, text, hex_colour(colours[key])) for key, text in STRUCTURE_NAMES.items()
                ]
                self._table("seg-aseg_dseg", ("index", "name", "color"), rows)
            elif name == "fractions":
                written.unlink()  # `write_tissues` writes one file a tissue.
            else:
                written.rename(self.folder / f"extra-{written.name}")

    def _path(self, ending: str, extension: str) -> Path:
        return self.folder / f"{self.name.prefix}_{ending}{extension}"

    def _write(self, ending: str, array: NDArray[Any], description: str, **fields: str) -> None:
        kind: Any = "scalar" if array.dtype.kind == "f" else "labels"
        io.write_map(self.folder, self._path(ending, "").name, array, self.result.image, kind=kind)
        self._sidecar(ending, description, **fields)

    def _rename(self, written: Path, ending: str, description: str) -> None:
        written.rename(self._path(ending, ".nii.gz"))
        self._sidecar(ending, description)

    def _sidecar(self, ending: str, description: str, **fields: str) -> None:
        contents = {"Description": description, "Sources": self.sources, **fields}
        contents["SpatialReference"] = self.sources[0]
        self._path(ending, ".json").write_text(json.dumps(contents, indent=2) + "\n", "utf-8")

    def _table(self, ending: str, columns: tuple[str, ...], rows: Iterable[Any]) -> None:
        with self._path(ending, ".tsv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows([columns, *rows])


def _abbreviation(cluster: Cluster, clusters: Iterable[Cluster]) -> tuple[str, int | str]:
    """The cluster's `label` entity, and its standard number if it has one."""
    if cluster.tissue in _STANDARD:
        return _STANDARD[cluster.tissue]
    shared = sum(each.name == cluster.name for each in clusters) > 1
    return re.sub(r"[^A-Za-z0-9]", "", cluster.name) + str(cluster.label) * shared, "n/a"
