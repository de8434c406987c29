"""Samples that stay sparse, such as documents. Only the centres are dense."""

from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from segfcm.fcm.samples import Centers, Samples
from segfcm.kernels import Array, on_device
from segfcm.ndimage.types import Doubles, Floats
from segfcm.parallel import map_threads

_LEAST_PART = 1 << 13  # Samples.
_MOST_PARTS = 8  # Each part has dense sums of its own, as large as the centres.


class _Part(NamedTuple):
    """A thread's share of the samples: the same values as (n, features) and as (features, n)."""

    span: slice
    rows: sparse.csr_array
    columns: sparse.csc_array


def _part(data: sparse.csc_array, span: slice) -> _Part:
    ends = data.indptr[span.start : span.stop + 1]
    shape, stored = (len(ends) - 1, data.shape[0]), slice(ends[0], ends[-1])
    rows, columns = sparse.csr_array(shape), sparse.csc_array(shape[::-1])
    for each in (rows, columns):  # SciPy's slicing and its constructors would copy the values.
        each.data, each.indices = data.data[stored], data.indices[stored]
        each.indptr = ends - ends[0]
    return _Part(span, rows, columns)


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
        amounts = self.amounts

        def moments_of(part: _Part) -> tuple[Doubles, Doubles]:
            # The floor keeps slow denormal numbers out of the power.
            floored = np.maximum(outputs["memberships"][:, part.span], 1e-20 ** (1 / self.m))
            pull = floored ** np.float32(self.m) * amounts[part.span]
            return (part.columns @ pull.T).T, pull.sum(axis=1)

        parts = map_threads(moments_of, self._parts)
        moments, mass = (reduce(np.add, each) for each in zip(*parts, strict=True))
        return np.column_stack([moments, mass, np.full(len(mass), objective / len(mass))])

    def directions(self) -> Self:
        lengths = np.repeat(np.sqrt(self._squares) + 1e-30, np.diff(self.data.indptr))
        return replace(self, data=self._with_values(self.data.data / lengths), spherical=True)

    def _columns(self, index: NDArray[np.intp]) -> Array:
        return self.data[:, index]

    def points(self, index: NDArray[np.intp]) -> Centers:
        return self._columns(index).T.toarray().astype(float)

    def distances(self, points: Centers) -> Floats:
        targets, squares = np.ascontiguousarray(points.T), self._squares
        own = np.einsum("kf,kf->k", points, points)[:, None]
        out = np.empty((len(points), len(self)), np.float32)

        def fill(part: _Part) -> None:
            lengths = own + squares[part.span]
            found = lengths - 2 * (part.rows @ targets).T
            # A distance this small is rounding error: the point is the sample itself.
            out[:, part.span] = np.where(found > 1e-13 * lengths, found, 0)

        map_threads(fill, self._parts)
        return out

    def project(self, axes: NDArray[np.float64]) -> NDArray[Any]:
        return (self.data.T @ axes.T).T

    @cached_property
    def _squares(self) -> NDArray[np.float64]:
        return self._with_values(np.square(self.data.data)).sum(axis=0)

    @cached_property
    def _parts(self) -> list[_Part]:
        step = max(_LEAST_PART, -(-len(self) // _MOST_PARTS))
        return [_part(self.data, slice(at, at + step)) for at in range(0, len(self), step)]

    def _with_values(self, values: NDArray[np.float64]) -> Array:
        """`data` with other stored values. Unlike SciPy's own methods, this copies no indices."""
        return type(self.data)((values, self.data.indices, self.data.indptr), self.data.shape)
