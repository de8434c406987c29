import numpy as np
import pytest

from segfcm import InputError
from segfcm.fuzzy_sets import alpha_cut, complement, intersection, misfit, union

A, B = np.array([0, 0.25, 0.75, 1]), np.array([0.5, 0.5, 0.5, 0.5])


@pytest.mark.parametrize(
    ("rule", "either", "both"),
    [
        ("standard", [0.5, 0.5, 0.75, 1], [0, 0.25, 0.5, 0.5]),
        ("algebraic", [0.5, 0.625, 0.875, 1], [0, 0.125, 0.375, 0.5]),
        ("bounded", [0.5, 0.75, 1, 1], [0, 0, 0.25, 0.5]),
    ],
)
def test_rules_and_de_morgan(rule, either, both):
    assert union(A, B, rule=rule).tolist() == either
    assert intersection(A, B, rule=rule).tolist() == both
    assert complement(union(complement(A), complement(B), rule=rule)).tolist() == both


def test_the_clusters_of_a_result_fill_its_mask(phantom):
    inside = phantom.labels > 0
    whole = union(*phantom.memberships, rule="bounded")
    assert whole.dtype == np.float32
    assert np.allclose(whole, inside, atol=1e-5)
    rest = union(*phantom.memberships[1:], rule="bounded")
    assert np.allclose(complement(phantom.memberships[0], mask=inside), rest, atol=1e-5)


def test_alpha_cuts():
    assert alpha_cut(A, 0.75).tolist() == [False, False, True, True]
    assert alpha_cut(A, 0, strict=True).tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    "call",
    [
        lambda: union(),
        lambda: union(A, B[:2]),
        lambda: union(A * 255),
        lambda: union(A, B, rule="sum"),
        lambda: complement([np.nan]),
        lambda: alpha_cut(A, 50),
    ],
)
def test_what_is_no_membership_is_refused(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize("noise", [0, 2])
def test_misfit_finds_far_values_but_not_mixtures(noise):
    image = np.repeat([[20.0, 60.0]], 30, axis=1).repeat(40, axis=0)
    image += np.random.default_rng(0).normal(0, noise, image.shape)
    image[5, 5], image[6, 6], image[7, 7], image[0] = 300, -100, 40, np.nan
    memberships = np.array([image < 40, image >= 40], np.float32)
    found = misfit(image, memberships)
    assert np.argwhere(found > 0.5).tolist() == [[5, 5], [6, 6]]
    assert not found[0].any()
    assert np.allclose(misfit(image * 1e-6 + 1e-3, memberships), found, atol=1e-3)


def test_misfit_sees_one_odd_channel():
    halves = np.repeat([[0, 1]], 20, axis=1).repeat(20, axis=0)
    image = np.dstack([halves, 1000 * halves, np.full_like(halves, 7)]).astype(float)
    image[3, 3, 0] = 5
    found = misfit(image, [halves == 0, halves == 1], channel_axis=-1)
    assert np.argwhere(found > 0.01).tolist() == [[3, 3]]
