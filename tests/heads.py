"""Whole heads with a known truth, drawn from the atlas under a pose and a bend of their own."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from segfcm.anatomy.atlas import atlas_volume
from segfcm.image import Geometry, Image

FLUID, GREY, WHITE, NUCLEI, BONE, MUSCLE, FAT, AIR = range(8)
LEVELS = {
    "T1": [22, 62, 100, 86, 8, 55, 150, 0],
    "T2": [220, 105, 70, 82, 10, 50, 120, 0],
    "FLAIR": [12, 105, 75, 86, 8, 55, 120, 0],
    "PD": [125, 102, 76, 86, 8, 65, 120, 0],
    "CT": [6, 39, 28, 35, 900, 50, -90, -1000],
}
STEP, SHAPE = 2.5, (80, 92, 74)


class Head(NamedTuple):
    image: Image
    classes: np.ndarray
    places: np.ndarray
    """Of each voxel in the atlas: superior, anterior and right, in mm."""

    @property
    def cavity(self):
        return self.classes <= NUCLEI


@cache
def anatomy():
    """Each voxel's class and its place in the atlas."""
    world = (np.indices(SHAPE) - np.reshape(SHAPE, (3, 1, 1, 1)) / 2) * STEP
    pose = Rotation.from_euler("xyz", [7, -5, 12], degrees=True).as_matrix() * [1.14, 1.08, 1.1]
    places = np.tensordot(pose, world, 1) + 3 * np.sin(world[[1, 2, 0]] / 25)
    places[1] -= 15
    atlas = atlas_volume("head")
    index = (places - atlas.origin.reshape(3, 1, 1, 1)) / atlas.step
    chances = [
        ndimage.map_coordinates(layer, index, order=1, mode="nearest")
        for layer in np.moveaxis(atlas.layers, -1, 0)
    ]
    return np.argmax(chances, axis=0), places


def image_of(array, affine=None):
    affine = np.diag([STEP, STEP, STEP, 1]) if affine is None else affine
    return Image(np.ascontiguousarray(array), geometry=Geometry(affine, True, True))


def head(contrast="T1", noise=2, field=0.0):
    classes, places = anatomy()
    clean = np.float32(LEVELS[contrast])[classes]
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *SHAPE))
    if contrast == "CT":
        return Head(image_of(np.float32(clean + real)), classes, places)
    clean = ndimage.gaussian_filter(clean, 0.35) * np.exp(field * np.sin(places[1] / 70))
    return Head(image_of(np.float32(np.hypot(clean + real, imaginary))), classes, places)
