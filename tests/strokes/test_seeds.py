"""`cut_out` on drawn shapes whose answer is known."""

import numpy as np
import pytest
from skimage import data

from segfcm import InputError
from segfcm.strokes import cut_out


def noisy(image, noise):
    return image + np.random.default_rng(0).normal(0, noise, np.shape(image))


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def disc(shape, centre, radius):
    y, x = np.indices(shape)
    return np.hypot(y - centre[0], x - centre[1]) < radius


def found(image, seeds, label=2, **options):
    memberships = cut_out(image, seeds, **options)
    assert np.isfinite(memberships).all()
    return memberships[label - 1] > 0.5


def marked(shape, *strokes):
    seeds = np.zeros(shape, np.uint8)
    for label, where in strokes:
        seeds[where] = label
    return seeds


@pytest.mark.parametrize("turn", [np.asarray, np.transpose, np.flipud])
def test_one_coin_of_many(turn):
    seeds = marked((303, 384), (2, np.s_[50:54, 145:165]), (1, np.s_[90:94, 110:200]))
    assert (
        dice(found(turn(data.coins()), turn(seeds)), turn(disc(seeds.shape, (51, 155), 23))) > 0.9
    )


def test_a_clean_edge_is_found_to_the_pixel_though_blocks_are_larger():
    truth = disc((700, 700), (350, 340), 200)
    seeds = marked(truth.shape, (2, np.s_[350, 250:400]), (1, np.s_[20, :]), (1, np.s_[680, :]))
    assert (found(10 + 5.0 * truth, seeds) != truth).sum() < 20


def test_a_small_object_with_the_ground_marked_far_away():
    truth = disc((1200, 1200), (1000, 900), 14)
    seeds = marked(truth.shape, (2, np.s_[999:1002, 894:906]), (1, np.s_[30:34, 30:300]))
    assert dice(found(noisy(100.0 * truth, 10), seeds), truth) > 0.95


def test_a_long_object_is_followed_far_past_the_strokes():
    y, x = np.indices((200, 500))
    truth = (np.abs(y - 100 - 50 * np.sin(x / 60)) < 8) & (x < 460)
    seeds = marked(
        truth.shape, (2, truth & (x > 20) & (x < 60) & (y % 3 == 0)), (1, np.s_[60, :80])
    )
    assert dice(found(noisy(100.0 * truth, 8), seeds), truth) > 0.95


def test_a_ring_keeps_its_hole():
    truth = disc((200, 200), (100, 100), 60) & ~disc((200, 200), (100, 100), 30)
    seeds = marked(truth.shape, (2, np.s_[85:115, 55]), (1, np.s_[15, 20:180]))
    assert dice(found(noisy(100.0 * truth, 10), seeds), truth) > 0.98


def test_colours_of_equal_lightness():
    truth = disc((120, 120), (60, 60), 30)
    image = noisy(np.where(truth[..., None], (170, 100, 100), (90, 130, 100)), 10).astype(np.uint8)
    seeds = marked(truth.shape, (1, np.s_[60, 45:70]), (2, np.s_[8, 5:115]))
    assert dice(found(image, seeds, 1, channel_axis=-1), truth) > 0.98


def test_one_slice_of_strokes_cuts_a_faint_lesion_from_thick_slices_beside_air_and_bone():
    z, y, x = np.indices((30, 100, 100))
    truth = np.sqrt((2.5 * (z - 15)) ** 2 + (y - 52) ** 2 + (x - 46) ** 2) < 20
    scan = noisy(np.select([x > 84, y < 16], [-1000, 700], 60 + 25 * truth), 15)
    seeds = marked(truth.shape, (2, np.s_[15, 52, 36:56]), (1, np.s_[15, 20:90, [12, 80]]))
    assert dice(found(scan, seeds, spacing=(2.5, 1, 1)), truth) > 0.95


def test_nothing_outside_the_mask_counts():
    truth, mask = disc((300, 300), (150, 150), 80), np.indices((300, 300))[1] < 191
    image = np.where(mask, noisy(50.0 * truth, 5), np.nan)
    seeds = marked(truth.shape, (2, np.s_[150, 110:160]), (1, np.s_[20, :]))
    memberships = cut_out(image, seeds)
    assert dice(memberships[1] > 0.5, truth & mask) > 0.995
    np.testing.assert_allclose(memberships.sum(axis=0), mask, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (3, 1, 5), (400, 400)])
def test_touching_dots_on_a_flat_image_keep_their_number(shape):
    seeds = np.zeros(shape, np.uint8)
    seeds.flat[:2] = 2, 1
    assert found(np.ones(shape), seeds).flat[:2].tolist() == [True, False]


@pytest.mark.parametrize(
    ("seeds", "cause"),
    [(np.eye(4), "both 1 and 2"), (3 * np.eye(4), "hold 3"), (np.eye(5), r"shape \(5, 5\)")],
)
def test_wrong_seeds_are_refused(seeds, cause):
    with pytest.raises(InputError, match=cause):
        cut_out(np.eye(4), seeds)
