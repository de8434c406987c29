import json
import math

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.metrics import variation_of_information
from sklearn.metrics import rand_score

from segfcm import metrics
from segfcm.errors import InputError


def blobs(shape, count, seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return np.digitize(field, np.quantile(field, np.linspace(0, 1, count + 1)[1:-1])) + 1


def test_overlap_measures_have_their_textbook_values():
    labels, truth = [[1, 1, 1, 1, 2, 2, 2, 2]], [[7, 7, 7, 9, 9, 9, 9, 9]]
    first, second = metrics.score(labels, truth).classes
    assert first == metrics.ClassScore(7, 1, 6 / 7, 3 / 4, 3 / 4, 1.0, pytest.approx(0.95))
    assert (second.label, second.precision, second.recall) == (2, 1.0, 0.8)


@pytest.mark.parametrize("shape", [(40, 30), (12, 14, 16)])
def test_partition_measures_agree_with_other_libraries(shape):
    labels, truth = blobs(shape, 5, 0), blobs(shape, 3, 1)
    scores = metrics.score(labels, truth)
    assert scores.rand_index == pytest.approx(rand_score(truth.ravel(), labels.ravel()))
    assert scores.variation_of_information == pytest.approx(
        variation_of_information(truth, labels).sum()
    )
    best = [max(metrics.jaccard(labels == k, truth == t) for k in range(1, 6)) for t in (1, 2, 3)]
    assert scores.covering == pytest.approx(np.array(best)[truth - 1].mean())
    for name in ("rand_index", "covering", "variation_of_information"):
        assert getattr(metrics, name)(labels, truth) == getattr(scores, name)


@pytest.mark.parametrize(("shape", "spacing"), [((40, 30), (1, 0.5)), ((9, 14, 16), (3, 1, 0.7))])
def test_hausdorff_agrees_with_all_pairs(shape, spacing):
    masks = blobs(shape, 3, 0) == 1, blobs(shape, 3, 1) == 1
    distances = cdist(*(np.argwhere(m & ~ndimage.binary_erosion(m)) * spacing for m in masks))
    expected = max(np.percentile(distances.min(axis), 95) for axis in (0, 1))
    assert metrics.hausdorff95(*masks, spacing=spacing) == pytest.approx(expected)


def test_a_volume_of_depth_one_scores_as_its_slice():
    labels, truth = blobs((40, 30), 3, 0), blobs((40, 30), 3, 1)
    assert metrics.score(labels[None], truth[None]) == metrics.score(labels, truth)


def test_numbering_and_type_do_not_matter():
    truth = blobs((30, 30), 3, 0)
    scores = metrics.score(np.array([0, 2**40, -5, 9])[truth], truth.astype(np.float32))
    assert [each.label for each in scores.classes] == [2**40, -5, 9]
    assert (scores.mean_dice, scores.rand_index, scores.variation_of_information) == (1, 1, 0)


@pytest.mark.parametrize(
    ("labels", "truth", "pairs"),
    [
        ([0, 0, 1, 2], [0, 0, 2, 1], [(1, 2), (2, 1)]),
        ([0, 0, 1, 1], [0, 0, 255, 255], [(255, 1)]),
        ([2, 2, 1, 1], [0, 0, 255, 255], [(0, 2), (255, 1)]),
        ([1, 1, 0, 0], [0, 0, 1, 1], [(0, 1), (1, 0)]),
        ([0, 0, 0, 0], [0, 0, 0, 1], [(1, None)]),
        ([0, 0, 0, 0], [0, 0, 0, 0], [(0, 0)]),
    ],
)
def test_zero_is_background_only_where_it_pairs_with_zero(labels, truth, pairs):
    assert [(c.truth, c.label) for c in metrics.score([labels], [truth]).classes] == pairs


def test_a_missed_class_scores_zero_and_stays_valid_json():
    scores = metrics.score([[1, 1, 1, 1]], [[1, 1, 1, 2]])
    record = json.loads(json.dumps(scores.as_dict(), allow_nan=False))
    assert record["mean_dice"] == pytest.approx(3 / 7)
    assert record["classes"][1]["label"] is record["classes"][1]["hausdorff95"] is None


def test_spare_labels_stay_unmatched():
    assert metrics.match_labels([[1, 1, 2, 3, 3]], [[1, 1, 1, 2, 2]]) == {1: 1, 2: 3}


def test_empty_masks():
    empty, full = np.zeros((3, 3), bool), np.ones((3, 3), bool)
    assert (metrics.dice(empty, empty), metrics.hausdorff95(empty, empty)) == (1, 0)
    assert (metrics.dice(empty, full), metrics.hausdorff95(empty, full)) == (0, math.inf)


@pytest.mark.parametrize(
    ("labels", "truth", "spacing", "cause"),
    [
        ([[1, 2]], [[1], [2]], None, r"\(1, 2\).*\(2, 1\)"),
        ([[0.5, 1]], [[1, 2]], None, "label map.*whole numbers"),
        ([[1, 2]], [[np.nan, 2]], None, "truth.*whole numbers"),
        ([[]], [[]], None, "empty"),
        ([[1, 2]], [[1, 2]], (1,), "spacing"),
        ([range(8000)], [range(8000)], None, "too many"),
    ],
)
def test_refusals_name_the_cause(labels, truth, spacing, cause):
    with pytest.raises(InputError, match=cause):
        metrics.score(labels, truth, spacing=spacing)
