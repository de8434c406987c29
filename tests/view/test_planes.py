"""Whatever the grid, a point of the patient is drawn where a radiologist expects it."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from segfcm.image import Geometry, Image, Source
from segfcm.view.planes import planes_of

# The RAS directions that the letters name.
TOWARDS = dict(zip("RASLPI", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
HANGING = {"axial": "RLAP", "coronal": "RLSI", "sagittal": "APSI"}
TILT = np.array([[1, 0, 0], [0, np.cos(0.32), 0], [0, -np.sin(0.32), 1]])
TURNS = {
    "straight": np.eye(3),
    "slight": Rotation.from_euler("xyz", (4, -3, 5), degrees=True).as_matrix(),
    "oblique": Rotation.from_euler("xyz", (20, -15, 28), degrees=True).as_matrix(),
    "tilted gantry": TILT,
}


def world_image(axes, shape):
    """An image on `axes` whose three channels are each voxel's own RAS position."""
    affine = np.eye(4)
    affine[:3, :3] = axes
    index = np.moveaxis(np.indices(shape)[::-1], 0, -1)
    world = (index @ axes[:, : len(shape)].T).astype(np.float32)
    return Image(world, 3, Geometry(affine, calibrated=True, oriented=True))


def world_steps(image, plane, scale=3):
    """How far in the patient one pixel to the right, and one down, lead."""
    world = image.array[plane.where(plane.count // 2, scale)]
    drawn = np.dstack([plane.draw(world[..., k], scale, smooth=True) for k in range(3)])
    y, x, reach = len(drawn) // 2, drawn.shape[1] // 2, 20
    right, down = (
        drawn[y, x + reach] - drawn[y, x - reach],
        drawn[y + reach, x] - drawn[y - reach, x],
    )
    return right * scale / (2 * reach), down * scale / (2 * reach)


def check(image, plane):
    right, down = world_steps(image, plane)
    assert plane.sides == HANGING[plane.name]
    assert right @ TOWARDS[plane.sides[1]] > 0.8
    assert down @ TOWARDS[plane.sides[3]] > 0.8
    assert np.allclose([right @ right, down @ down, right @ down], [1, 1, 0], atol=0.03)


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_volume_is_upright_and_in_proportion(turn, order):
    for flips in product((1, -1), repeat=3):
        image = world_image((TURNS[turn] * (0.7, 1, 2.5))[:, order] * flips, (50, 56, 62))
        planes = planes_of(image)
        assert [plane.name for plane in planes] == list(HANGING)
        for plane in planes:
            check(image, plane)


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_one_slice_is_upright_and_in_proportion(turn, order):
    image = world_image((TURNS[turn] * (0.7, 1, 2.5))[:, order] * (-1, 1, 1), (56, 62))
    (plane,) = planes_of(image)
    assert plane.name == ("sagittal", "coronal", "axial")[order[2]]
    check(image, plane)


def test_a_strong_turn_within_the_slice_is_undone():
    image = world_image(Rotation.from_euler("z", 30, degrees=True).as_matrix(), (56, 62))
    right, down = world_steps(image, *planes_of(image))
    assert np.allclose([right, down], [TOWARDS["L"], TOWARDS["P"]], atol=0.02)


def test_an_image_without_directions_is_drawn_as_stored_and_gets_no_letters():
    values = np.arange(60 * 80, dtype=np.float32).reshape(60, 80)
    (plane,) = planes_of(Image(values))
    assert plane.sides == ""
    assert np.array_equal(plane.draw(values, 1, smooth=True), values)
    volume = Image(np.zeros((10, 60, 80)), geometry=Geometry.from_spacing((3, 1, 0.5)))
    assert [(each.name, each.sides, each.size(1)) for each in planes_of(volume)] == [
        ("z", "", (40, 60)),
        ("y", "", (40, 30)),
        ("x", "", (60, 30)),
    ]


def test_a_nifti_without_directions_has_its_last_slice_on_top(tmp_path):
    image = Image(np.zeros((20, 20, 20)), source=Source(tmp_path, (), "nifti"))
    plane = planes_of(image)[1]
    drawn = np.asarray(plane.draw(np.indices((20, 20), np.uint8)[0], 1, smooth=False))
    assert (plane.sides, drawn[0, 0]) == ("", 19)
