"""`mend` on drawn shapes whose answer is known."""

import numpy as np
import pytest

from segfcm.strokes import mend

Y, X = np.indices((160, 240))


def noise(shape, size=6):
    return np.random.default_rng(0).normal(0, size, shape)


def mended(labels, strokes, image, **options):
    memberships = mend([labels == k for k in (1, 2, 3)], strokes, image, **options)
    assert (memberships.argmax(axis=0) + 1 == strokes)[strokes > 0].all()
    np.testing.assert_allclose(memberships.sum(axis=0), (labels > 0) | (strokes > 0), atol=1e-6)
    return (memberships.argmax(axis=0) + 1) * memberships.any(axis=0)


def drawn(shape, *strokes):
    corrections = np.zeros(shape, np.uint8)
    for label, where in strokes:
        corrections[where] = label
    return corrections


@pytest.mark.parametrize(("slices", "step"), [(1, 1), (15, 3), (45, 1)])
@pytest.mark.parametrize("fault", ["false", "missed"])
def test_a_dab_mends_a_whole_ball_and_not_its_twin(slices, step, fault):
    z, y, x = np.indices((slices, 80, 130))
    ball, twin = (
        (step * (z - slices // 2)) ** 2 + (y - 40) ** 2 + (x - at) ** 2 < 16**2 for at in (40, 90)
    )
    labels = 1 + (ball | twin) * (fault == "false")
    strokes = drawn(ball.shape, (1 if fault == "false" else 2, np.s_[slices // 2, 39:42, 38:43]))
    after = mended(labels, strokes, 100 * (ball | twin) + noise(ball.shape), spacing=(step, 1, 1))
    assert ((after != labels) != ball).sum() < 0.01 * ball.sum()


def test_a_dab_removes_a_whole_mottled_cell():
    cell = np.hypot(Y - 80, (X - 120) / 1.3) < 30
    image = cell * (100 + 40 * np.sin(X / 5) * np.sin(Y / 4)) + noise(Y.shape, 2)
    assert (mended(1 + cell, drawn(Y.shape, (1, np.s_[80:83, 117:120])), image) == 1).all()


def test_a_leak_is_cut_off_at_its_neck_though_it_looks_the_same():
    body, leak = np.hypot(Y - 80, X - 70) < 50, (np.abs(Y - 80) < 9) & (X > 100) & (X < 200)
    strokes = drawn(Y.shape, (1, np.s_[79:82, 130:190]))
    after = mended(1 + (body | leak), strokes, 100 * (body | leak) + noise(Y.shape))
    assert (after[leak & (X > 125)] == 1).all() and np.mean(after[body] == 2) > 0.99


def test_a_stroke_in_a_featureless_region_stays_near():
    strokes = drawn(Y.shape, (2, np.s_[79:82, 110:130]))
    after = mended(np.ones(Y.shape, int), strokes, noise(Y.shape))
    assert (after[np.hypot(Y - 80, X - 120) > 30] == 1).all()


def test_a_stroke_across_two_wrong_labels_mends_both():
    patch = (np.abs(Y - 80) < 12) & (np.abs(X - 120) < 40)
    labels = 1 + patch * (1 + (X > 120))
    strokes = drawn(Y.shape, (1, np.s_[79:82, 90:150]))
    assert (mended(labels, strokes, 50 * labels + noise(Y.shape)) == 1).all()


def test_a_stroke_on_the_right_label_holds_another_back():
    patch = (np.abs(Y - 80) < 15) & (np.abs(X - 120) < 35)
    scene = {"labels": 1 + patch, "image": 100 * patch + noise(Y.shape)}
    removing, keeping = (1, np.s_[79:82, 90:142]), (2, np.s_[68:92, 148:151])
    assert (mended(strokes=drawn(Y.shape, removing), **scene) == 1).all()
    after = mended(strokes=drawn(Y.shape, removing, keeping), **scene)
    assert (after[patch & (X > 146)] == 2).all() and (after[patch & (X < 128)] == 1).all()


def test_a_stroke_outside_the_mask_adds_only_itself():
    labels, strokes = (X < 100) * 1, drawn(Y.shape, (2, np.s_[50:53, 150:170]))
    assert (mended(labels, strokes, noise(Y.shape)) == labels + strokes).all()


def test_a_whole_edited_label_map_is_taken_as_it_is():
    edited = (1 + (X > 100) + (Y > 100)).astype(np.uint8)
    assert (mended(1 + (X > 120), edited, noise(Y.shape)) == edited).all()
