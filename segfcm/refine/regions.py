"""Splitting clusters into connected regions, and absorbing the specks among them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from segfcm.config import Settings
from segfcm.errors import InputError
from segfcm.ndimage.types import Index

_SPECK_SHARE = 1 / 2000
_LARGEST_SPECK = {2: 64, 3: 8}  # By dimension. In a volume, a dozen voxels may be a lesion.


def connected_regions(
    labels: ArrayLike, min_size: int = 1, *, mask: ArrayLike | None = None
) -> NDArray[np.uint32]:
    """Number the connected regions of a label map, from the largest down.

    Voxels connect across faces, edges and corners.

    Parameters
    ----------
    labels : array_like of int, of shape ([z,] y, x)
    min_size : int
        A region of fewer voxels joins the larger neighbour with which it shares most faces.
    mask : array_like of bool, shaped like `labels`, optional

    Returns
    -------
    regions : uint32 array shaped like `labels`
        Label 0 and all outside `mask` stay 0.

    Examples
    --------
    >>> connected_regions([[1, 1, 1, 2, 2, 1]]).tolist()
    [[1, 1, 1, 2, 2, 3]]
    >>> connected_regions([[1, 1, 1, 2, 2, 1]], 2).tolist()
    [[1, 1, 1, 2, 2, 2]]
    """
    from skimage.measure import label

    labels = np.asarray(labels)
    if labels.ndim not in (2, 3) or labels.dtype.kind not in "biu":
        raise InputError(f"expected 2-D or 3-D integer labels, got {labels.dtype} {labels.shape}")
    if mask is not None and np.shape(mask) != labels.shape:
        raise InputError(f"the mask has shape {np.shape(mask)}, but the labels {labels.shape}")
    parts = label(labels if mask is None else labels * np.asarray(mask, bool))
    sizes = np.bincount(parts.reshape(-1), minlength=1)
    owner = _owners(sizes, _speck_faces(parts, sizes < min_size), min_size)
    totals = np.bincount(owner, sizes, len(sizes))
    numbers = np.zeros(len(sizes), np.uint32)
    numbers[1 + np.argsort(-totals[1:], kind="stable")] = np.arange(1, len(sizes))
    return numbers[owner][parts]


def region_map(labels: NDArray[np.uint8], settings: Settings) -> NDArray[np.uint32]:
    """`connected_regions` under the settings."""
    speck = min(int(np.count_nonzero(labels) * _SPECK_SHARE), _LARGEST_SPECK[labels.ndim])
    return connected_regions(labels, settings.min_region or speck)


def _speck_faces(parts: NDArray[np.integer], small: NDArray[np.bool_]) -> Index:
    """Each face between a small part and another part: shape (2, faces), the small one first."""
    faces = []
    for axis in range(parts.ndim):
        along = np.moveaxis(parts, axis, 0)
        differ = along[:-1] != along[1:]
        pairs = np.array([along[:-1][differ], along[1:][differ]], np.intp)
        pairs = pairs[:, pairs.all(axis=0)]
        faces += [each[:, small[each[0]]] for each in (pairs, pairs[::-1])]
    return np.hstack(faces)


def _owners(sizes: Index, faces: Index, min_size: int) -> Index:
    """The part that each part ends up in. A part only joins a larger one, so there is no cycle."""
    count = len(sizes)
    owner = np.arange(count)
    while True:
        totals = np.bincount(owner, sizes, count).astype(np.intp)
        speck, host = faces = owner[faces]
        faces = faces[:, (speck != host) & (totals[speck] < min_size)]
        rank = totals[faces] * count + faces
        speck, host = faces[:, rank[0] < rank[1]]
        if not len(speck):
            return owner
        pairs, shared = np.unique(speck * count + host, return_counts=True)
        longest_first = pairs[np.argsort(-shared, kind="stable")]
        specks, first = np.unique(longest_first // count, return_index=True)
        owner[specks] = longest_first[first] % count
        while (owner != owner[owner]).any():
            owner = owner[owner]
