"""Bare arrays, and bringing one image onto another's grid."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from segfcm import InputError, io
from segfcm.image import Geometry, Image
from segfcm.io.arrays import check_size


def test_a_short_last_axis_must_be_explained():
    array = np.zeros((5, 6, 3), np.float32)
    with pytest.raises(InputError, match="channel_axis"):
        io.from_array(array)
    assert io.from_array(array, channel_axis=None).shape == (5, 6, 3)
    assert io.from_array(array, channel_axis=-1).colour
    first = io.from_array(array, channel_axis=0, spacing=(2, 3))
    assert (first.shape, first.channels, first.spacing) == ((6, 3), 5, (2, 3))


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.zeros(5), {}, "2 or 3 axes"),
        (np.zeros((2, 2, 2, 2)), {}, "2 or 3 axes"),
        (np.zeros((0, 5)), {}, "empty"),
        (np.zeros((5, 5), complex), {}, "complex"),
        ([["a"], ["b"]], {}, "real numbers"),
        ([[1, 2], [3]], {}, "regular grid"),
        (np.zeros((5, 5)), {"spacing": (1, 1, 1)}, "2 positive lengths"),
        (np.zeros((5, 5)), {"spacing": (1, 0)}, "2 positive lengths"),
        (np.zeros((5, 5, 5)), {"channel_axis": 3}, "channel_axis"),
        (np.zeros((2, 2, 600)), {"channel_axis": 2}, "limit"),
        (np.broadcast_to(0, (50_000, 50_000)), {}, "limit"),
    ],
)
def test_refusals(array, options, cause):
    with pytest.raises(InputError, match=cause):
        io.from_array(array, **options)


def test_real_sizes_are_within_the_limits():
    assert check_size((12_240, 16_320), 4) is check_size((2000, 512, 512)) is None


def test_masked_elements_are_not_valid(volume):
    np.testing.assert_array_equal(io.from_array(np.ma.masked_less(volume, 50)).valid, volume >= 50)


def placed(array, affine):
    return Image(array, geometry=Geometry(affine, calibrated=True, oriented=True))


def test_agreeing_grids_are_untouched(volume, oblique):
    onto = placed(volume, oblique)
    for image in (placed(volume, oblique.astype(np.float32)), io.from_array(volume)):
        assert io.align(image, onto, nearest=False) is image.array


@pytest.mark.parametrize("nearest", [True, False])
def test_another_axis_order_gives_the_same_values(nearest, volume, oblique):
    turn = np.array([[0, 0, -1, 15], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    image = placed(volume.T[::-1].copy(), oblique @ turn)
    np.testing.assert_allclose(
        io.align(image, placed(volume, oblique), nearest=nearest), volume, 1e-5
    )


def test_a_sheared_grid_matches_scipy(volume, oblique):
    move = np.array([[1.1, 0.2, 0, -2.03], [0, 0.9, 0.3, 0.21], [0, 0, 0.7, 0.13], [0, 0, 0, 1]])
    image, onto = placed(volume, oblique), placed(volume, oblique @ move)
    expected = ndimage.affine_transform(volume.T.astype(float), move, order=1, cval=np.nan).T
    found, inside = io.align(image, onto, nearest=False), np.isfinite(expected)
    np.testing.assert_allclose(found[inside], expected[inside], rtol=1e-5)
    assert np.isnan(found[:, 0, 0]).all() and not io.align(image, onto, nearest=True)[:, 0, 0].any()


def test_one_slice_of_a_colour_volume(volume, oblique):
    shift = np.eye(4)
    shift[2, 3] = 3
    image = replace(placed(np.stack([volume, volume + 1], -1), oblique), channels=2)
    found = io.align(image, placed(volume[0], oblique @ shift), nearest=True)
    np.testing.assert_array_equal(found, image.array[3])


def test_mismatches_name_both_files(make, volume):
    image, picture = io.read(make("a.nii")), io.read(make("a.png"))
    with pytest.raises(InputError, match=r"a\.png has shape .*a\.nii"):
        io.align(picture, image, nearest=True)
    far = replace(io.read(make("a.mha")), geometry=Geometry(np.eye(4) + np.eye(4, k=3), True, True))
    with pytest.raises(InputError, match=r"a\.mha does not overlap .*a\.nii"):
        io.align(far, image, nearest=True)


@pytest.mark.parametrize("default", [(1, 1, 1, 1), (-1, -1, 1, 1), (0.8, 0.5, 2, 1)])
def test_a_mask_that_lost_its_position_lies_voxel_on_voxel(default, volume, oblique):
    notes, onto = [], placed(volume, oblique)
    mask = placed(volume, np.diag(default))
    assert io.align(mask, onto, nearest=True, note=notes.append) is volume
    assert "voxel on voxel" in notes[0]
    with pytest.raises(InputError, match="axes reversed"):
        io.align(placed(volume.T, np.diag(default)), onto, nearest=True)


def test_a_mask_at_the_origin_that_covers_the_scan_goes_by_position(volume):
    mirrored = np.diag([-1.0, 1, 1, 1]) + 15 * np.eye(4, k=3)
    found = io.align(placed(volume, np.eye(4)), placed(volume, mirrored), nearest=True)
    np.testing.assert_array_equal(found, volume[..., ::-1])


def test_a_mask_that_lies_largely_outside_gets_a_note(volume):
    notes, shifted = [], np.eye(4) + 8 * np.eye(4, k=3)
    io.align(placed(volume, shifted), placed(volume, np.eye(4)), nearest=True, note=notes.append)
    assert "50% outside" in notes[0]
