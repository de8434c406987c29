"""The result that users get: a partition that can also be shown and saved."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm import io, view
from segfcm.api.job import Job, identity_of
from segfcm.api.models import save_model
from segfcm.api.record import write_record
from segfcm.api.strokes import write_strokes
from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.image import Image
from segfcm.io.folder import staged
from segfcm.parallel import limit_threads
from segfcm.partition import Cluster, Partition, cluster_table
from segfcm.pipeline.objects import cutout_opacity
from segfcm.pipeline.outputs import OUTPUTS
from segfcm.pipeline.run import stage_images
from segfcm.progress import stage


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Partition):
    """A segmentation, with the image and the settings that gave it.

    Attributes
    ----------
    labels : ndarray of uint8, shape ([z,] y, x)
        0 outside the mask. The labels ascend with intensity or lightness, but seeds keep their
        number.
    memberships : ndarray of float32, shape (clusters, [z,] y, x)
        They sum to 1 inside the mask, and the labels are their argmax.
    centers : ndarray, shape (clusters, channels)
        The median input under each label, or its mean colour.
    clusters : tuple of Cluster
        Each cluster's `label`, `tissue`, `center`, `count` and `size`.
    maps, tables, measures : dict
        What was asked for beyond the labels, by name.
    seeds, corrections : ndarray of uint8, or None
        The strokes that were given, as labels, with 0 where nothing is drawn.
    warnings : tuple of str
        What the user should know of this result.
    model : Model
        The fit. Pass it as `model=` to segment a like image in the same way.
    """

    job: Job = field(repr=False)

    @property
    def image(self) -> Image:
        return self.job.image

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @cached_property
    def clusters(self) -> tuple[Cluster, ...]:
        return cluster_table(self, self.image.geometry)

    def stages(self) -> dict[str, NDArray[np.float32]]:
        """Compute the image after each preprocessing stage again.

        Returns
        -------
        dict of ndarray
            "input", and "denoised" and "corrected" if those stages ran, in the input's units.
        """
        with limit_threads(self.settings.threads):
            return stage_images(self.image, self.settings, self.job.auxiliary, self.model)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool | None = None) -> Path:
        """Write the output files, all of them or none.

        Parameters
        ----------
        folder : str or Path
            An unedited result of the same input in it is replaced.
        overwrite : bool, optional
            Also replace an edited result, or another input's. By default, as in the settings.

        Returns
        -------
        Path
            The folder.
        """
        stage("Writing")
        folder, job = Path(folder), self.job
        overwrite = job.settings.overwrite if overwrite is None else overwrite
        identity = identity_of(job.input_record)
        with limit_threads(job.settings.threads), staged(folder, identity, overwrite) as scratch:
            tissues = [each.tissue for each in self.clusters]
            io.write_map(scratch, "labels", self.labels, job.image, kind="labels", tissues=tissues)
            io.write_map(scratch, "memberships", self.memberships, job.image, kind="memberships")
            write_further_files(self, scratch)
            settings = write_strokes(scratch, folder, self, job.image, job.settings)
            write_record(scratch, folder, job, self, self.clusters, settings)
        return folder

    def save_model(self, path: str | os.PathLike[str]) -> Path:
        """Write the model as JSON, for `model=path` or `--model`.

        Parameters
        ----------
        path : str or Path
            An earlier model there is replaced, but no other kind of file.

        Returns
        -------
        Path
        """
        return save_model(path, self.model, overwrite=self.settings.overwrite)

    def to_nibabel(self, name: str = "labels") -> Any:
        """Convert a map to a nibabel image on the input's grid.

        Parameters
        ----------
        name : str
            "labels", "memberships", or a key of `maps`.

        Returns
        -------
        nibabel.Nifti1Image
            Shape (x, y, z), and a fourth axis for the memberships.
        """
        array, kind = self._map(name)
        return io.to_nibabel(array, self.image, kind=kind)

    def to_simpleitk(self, name: str = "labels") -> Any:
        """Convert a map to a SimpleITK image on the input's grid.

        Parameters
        ----------
        name : str
            "labels", "memberships", or a key of `maps`.

        Returns
        -------
        SimpleITK.Image
            The memberships are a vector image.
        """
        array, kind = self._map(name)
        return io.to_simpleitk(array, self.image, kind=kind)

    def _map(self, name: str) -> tuple[NDArray[Any], Any]:
        """A map and its kind."""
        if name in ("labels", "memberships"):
            return getattr(self, name), name
        if name not in self.maps:
            known = ", ".join(["labels", "memberships", *self.maps])
            raise InputError(f"this result has no map {name!r}, only {known}")
        return self.maps[name], OUTPUTS[name].kind if name in OUTPUTS else "scalar"

    def plot(self, kind: str = "overlay", **options: Any) -> Any:
        """Draw the result with matplotlib.

        Parameters
        ----------
        kind : str
            Which figure. `segfcm.view.plot` lists the kinds and their `options`.

        Returns
        -------
        matplotlib.axes.Axes or an array of them
        """
        return view.plot(self, kind, **options)

    def explore(self) -> Any:
        """Return an interactive viewer for a notebook. It needs the `notebook` extra."""
        return view.explore(self)

    def _repr_html_(self) -> str:
        return view.notebook_html(self)


def write_further_files(result: Result, folder: Path) -> None:
    """Write all but the labels, the memberships and result.json."""
    image = result.image
    for name in result.maps:
        array, kind = result._map(name)
        io.write_map(folder, name, array, image, kind=kind)
    for name, table in result.tables.items():
        from segfcm.objects import table_csv

        (folder / f"{name}.csv").write_text(table_csv(table), "utf-8-sig", newline="")
    if result.settings.cutout and image.ndim == 2 and (image.colour or image.channels == 1):
        io.write_cutout(folder, "cutout_picture", cutout_opacity(result, result.settings), image)
    if result.settings.format == "dicom-seg":
        labels, names = result.labels, [each.name for each in result.clusters]
        if "lesions" in result.maps:  # A viewer would otherwise show a bleed as grey matter.
            names.append("lesions")
            labels = np.where(result.maps["lesions"] > 0.5, np.uint8(len(names)), labels)
        io.write_seg(folder, labels, image, names)
    view.write_overlay(folder / "overlay.png", result)
    if result.settings.report:
        view.write_report(folder / "report.html", result)
