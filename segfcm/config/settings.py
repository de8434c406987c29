"""Every setting, with its default, its range and its help text."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator

from segfcm.config.features import FeatureSettings
from segfcm.config.group import File, Files, Group, Interval, Items, Pairs, Word, word
from segfcm.config.objects import KNOWN_CLASSES, MicroscopySettings, ObjectSettings
from segfcm.config.regions import RegionSettings
from segfcm.config.solver import MOST_CLUSTERS, SolverSettings
from segfcm.methods import METHODS

MASK_WORDS = ("auto", "body", "brain", "field", "foreground", "none")
RUNNING_KEYS = {"overwrite", "threads", "device"}
"""The settings that change no output."""

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]


class InputSettings(Group):
    """Input"""

    preset: str = Field(
        "scan",
        description="A preset, a TOML pipeline or a result.json. By default the image decides.",
    )
    series: int | str | None = Field(None, description="Which series, if the input has several.")
    volume: int | None = Field(None, ge=0, description="Which volume of a 4-D input, from 0.")
    spacing: Items[PositiveFloat] | None = Field(
        None, description="Voxel size in mm, in array order: [z,]y,x."
    )
    fill_gaps: bool = Field(False, description="Interpolate the missing slices of a series.")
    mask: File = Field(
        "auto", description="A mask file, or brain, body, field, foreground, none or auto."
    )
    channel: Files = Field((), description="A further contrast of the same subject. Repeatable.")
    registration: Word[Literal["none", "rigid"]] = Field(
        "none", description="How channels are aligned; none trusts their headers. Brains use rigid."
    )
    channel_weights: Items[PositiveFloat] | None = Field(
        None, description="One weight a channel, the input first."
    )
    contrast: Word[Literal["t1", "t2", "flair", "pd", "ct"]] | None = Field(
        None, description="The contrast of a brain slice. In a volume, the atlas tells it."
    )

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords for `io.read`."""
        return {name: getattr(self, name) for name in ("series", "volume", "spacing", "fill_gaps")}

    @field_validator("mask")
    @classmethod
    def _mask_word(cls, mask: str) -> str:
        return word(mask) if word(mask) in MASK_WORDS else mask


class PreprocessSettings(Group):
    """Preprocessing"""

    window: Interval | None = Field(
        None, description="Values past this range are clipped and move no centre."
    )
    outliers: Word[Literal["lone", "all", "none"]] = Field(
        "lone", description="Which far values are clipped: single voxels, all or none."
    )
    denoise: Word[Literal["none", "gaussian", "median", "nlm"]] = Field(
        "nlm", description="The denoising filter; nlm is non-local means."
    )
    denoise_width: PositiveFloat | None = Field(
        None, description="The Gaussian's sigma in mm. By default it follows the noise."
    )
    illumination: Word[Literal["none", "homomorphic", "bias-field"]] = Field(
        "none", description="How to correct uneven light or coil sensitivity."
    )
    illumination_width: PositiveFloat | None = Field(
        None, description="The homomorphic filter's sigma in mm. By default it follows the size."
    )


class ClusterSettings(Group):
    """Clustering"""

    clusters: Word[Annotated[int, Field(ge=2, le=MOST_CLUSTERS)] | Literal["auto"]] = Field(
        "auto", description="The number of clusters, or auto."
    )
    tissues: Word[Literal["none", "brain", "cells", "stains", "body"]] = Field(
        "none", description="The tissues that the clusters stand for. It guides and names them."
    )
    method: Word[MethodName] = Field("spatial", description="The fuzzy c-means variant.")
    spatial_strength: float | None = Field(
        None, ge=0, le=1e6, description="The weight of neighbours. By default it follows the noise."
    )
    mrf: bool = Field(False, description="Refine the memberships with a Markov random field.")
    mrf_strength: float | None = Field(
        None, ge=0, le=20, description="The weight of the MRF. By default it follows the noise."
    )
    flat_centers: bool = Field(
        False, description="Take centres from flat voxels, so that mixed ones count little."
    )


class ConstraintSettings(Group):
    """Prior knowledge"""

    centers: Items[Items[float]] | None = Field(
        None, description="First centres in the input's units, as in 8,28,38."
    )
    fix_centers: bool = Field(False, description="Keep the given centres where they are.")
    anchors: Pairs[dict[Annotated[int, Field(ge=1)], float]] = Field(
        {}, description="Single centres held at an intensity, as in 1=8."
    )
    ranges: Pairs[dict[Annotated[int, Field(ge=1)], Interval]] = Field(
        {}, description="The intensities that a label may hold, as in 4=55:100."
    )
    priors: Files = Field((), description="A prior probability map. Repeat it for each cluster.")
    seeds: File | None = Field(
        None, description="Drawn seeds. Two kinds cut out the marked object; more teach classes."
    )
    corrections: File | None = Field(
        None, description="Strokes in the result's labels. Each mends the patch that it lies in."
    )
    model: File | None = Field(None, description="Apply this saved model instead of fitting.")


class OutputSettings(Group):
    """Output and running"""

    format: Word[Literal["auto", "dicom-seg", "bids"]] = Field(
        "auto",
        description="dicom-seg adds a DICOM segmentation; bids writes a batch as derivatives.",
    )
    maps: Items[
        Word[Literal["bias-field", "corrected", "uncertainty", "structures", "fractions"]]
    ] = Field((), description="Further maps to write.")
    lesions: bool = Field(
        False, description="Find white-matter lesions on a FLAIR, or acute blood on a head CT."
    )
    report: bool = Field(False, description="Also write report.html.")
    overwrite: bool = Field(False, description="Replace an edited result, or another input's.")
    threads: int | None = Field(None, ge=1, description="By default, one a core.")
    device: Word[Literal["cpu", "cuda"]] = Field("cpu", description="Where the kernels run.")


class Settings(
    OutputSettings,
    ObjectSettings,
    MicroscopySettings,
    ConstraintSettings,
    SolverSettings,
    ClusterSettings,
    RegionSettings,
    FeatureSettings,
    PreprocessSettings,
    InputSettings,
):
    """All settings of one run. `segfcm --help` lists them."""

    @property
    def plain_intensity(self) -> bool:
        """Whether the features are the channels themselves."""
        reshaped = self.whiten or self.components or self.texture_refinement or self.superpixels
        return (
            self.features == ("intensity",) and not reshaped and self.tissues not in KNOWN_CLASSES
        )

    @property
    def intensity_centers(self) -> bool:
        """Whether the fitted centres are intensities."""
        return self.plain_intensity and self.metric != "cosine"

    def recorded(self) -> dict[str, Any]:
        """The settings that decide the outputs, as result.json holds them."""
        return self.model_dump(mode="json", exclude=RUNNING_KEYS)
