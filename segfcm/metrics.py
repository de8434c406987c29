"""Agreement between a label map and a reference: per class, and as partitions."""

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from segfcm.errors import InputError
from segfcm.ndimage.morphology import surface
from segfcm.parallel import thread_count

_MOST_PAIRS = 50_000_000  # The overlap table is dense: 400 MB at this size.


@dataclass(frozen=True)
class ClassScore:
    """How well one class of the truth was found."""

    truth: int
    label: int | None
    """The label matched to this class; None if no free label overlaps it."""
    dice: float
    jaccard: float
    precision: float
    recall: float
    hausdorff95: float | None
    """In the units of `spacing`, else in pixels; None without a matched label."""


@dataclass(frozen=True)
class Scores:
    """The result of `score`."""

    classes: tuple[ClassScore, ...]
    rand_index: float
    covering: float
    variation_of_information: float
    """In bits."""

    @property
    def mean_dice(self) -> float:
        """The mean over the classes, whatever their sizes."""
        return sum(each.dice for each in self.classes) / len(self.classes)

    def as_dict(self) -> dict[str, Any]:
        """The same figures as plain values for `json.dumps`."""
        classes = [asdict(each) for each in self.classes]
        return asdict(self) | {"classes": classes, "mean_dice": self.mean_dice}


def score(
    labels: ArrayLike, truth: ArrayLike, *, spacing: tuple[float, ...] | None = None
) -> Scores:
    """Compare two label maps, whatever their numbering.

    Labels and classes are paired as in `match_labels`. Where 0 pairs with 0, it is background and
    is left out of `classes`; any other 0 is a region like the rest. The three partition measures
    count every pixel.

    Parameters
    ----------
    labels : array_like of int
    truth : array_like of int, shaped like `labels`
    spacing : tuple of float, optional
        The size of a voxel along each axis, which gives distances their unit.

    Returns
    -------
    scores : Scores

    Examples
    --------
    >>> score([[2, 2, 1, 1]], [[0, 0, 255, 255]]).mean_dice
    1.0
    """
    labels, truth = _label_maps(labels, truth)
    overlap = _overlap(labels, truth)
    matches = overlap.matches()
    if matches.get(0) == 0 and len(matches) > 1:
        del matches[0]
    classes = []
    for value, label in matches.items():
        if label is None:
            classes.append(ClassScore(value, None, 0.0, 0.0, 0.0, 0.0, None))
            continue
        pair = labels == label, truth == value
        shares = dice(*pair), jaccard(*pair), precision(*pair), recall(*pair)
        classes.append(ClassScore(value, label, *shares, hausdorff95(*pair, spacing=spacing)))
    return Scores(tuple(classes), overlap.rand_index(), overlap.covering(), overlap.variation())


def match_labels(labels: ArrayLike, truth: ArrayLike) -> dict[int, int | None]:
    """Give each class of the truth its own label, so that the summed Dice is largest.

    Parameters
    ----------
    labels : array_like of int
    truth : array_like of int, shaped like `labels`

    Returns
    -------
    matches : dict
        The label of each class, or None where no free label overlaps it.

    Examples
    --------
    >>> match_labels([2, 2, 1], [1, 1, 5])
    {1: 2, 5: 1}
    """
    return _overlap(*_label_maps(labels, truth)).matches()


def rand_index(labels: ArrayLike, truth: ArrayLike) -> float:
    """The share of pixel pairs that both maps join or both separate.

    Parameters
    ----------
    labels : array_like of int
    truth : array_like of int, shaped like `labels`

    Returns
    -------
    index : float
        From 0 to 1.

    References
    ----------
    .. [1] Rand (1971). Objective criteria for the evaluation of clustering methods. JASA 66(336).

    Examples
    --------
    >>> rand_index([1, 1, 2, 2], [1, 1, 1, 2])
    0.5
    """
    return _overlap(*_label_maps(labels, truth)).rand_index()


def covering(labels: ArrayLike, truth: ArrayLike) -> float:
    """The best Jaccard index of each truth class with any label, averaged by class size.

    Parameters
    ----------
    labels : array_like of int
    truth : array_like of int, shaped like `labels`

    Returns
    -------
    covering : float
        From 0 to 1.

    References
    ----------
    .. [1] Arbeláez et al. (2011). Contour detection and hierarchical image segmentation. IEEE TPAMI
       33(5).

    Examples
    --------
    >>> covering([1, 1, 1, 1], [1, 1, 2, 2])
    0.5
    """
    return _overlap(*_label_maps(labels, truth)).covering()


def variation_of_information(labels: ArrayLike, truth: ArrayLike) -> float:
    """H(labels | truth) + H(truth | labels).

    Parameters
    ----------
    labels : array_like of int
    truth : array_like of int, shaped like `labels`

    Returns
    -------
    bits : float
        0 for the same partition.

    References
    ----------
    .. [1] Meilă (2007). Comparing clusterings: an information based distance. Journal of
       Multivariate Analysis 98(5).

    Examples
    --------
    >>> variation_of_information([1, 1, 1, 1], [1, 1, 2, 2])
    1.0
    """
    return _overlap(*_label_maps(labels, truth)).variation()


def dice(found: ArrayLike, truth: ArrayLike) -> float:
    """Twice the overlap of two masks over their summed size.

    Parameters
    ----------
    found : array_like of bool
    truth : array_like of bool, shaped like `found`

    Returns
    -------
    dice : float
        From 0 to 1; 1 if both are empty.

    Examples
    --------
    >>> dice([1, 0, 0, 0], [1, 1, 1, 1])
    0.4
    """
    both, ours, theirs = _sizes(found, truth)
    return _share(2 * both, ours + theirs)


def jaccard(found: ArrayLike, truth: ArrayLike) -> float:
    """The overlap of two masks over their union.

    Parameters
    ----------
    found : array_like of bool
    truth : array_like of bool, shaped like `found`

    Returns
    -------
    jaccard : float
        From 0 to 1; 1 if both are empty.

    Examples
    --------
    >>> jaccard([1, 0, 0, 0], [1, 1, 1, 1])
    0.25
    """
    both, ours, theirs = _sizes(found, truth)
    return _share(both, ours + theirs - both)


def precision(found: ArrayLike, truth: ArrayLike) -> float:
    """The share of the mask `found` that lies in `truth`.

    Parameters
    ----------
    found : array_like of bool
    truth : array_like of bool, shaped like `found`

    Returns
    -------
    precision : float
        From 0 to 1; 1 if `found` is empty.

    Examples
    --------
    >>> precision([1, 0, 0, 0], [1, 1, 1, 1])
    1.0
    """
    both, ours, _ = _sizes(found, truth)
    return _share(both, ours)


def recall(found: ArrayLike, truth: ArrayLike) -> float:
    """The share of the mask `truth` that lies in `found`.

    Parameters
    ----------
    found : array_like of bool
    truth : array_like of bool, shaped like `found`

    Returns
    -------
    recall : float
        From 0 to 1; 1 if `truth` is empty.

    Examples
    --------
    >>> recall([1, 0, 0, 0], [1, 1, 1, 1])
    0.25
    """
    return precision(truth, found)


def hausdorff95(
    found: ArrayLike, truth: ArrayLike, *, spacing: tuple[float, ...] | None = None
) -> float:
    """The larger of the two directed 95th percentiles of distance between the masks' surfaces.

    Parameters
    ----------
    found : array_like of bool
    truth : array_like of bool, shaped like `found`
    spacing : sequence of float, optional
        The size of a voxel along each axis. By default 1.

    Returns
    -------
    distance : float
        In the units of `spacing`; 0 if both masks are empty, and infinite if one is.

    Examples
    --------
    >>> hausdorff95([1, 0, 0], [0, 0, 1], spacing=(1.5,))
    3.0
    """
    ours, theirs = map(surface, _masks(found, truth))
    steps = np.ones(ours.ndim) if spacing is None else np.asarray(spacing, float)
    if steps.shape != (ours.ndim,) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"spacing is {spacing}; give {ours.ndim} positive lengths, one an axis")
    if not (ours.any() and theirs.any()):
        return math.inf if ours.any() or theirs.any() else 0.0

    def points(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape)) * steps

    def directed(source: NDArray[np.bool_], target: NDArray[np.bool_]) -> float:
        # Shared points are at distance 0, so only the others are looked up.
        tree = KDTree(points(target), leafsize=32, balanced_tree=False, compact_nodes=False)
        apart = tree.query(points(source & ~target), workers=thread_count())[0]
        return float(np.percentile(np.append(np.zeros((source & target).sum()), apart), 95))

    return max(directed(ours, theirs), directed(theirs, ours))


class _Overlap(NamedTuple):
    """The pixels that each label (row) shares with each truth class (column)."""

    labels: list[int]
    classes: list[int]
    counts: NDArray[np.float64]

    def summed_sizes(self) -> NDArray[np.float64]:
        return np.add.outer(self.counts.sum(1), self.counts.sum(0))

    def matches(self) -> dict[int, int | None]:
        matches: dict[int, int | None] = dict.fromkeys(self.classes)
        rows, columns = linear_sum_assignment(self.counts / self.summed_sizes(), maximize=True)
        for row, column in zip(rows, columns, strict=True):
            if self.counts[row, column]:
                matches[self.classes[column]] = self.labels[row]
        return matches

    def rand_index(self) -> float:
        ours, theirs, total = self.counts.sum(1), self.counts.sum(0), self.counts.sum()
        disputed = ours @ ours + theirs @ theirs - 2 * (self.counts**2).sum()
        return float(1 - disputed / max(total * (total - 1), 1))

    def covering(self) -> float:
        best = (self.counts / (self.summed_sizes() - self.counts)).max(0)
        return float(np.average(best, weights=self.counts.sum(0)))

    def variation(self) -> float:
        rows, columns = self.counts.nonzero()
        joint = self.counts[rows, columns]
        bits = np.log2(self.counts.sum(1)[rows] * self.counts.sum(0)[columns] / joint**2)
        return float(np.average(bits, weights=joint))


def _overlap(labels: NDArray[Any], truth: NDArray[Any]) -> _Overlap:
    # Label maps are long runs of one pair of values, so only the runs are sorted.
    labels, truth = labels.ravel(), truth.ravel()
    changes = (labels[1:] != labels[:-1]) | (truth[1:] != truth[:-1])
    starts = np.flatnonzero(np.append(True, changes))
    ours, rows = np.unique(labels[starts], return_inverse=True)
    theirs, columns = np.unique(truth[starts], return_inverse=True)
    if (pairs := ours.size * theirs.size) > _MOST_PAIRS:
        raise InputError(
            f"{ours.size} labels and {theirs.size} truth classes are too many to match; "
            "give label maps, not images"
        )
    counts = np.bincount(rows * theirs.size + columns, np.diff(starts, append=labels.size), pairs)
    table = counts.astype(float, copy=False).reshape(ours.size, theirs.size)
    return _Overlap(list(map(int, ours)), list(map(int, theirs)), table)


def _same_shape(labels: ArrayLike, truth: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    labels, truth = np.ascontiguousarray(labels), np.ascontiguousarray(truth)
    if labels.shape != truth.shape:
        raise InputError(
            f"the labels have shape {labels.shape} and the truth {truth.shape}; "
            "give two maps on one grid"
        )
    return labels, truth


def _label_maps(labels: ArrayLike, truth: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    maps = _same_shape(labels, truth)
    for name, array in zip(("label map", "truth"), maps, strict=True):
        whole = array.dtype.kind in "biu" or (
            array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
        )
        if not whole or not array.size:
            fault = "holds values that are not whole numbers" if array.size else "is empty"
            raise InputError(f"the {name} {fault}; give a map with one integer a class")
    return maps


def _masks(found: ArrayLike, truth: ArrayLike) -> list[NDArray[np.bool_]]:
    return [mask.astype(bool, copy=False) for mask in _same_shape(found, truth)]


def _sizes(found: ArrayLike, truth: ArrayLike) -> list[int]:
    ours, theirs = _masks(found, truth)
    return [int(np.count_nonzero(mask)) for mask in (ours & theirs, ours, theirs)]


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 1.0
