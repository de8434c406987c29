"""The settings as typed keywords. Written by scripts/generate.py. Do not edit."""

# ruff: noqa: E501

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Keywords(TypedDict, total=False):
    """None leaves a setting to the preset."""

    # fmt: off
    anchors: Mapping[Any, Any] | str | None
    """Single centres held at an intensity, as in 1=8."""
    centers: ArrayLike | None
    """First centres in the input's units, as in 8,28,38."""
    channel: Any
    """A further contrast of the same subject. Repeatable."""
    channel_weights: ArrayLike | None
    """One weight a channel, the input first."""
    clusters: int | Literal['auto'] | None
    """The number of clusters, or auto."""
    components: int | None
    """Keep at most this many principal components. By default, all."""
    contrast: Literal['t1', 't2', 'flair', 'pd', 'ct'] | None
    """The contrast of a brain slice. In a volume, the atlas tells it."""
    corrections: Any
    """Strokes in the result's labels. Each mends the patch that it lies in."""
    cutout: ArrayLike | None
    """Write this label or tissue as a mask, and a picture as a transparent PNG."""
    dab_threshold: float | None
    """The optical density that the core of a positive patch exceeds."""
    deep_model: str | None
    """The DINOv2 model of deep features: a name on the hub, or a folder."""
    denoise: Literal['none', 'gaussian', 'median', 'nlm'] | None
    """The denoising filter; nlm is non-local means."""
    denoise_width: float | None
    """The Gaussian's sigma in mm. By default it follows the noise."""
    device: Literal['cpu', 'cuda'] | None
    """Where the kernels run."""
    diameter: float | None
    """The width of a cell or nucleus in pixels. By default it is measured."""
    feature_weights: Mapping[Any, Any] | str | None
    """The weight of a block, as in lab=1,position=0.3. The default is 1."""
    features: Sequence[Literal['intensity', 'rgb', 'hsv', 'lab', 'position', 'glcm', 'wavelet', 'filter-bank', 'deep']] | str | None
    """Feature blocks, separated by commas."""
    fill_gaps: bool | None
    """Interpolate the missing slices of a series."""
    fix_centers: bool | None
    """Keep the given centres where they are."""
    flat_centers: bool | None
    """Take centres from flat voxels, so that mixed ones count little."""
    format: Literal['auto', 'dicom-seg', 'bids'] | None
    """dicom-seg adds a DICOM segmentation; bids writes a batch as derivatives."""
    glcm_levels: int | None
    """The grey levels of glcm features."""
    illumination: Literal['none', 'homomorphic', 'bias-field'] | None
    """How to correct uneven light or coil sensitivity."""
    illumination_width: float | None
    """The homomorphic filter's sigma in mm. By default it follows the size."""
    init: Literal['k-means++', 'random', 'density', 'quantum'] | None
    """The rule for the first centres."""
    lesions: bool | None
    """Find white-matter lesions on a FLAIR, or acute blood on a head CT."""
    m: float | None
    """Fuzziness: above 1, and 10 at most."""
    maps: Sequence[Literal['bias-field', 'corrected', 'uncertainty', 'structures', 'fractions']] | str | None
    """Further maps to write."""
    mask: Any
    """A mask file, or brain, body, field, foreground, none or auto."""
    max_clusters: int | None
    """The most that auto tries."""
    max_iter: int | None
    """The most iterations."""
    method: str | None
    """The fuzzy c-means variant."""
    metric: Literal['euclidean', 'cosine', 'mahalanobis'] | None
    """The distance between features."""
    min_membership: float | None
    """Drop objects whose mean membership is lower."""
    min_object: int | None
    """Drop objects of fewer voxels. By default, far below the typical."""
    min_region: int | None
    """A region of fewer voxels joins a neighbour. By default 1 in 2000, 64 at most."""
    model: Any
    """Apply this saved model instead of fitting."""
    mrf: bool | None
    """Refine the memberships with a Markov random field."""
    mrf_strength: float | None
    """The weight of the MRF. By default it follows the noise."""
    objects: ArrayLike | None
    """Number and measure the separate things of this label or tissue, or none."""
    outliers: Literal['lone', 'all', 'none'] | None
    """Which far values are clipped: single voxels, all or none."""
    overwrite: bool | None
    """Replace an edited result, or another input's."""
    polarity: Literal['auto', 'bright', 'dark'] | None
    """Whether cells are brighter or darker than their ground."""
    preset: str | PathLike[str] | None
    """A preset, a TOML pipeline or a result.json. By default the image decides."""
    priors: Any
    """A prior probability map. Repeat it for each cluster."""
    random_state: int | None
    """The seed of the random starts."""
    ranges: Mapping[Any, Any] | str | None
    """The intensities that a label may hold, as in 4=55:100."""
    regions: bool | None
    """Also write the clusters' connected regions."""
    registration: Literal['none', 'rigid'] | None
    """How channels are aligned; none trusts their headers. Brains use rigid."""
    report: bool | None
    """Also write report.html."""
    restarts: int | None
    """How many starts to try."""
    robust: bool | None
    """Weight samples so that outliers move no centre."""
    seeds: Any
    """Drawn seeds. Two kinds cut out the marked object; more teach classes."""
    series: int | str | None
    """Which series, if the input has several."""
    spacing: ArrayLike | None
    """Voxel size in mm, in array order: [z,]y,x."""
    spatial_strength: float | None
    """The weight of neighbours. By default it follows the noise."""
    split_objects: bool | None
    """Cut objects that touch apart at their necks."""
    stain: Literal['auto', 'eosin', 'dab'] | None
    """The stain beside haematoxylin."""
    superpixels: int | None
    """Cluster about this many superpixels; 0: voxels."""
    texture_refinement: bool | None
    """Cluster wide windows, then redraw the borders from narrow ones."""
    texture_scale: float | None
    """The finest detail of a texture, in mm or pixels. By default, one voxel."""
    texture_window: float | None
    """The sigma over which texture is averaged. It follows texture_scale."""
    threads: int | None
    """By default, one a core."""
    tissues: Literal['none', 'brain', 'cells', 'stains', 'body'] | None
    """The tissues that the clusters stand for. It guides and names them."""
    tol: float | None
    """Stop at this centre shift, relative to the spread."""
    volume: int | None
    """Which volume of a 4-D input, from 0."""
    whiten: bool | None
    """Scale the features by how they vary within a region, not overall."""
    window: ArrayLike | None
    """Values past this range are clipped and move no centre."""
    # fmt: on
