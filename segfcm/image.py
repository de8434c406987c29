"""An image in memory: its values, where they lie in the world, and what its header says."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

MedicalFormat = Literal["dicom", "nifti", "mgh", "minc", "parrec", "nrrd", "mha"]
Format = MedicalFormat | Literal["tiff", "png", "jpeg", "bmp", "picture", "slices", "npy", "zarr"]
"""Any other format that Pillow reads is "picture"; a folder of numbered ones is "slices"."""
Contrast = Literal["T1", "T2", "FLAIR", "PD"]


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where the voxels lie."""

    affine: NDArray[np.float64] = field(default_factory=lambda: np.eye(4))
    """4 x 4, from the (x, y, z) index to RAS mm."""
    calibrated: bool = False
    """Whether the lengths in `affine` are real millimetres."""
    oriented: bool = False
    """Whether the directions in `affine` are the patient's."""

    @classmethod
    def from_spacing(cls, spacing: tuple[float, ...]) -> "Geometry":
        """An axis-aligned grid, from `spacing` in array order."""
        return cls(np.diag([*spacing[::-1], 1.0, 1.0][:4]), calibrated=True)

    def steps(self, ndim: int) -> tuple[float, ...]:
        """The distance between neighbouring voxels along each array axis."""
        return tuple(np.linalg.norm(self.affine[:3, :ndim], axis=0)[::-1].tolist())

    def voxel_size(self, ndim: int) -> float:
        """The area of a pixel or the volume of a voxel, also on a sheared grid."""
        axes = self.affine[:3, :ndim]
        return float(np.sqrt(np.linalg.det(axes.T @ axes)))


@dataclass(frozen=True)
class Acquisition:
    """What the header establishes about the scan. It holds nothing about the patient."""

    modality: str | None = None
    """As DICOM names it: "CT", "MR", ..."""
    contrast: Contrast | None = None
    structural_head: bool = False
    """A head scan that is no projection, localizer, angiogram, diffusion or functional image."""
    unit: str | None = None
    inverted: bool = False
    """Low values are drawn white (MONOCHROME1)."""


@dataclass(frozen=True, eq=False)
class Source:
    """The files that an image was read from."""

    path: Path
    """For an object of another library, a stand-in such as "<nibabel image>"."""
    files: tuple[Path, ...]
    """Empty for an object of another library, and for a Zarr store."""
    format: Format
    series: str | None = None
    volume: int | None = None
    native: Any = field(default=None, repr=False)
    """What this format's writer needs, such as a NIfTI header. Only `segfcm.io` looks inside."""

    @property
    def in_memory(self) -> bool:
        """Whether the image was an object of another library."""
        return not self.files and self.format != "zarr"


@dataclass(frozen=True, eq=False)
class Image:
    """A 2-D or 3-D image in real-world values."""

    array: NDArray[Any] = field(repr=False)
    """Shape ([z,] y, x[, channel]); the last axis is there only if `channels` > 1."""
    channels: int = 1
    geometry: Geometry = field(default_factory=Geometry)
    colour: bool = False
    """Whether the channels are red, green and blue."""
    valid: NDArray[np.bool_] | None = field(default=None, repr=False)
    """False on padding and transparent pixels; None if there are none."""
    acquisition: Acquisition = Acquisition()
    source: Source | None = None
    notes: tuple[str, ...] = ()
    """What the reader did or found that the user should know."""
    opacity: NDArray[Any] | None = field(default=None, repr=False)
    """The alpha samples as stored, in the shape of the grid; None if there are none."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the grid, without channels."""
        return self.array.shape[:-1] if self.channels > 1 else self.array.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def first_channel(self) -> NDArray[Any]:
        """The values of channel 0, in the shape of the grid."""
        return self.array[..., 0] if self.channels > 1 else self.array

    @property
    def affine(self) -> NDArray[np.float64]:
        """4 x 4, from the (x, y, z) index to RAS mm."""
        return self.geometry.affine

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """Millimetres along each array axis; None if unknown."""
        return self.geometry.steps(self.ndim) if self.geometry.calibrated else None

    @property
    def medical(self) -> bool:
        """Whether it came in a medical format, where an empty surround is not the subject."""
        return self.source is not None and self.source.format in get_args(MedicalFormat)
