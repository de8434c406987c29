"""Samples that stay sparse, such as documents. Only the centres are dense."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from segfcm.fcm.samples import Centers, Samples
from segfcm.kernels import Array, on_device
from segfcm.ndimage.types import Floats


class SparseSamples(Samples):
    """`data` is a SciPy CSC array, (features, n): the transpose of a CSR table.

    It is float64, because sparse data cannot be centred and distances are then small differences
    of large products.
    """

    @cached_property
    def kernels(self) -> Any:
        return on_device("cpu")

    def _sums(self, centers: Centers, outputs: dict[str, Array]) -> NDArray[np.float64]:
        outputs = {"memberships": self.kernels.zeros((len(centers), len(self))), **outputs}
        objective = self.iterate_costs(self.distances(centers), **outputs).objective
        # The floor keeps slow denormal numbers out of the power.
        pull = np.maximum(outputs["memberships"], 1e-20 ** (1 / self.m)) ** np.float32(self.m)
        pull = pull * self.amounts
        moments, mass = (self.data @ pull.T).T, pull.sum(axis=1)
        return np.column_stack([moments, mass, np.full(len(mass), objective / len(mass))])

    def directions(self) -> Self:
        lengths = np.repeat(np.sqrt(self._squares) + 1e-30, np.diff(self.data.indptr))
        return replace(self, data=self._with_values(self.data.data / lengths), spherical=True)

    def _columns(self, index: NDArray[np.intp]) -> Array:
        return self.data[:, index]

    def points(self, index: NDArray[np.intp]) -> Centers:
        return self._columns(index).T.toarray().astype(float)

    def distances(self, points: Centers) -> Floats:
        lengths = np.einsum("kf,kf->k", points, points)[:, None] + self._squares
        out = lengths - 2 * self.project(points)
        # A distance this small is rounding error: the point is the sample itself.
        return np.where(out > 1e-13 * lengths, out, 0).astype(np.float32, order="C", copy=False)

    def project(self, axes: NDArray[np.float64]) -> NDArray[Any]:
        return (self.data.T @ axes.T).T

    @cached_property
    def _squares(self) -> NDArray[np.float64]:
        return self._with_values(np.square(self.data.data)).sum(axis=0)

    def _with_values(self, values: NDArray[np.float64]) -> Array:
        """`data` with other stored values. Unlike SciPy's own methods, this copies no indices."""
        return type(self.data)((values, self.data.indices, self.data.indptr), self.data.shape)
