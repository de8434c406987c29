"""The result that users get: a partition that can also be shown and saved."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from segfcm import pipeline
from segfcm.api.saving import save_result
from segfcm.config import Settings
from segfcm.image import Image
from segfcm.parallel import limit_threads
from segfcm.partition import Cluster, Partition

if TYPE_CHECKING:
    from segfcm.api.job import Job


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Partition):
    """Labels, memberships and centres, with the image and the settings that gave them."""

    job: "Job" = field(repr=False)

    @property
    def image(self) -> Image:
        return self.job.image

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @cached_property
    def clusters(self) -> tuple[Cluster, ...]:
        """Each cluster's label, tissue, centre and size."""
        return self.describe(self.image.geometry)

    def stages(self) -> dict[str, NDArray[np.float32]]:
        """The "input", and the image once "denoised" and "corrected", computed again."""
        with limit_threads(self.settings.threads):
            return pipeline.stages(self.image, self.settings, self.job.guidance, self.model)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool | None = None) -> Path:
        """Write the output files into `folder`, all of them or none, and return it.

        An earlier result of the same input is replaced; any other needs `overwrite`.
        """
        overwrite = self.settings.overwrite if overwrite is None else overwrite
        with limit_threads(self.settings.threads):
            save_result(self, Path(folder), overwrite)
        return Path(folder)

    def save_model(self, path: str | os.PathLike[str]) -> Path:
        """Write the model as JSON. `model=path` applies it to other images."""
        from segfcm.api.models import save_model

        return save_model(path, self.model, self.settings)

    def plot(self, kind: str = "overlay", **options: Any) -> Any:
        """Draw the result with matplotlib and return the axes. See `segfcm.view.plot`."""
        from segfcm import view

        return view.plot(self, kind, **options)

    def explore(self) -> Any:
        """An interactive viewer for a notebook. It needs the `notebook` extra."""
        from segfcm import view

        return view.explore(self)

    def _repr_html_(self) -> str:
        from segfcm import view

        return view.notebook_html(self)
