"""Rigid registration, on balls of random folds that stand for different people's brains."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import segfcm
from segfcm import InputError
from segfcm.anatomy.coregistration import can_register, register_channel
from segfcm.image import Geometry, Image
from segfcm.parallel import limit_threads

SHAPE = (60, 72, 64)
AFFINE = np.array([[2, 0, 0, -64], [0, 2, 0, -72], [0, 0, 2, -60], [0, 0, 0, 1.0]])
BRAIN = np.linalg.norm((np.indices(SHAPE).T - np.divide(SHAPE, 2)) / (24, 31, 26), axis=-1).T < 1
T1, FLAIR = (20, 60, 90), (10, 70, 55)


@cache
def scan(person, levels):
    folds = ndimage.gaussian_filter(np.random.default_rng(person).normal(size=SHAPE), 2)
    values = np.take(levels, np.digitize(folds / folds.std(), [-1, 0.3])) * BRAIN
    noise = np.random.default_rng(sum(levels)).normal(0, 2, SHAPE)
    array = ndimage.gaussian_filter(values.astype(np.float32), 0.6) + noise.astype(np.float32)
    return Image(array, geometry=Geometry(AFFINE, calibrated=True, oriented=True))


def moved(image, degrees, mm, keep=np.s_[:, :, :-1]):
    """With a wrong header, and on another grid since it is cut."""
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(np.multiply(degrees, (0.8, 0, 0.6)), True).as_matrix()
    motion[:3, 3] = np.multiply(mm, (0, 0.6, 0.8))
    geometry = replace(image.geometry, affine=motion @ image.affine)
    return replace(image, array=image.array[keep], geometry=geometry)


@pytest.mark.parametrize(("degrees", "mm"), [(0, 0), (6, 8), (15, 300)])
def test_a_moved_channel_is_put_back(degrees, mm):
    flair = scan(1, FLAIR)
    placed = register_channel(scan(1, T1), moved(flair, degrees, mm), BRAIN)
    # A shift by one voxel gives 9.
    assert np.abs(placed - flair.array)[BRAIN].mean() < 0.7


def test_threads_do_not_change_the_result():
    results = []
    for threads in (1, 3):
        with limit_threads(threads):
            results.append(register_channel(scan(1, T1), moved(scan(1, FLAIR), 6, 8), BRAIN))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("degrees", [0, 6])
def test_a_channel_that_matches_voxel_for_voxel_is_not_resampled(degrees):
    flair = moved(scan(1, FLAIR), degrees, degrees, keep=...)
    assert register_channel(scan(1, T1), flair, BRAIN) is flair.array


def test_motion_between_two_scans_on_one_grid_is_undone():
    flair = scan(1, FLAIR)
    shifted = replace(flair, array=np.roll(flair.array, 2, axis=1))
    assert np.abs(register_channel(scan(1, T1), shifted, BRAIN) - flair.array)[BRAIN].mean() < 0.7


def test_a_mask_of_one_small_structure_will_do():
    flair, structure = scan(1, FLAIR), np.zeros(SHAPE, bool)
    structure[28:33, 30:40, 20:25] = True
    placed = register_channel(scan(1, T1), moved(flair, 4, 4), structure)
    assert np.abs(placed - flair.array)[structure].mean() < 1.5


def test_a_sheared_grid_is_registered():
    shear, flair = np.eye(4), scan(1, FLAIR)
    shear[1, 2], shear[1, 3] = 0.25, -7.5  # A gantry tilt.
    to_array = np.eye(4)[[2, 1, 0, 3]]
    tilted = ndimage.affine_transform(flair.array, to_array @ shear @ to_array, order=1)
    channel = replace(flair, array=tilted, geometry=replace(flair.geometry, affine=AFFINE @ shear))
    placed = register_channel(scan(1, T1), moved(channel, 4, 4), BRAIN)
    assert np.nanmean(np.abs(placed - flair.array)[BRAIN]) < 2.5


@pytest.mark.parametrize("other", [scan(2, FLAIR), replace(scan(1, T1), array=np.zeros(SHAPE))])
def test_another_person_or_a_blank_scan_is_refused(other, capfd):
    with pytest.raises(InputError, match=r"another person.*--registration none"):
        register_channel(scan(1, T1), other, BRAIN)
    assert capfd.readouterr().err == ""


def test_slices_slabs_and_images_without_a_position_are_not_registered():
    whole = scan(1, T1)
    parts = [replace(whole, array=whole.array[index]) for index in (30, np.s_[25:35])]
    assert can_register(whole)
    assert not any(map(can_register, [*parts, Image(whole.array)]))


def test_other_subjects_than_brains_are_placed_by_their_headers():
    settings = {"channel": [scan(2, FLAIR)], "preset": "scan", "clusters": 3, "mask": BRAIN}
    assert segfcm.segment(scan(1, T1), **settings).labels[BRAIN].all()
    with pytest.raises(InputError, match="another person"):
        segfcm.segment(scan(1, T1), **settings, registration="rigid")


def test_the_field_of_view_is_mentioned_only_where_it_cuts_the_mask():
    def run(keep):
        channel = moved(scan(1, FLAIR), 0, 0, keep)
        return segfcm.segment(scan(1, T1), channel=[channel], preset="scan", clusters=3, mask=BRAIN)

    assert run(np.s_[:-2]).warnings == ()
    cut = run(np.s_[:45])
    assert cut.warnings == (
        f"{BRAIN[45:].sum():,} voxels lie outside the field of view of channel 1, "
        "and are left at label 0",
    )
    assert cut.labels[:45][BRAIN[:45]].all() and not cut.labels[45:].any()
