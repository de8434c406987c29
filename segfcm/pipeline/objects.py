"""The objects of chosen clusters with their table and totals, and a cut-out of chosen clusters."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.config.group import word
from segfcm.errors import SettingsError
from segfcm.image import Image
from segfcm.ndimage.filters import blur
from segfcm.partition import Partition, Table

_SPELLINGS = {"hematoxylin": "haematoxylin", "gray-matter": "grey-matter"}
_COUNTERPARTS = {"eosin", "dab"}


def chosen_labels(partition: Partition, settings: Settings, setting: str) -> list[int]:
    """The labels that `setting` names, by number or by tissue."""
    count, tissues = len(partition.memberships), partition.tissues or ()
    names, labels = [*map(_spelt, tissues)], set()
    for choice in getattr(settings, setting):
        if isinstance(choice, int) and 1 <= choice <= count:
            labels.add(choice)
        elif (name := _spelt(str(choice))) in names:
            labels |= {label for label, each in enumerate(names, 1) if each == name}
        elif not (name in _COUNTERPARTS and _COUNTERPARTS.intersection(names)):  # A slide has one.
            known = f", or a tissue: {', '.join(dict.fromkeys(tissues))}" if tissues else ""
            raise SettingsError(
                f"{setting} cannot be {choice!r}; give a label from 1 to {count}{known}, or none"
            )
    return sorted(labels)


def objects_of(
    partition: Partition, image: Image, settings: Settings
) -> tuple[NDArray[np.uint32], dict[str, Table], dict[str, float]]:
    """The numbered objects, their table, and the totals."""
    from segfcm.objects import find_objects, measure_objects

    labels = chosen_labels(partition, settings, "objects")
    membership = _membership(partition, labels)
    objects = find_objects(
        _mask(partition, labels),
        spacing=image.geometry.steps(image.ndim),
        split=settings.split_objects,
        min_size=settings.min_object,
        membership=membership,
        min_membership=settings.min_membership,
    )
    objects *= partition.labels > 0  # A filled hole may hold voxels with no value.
    table = measure_objects(objects, image.array, membership, geometry=image.geometry)
    measures: dict[str, float] = {"object_count": len(table["label"])}
    if len(labels) > 1:
        votes = [
            np.bincount(objects[partition.labels == k], minlength=objects.max() + 1) for k in labels
        ]
        owners = np.array(labels)[np.argmax(votes, axis=0)[table["label"]]]
        names = partition.tissues or range(1, len(partition.memberships) + 1)
        table["cluster"] = np.array(names)[owners - 1]
    return objects, {"objects": table}, measures | _positive_shares(partition, table)


def cutout_of(partition: Partition, settings: Settings) -> NDArray[np.uint8]:
    """1 on the chosen clusters, and 0 elsewhere."""
    return _mask(partition, chosen_labels(partition, settings, "cutout")).view(np.uint8)


def cutout_opacity(partition: Partition, settings: Settings) -> NDArray[np.float32]:
    """1 within the cut-out and 0 around it. Its soft border follows the memberships."""
    labels = chosen_labels(partition, settings, "cutout")
    edge = blur(_mask(partition, labels), 1)
    soft = np.clip(edge + (_membership(partition, labels) - 0.5) / 2, 0, 1, dtype=np.float32)
    return np.where(edge < 0.01, 0, np.where(edge > 0.99, 1, soft)) * (partition.labels > 0)


def _spelt(name: str) -> str:
    name = word(name).replace(" ", "-")
    return _SPELLINGS.get(name, name)


def _mask(partition: Partition, labels: Sequence[int]) -> NDArray[np.bool_]:
    mask = np.zeros(partition.labels.shape, bool)
    for label in labels:
        mask |= partition.labels == label
    return mask


def _membership(partition: Partition, labels: Sequence[int]) -> NDArray[np.float32]:
    rows = [partition.memberships[label - 1] for label in labels]
    return reduce(np.add, rows) if rows else np.zeros(partition.labels.shape, np.float32)


def _positive_shares(partition: Partition, table: dict[str, Any]) -> dict[str, float]:
    """DAB's share of the stained area and of the nuclei. Of no nuclei, none are positive."""
    if "DAB" not in (tissues := partition.tissues or ()):
        return {}
    positive, negative = (
        int(np.count_nonzero(partition.labels == 1 + tissues.index(name)))
        for name in ("DAB", "haematoxylin")
    )
    shares = {"positive_area_percent": 100 * positive / max(positive + negative, 1)}
    if "cluster" in table:
        count = int(np.count_nonzero(table["cluster"] == "DAB"))
        shares["positive_count"] = count
        shares["positive_nuclei_percent"] = 100 * count / max(len(table["label"]), 1)
    return shares
