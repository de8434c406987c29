"""Tables as the solver takes them: checked, centred, scaled and transposed to float32."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from segfcm.errors import InputError
from segfcm.fcm.samples import BLOCK, TASK, Samples
from segfcm.fcm.sparse import SparseSamples
from segfcm.jit import kernel
from segfcm.kernels import on_device
from segfcm.ndimage.subsampling import subsample
from segfcm.ndimage.types import Floats
from segfcm.parallel import map_ranges

Table = Any
"""Shape (n, features): a float32 or float64 array, or a CSR matrix."""

_LARGEST = 1e15  # Squares of scaled values, and sums of them, must fit in float32.


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map `(x - offset) / scale`. All features share the scale, so no cluster changes."""

    offset: NDArray[np.float64]
    scale: float

    @classmethod
    def of(cls, table: Table, *, centred: bool) -> Self:
        """Estimate a scaling from a few rows. A rough one keeps enough precision in float32."""
        offset = np.zeros(table.shape[1])
        if sparse.issparse(table):
            return cls(offset, _size(subsample(table.data, 4096), 0) or _size(table.data))
        rows = table[:: len(table) // 64 + 1]
        if centred:
            middle = np.sort(rows, axis=0)[len(rows) // 2]
            offset += np.where(np.isfinite(middle), middle, 0)
        sizes = np.abs(rows - offset).max(axis=1)
        return cls(offset, _size(sizes, 0) or _size(table - offset))

    def samples(self, table: Table, m: float, device: str) -> Samples:
        """The rows as samples on `device`. A sparse table stays sparse, and in main memory."""
        if not sparse.issparse(table):
            return Samples(on_device(device).upload(self._transposed(table)), m)
        scaled = sparse.csr_array(table, dtype=float, copy=True)
        scaled.sum_duplicates()
        scaled.data /= self.scale
        if not (fine := np.abs(scaled.data) < _LARGEST).all():
            first = fine.argmin()
            raise _refusal(
                table, scaled.indptr.searchsorted(first, "right") - 1, scaled.indices[first]
            )
        return SparseSamples(scaled.T, m)

    def _transposed(self, table: NDArray[Any]) -> Floats:
        out = np.empty(table.shape[::-1], np.float32)

        def work(start: int, stop: int) -> bool:
            # A view of a contiguous float64 table; of any other, a copy that stays in the cache.
            rows = np.ascontiguousarray(table[start:stop], float).view()
            rows.flags.writeable = False  # Read-only tables would otherwise compile anew.
            return _transpose(rows, self.offset.copy(), 1 / self.scale, out, start)

        if not all(map_ranges(work, len(table), max(4 * TASK // len(out), BLOCK))):
            raise _refusal(table, *np.argwhere(~(np.abs(out.T) < _LARGEST))[0])
        return out


def as_table(X: Any) -> Table:
    """`X` as a finite float64 array or CSR array, for callers without scikit-learn's checks."""
    table: Table
    try:
        table = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"X should hold numbers only: {error}") from error
    if table.ndim != 2 or 0 in table.shape:
        raise InputError(f"X has shape {table.shape}; it should be (rows, features)")
    if sparse.issparse(table) and not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    if not np.isfinite(table.data if sparse.issparse(table) else table).all():
        raise InputError("X holds NaN or infinity; drop such rows or impute their values")
    return table


def squared_distances(table: Table, points: NDArray[np.float64]) -> NDArray[np.float64]:
    """From each row to each of `points`, in the table's units: shape (n, points)."""
    scaling = Scaling.of(table, centred=True)
    scaled = scaling.samples(table, 2, "cpu").distances((points - scaling.offset) / scaling.scale)
    return scaled.T.astype(float) * scaling.scale**2


def _size(values: NDArray[Any], otherwise: float = 1) -> float:
    """The median magnitude of the finite values other than 0, or `otherwise` if there are none."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else otherwise


def _refusal(table: Table, row: int, column: int) -> InputError:
    value, place = table[row, column], f"in row {row}, column {column}"
    if np.isfinite(value):
        return InputError(f"X holds {value:g} {place}, too far from the other values; drop it")
    name = "NaN" if np.isnan(value) else "infinity"
    return InputError(f"X holds {name} {place}; drop such rows or impute their values")


@kernel
def _transpose(
    rows: NDArray[np.float64], offset: NDArray[np.float64], gain: float, out: Floats, start: int
) -> bool:
    """Write scaled `rows` to the columns of `out` from `start`. Return whether all are usable."""
    fine = True
    for first in range(0, len(rows), BLOCK):
        n, block = min(BLOCK, len(rows) - first), rows[first:]
        for f in range(len(offset)):
            x, middle = out[f, start + first :], offset[f]
            for i in range(n):
                x[i] = (block[i, f] - middle) * gain
            for i in range(n):
                fine &= abs(x[i]) < np.float32(_LARGEST)
    return fine
