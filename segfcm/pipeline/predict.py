"""From a model to memberships. It is local, so a large volume can be predicted in blocks."""

import numpy as np
from numpy.typing import NDArray

from segfcm.config import Settings
from segfcm.fcm import fitting
from segfcm.fcm.samples import Centers
from segfcm.fcm.solver import Fit
from segfcm.fcm.spatial import Neighbourhood, NeighbourProblem
from segfcm.kernels import Array, backend, beside, to_host
from segfcm.methods import METHODS
from segfcm.model import Model
from segfcm.pipeline import strength
from segfcm.pipeline.constraints import hold_seeds, membership_prior
from segfcm.pipeline.preprocessed import PreprocessedImage
from segfcm.pipeline.representations.base import Representation
from segfcm.pipeline.sample import Sample

_SETTLING_ITERATIONS = 10


def predict(representation: Representation, model: Model) -> Array:
    """The final memberships, float32 (clusters, z, y, x), on the preprocessed image's grid."""
    settings, clusters = representation.settings, len(model.centers)
    units = representation.units(clusters, model.plain_centers)
    prior = membership_prior(units, model.given_order)
    if METHODS[settings.method].problem:
        problem = neighbour_problem(units, prior, model.centers, settings)
        for _ in range(_SETTLING_ITERATIONS):
            problem.iterate(model.centers)
        memberships = problem.memberships()
    else:
        samples, fitted = units.for_solver(settings.m, prior), Fit(model.centers, norms=model.norms)
        memberships = fitting.memberships(samples, fitted, settings)
    memberships = representation.to_voxels(memberships, prior, model)
    if representation.seeds is None:
        return memberships
    # Enlarging blends the units, and must not overrule a drawn voxel.
    held = np.ascontiguousarray(to_host(memberships))
    hold_seeds(held.reshape(clusters, -1), representation.seeds.reshape(-1))
    return beside(memberships, held)


def neighbour_problem(
    units: Sample, prior: NDArray[np.float32] | None, start: Centers, settings: Settings
) -> NeighbourProblem:
    """The problem of a method whose cost depends on the neighbours' memberships."""
    problem = METHODS[settings.method].problem
    assert problem is not None and units.grid is not None
    samples = units.for_solver(settings.m, prior)
    return problem(samples, Neighbourhood(units.grid), start, strength.of_method(settings))


def on_input_grid(
    memberships: Array, image: PreprocessedImage
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """The labels and the memberships in the shape of the input, in main memory."""
    flat = memberships.reshape(memberships.shape[0], -1)
    labels = backend(flat).strongest(flat).reshape(1, *image.grid.mask.shape)
    return image.uncrop(labels)[0], image.uncrop(to_host(memberships))
