"""Inner products of sparse rows, as dense blocks."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.products import add_rows

_SPARSE_TILE = 64  # the shortest loop that LLVM vectorises in full
_Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]


class SparseRows(NamedTuple):
    """CSR rows whose ends are kept apart, so that taking rows copies no values."""

    data: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    n_features: int

    def take(self, rows: np.ndarray | slice) -> "SparseRows":
        return self._replace(starts=self.starts[rows], stops=self.stops[rows])


def sparse_rows(X: Any) -> SparseRows:
    """View a CSR matrix that has no duplicate entries."""
    ends = X.indptr.astype(np.intp)
    return SparseRows(readonly(X.data), readonly(X.indices), ends[:-1], ends[1:], X.shape[1])


def canonical(X: Any) -> Any:
    """Return float64 CSR without duplicate entries, leaving X as it is."""
    if not sparse.issparse(X):
        return sparse.csr_array(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X.astype(np.float64, copy=False)


def sparse_norms(X: Any) -> np.ndarray:
    """Return each row's squared norm."""
    norms, filled = np.zeros(X.shape[0]), np.flatnonzero(np.diff(X.indptr))
    norms[filled] = np.add.reduceat(X.data[: X.nnz] ** 2, X.indptr[filled])
    return norms


def sparse_products(A: SparseRows, B: SparseRows) -> np.ndarray:
    """Return A·Bᵀ as a dense array."""
    out = np.empty((len(A.starts), len(B.starts)), A.data.dtype)
    _multiply_sparse(A, B, np.zeros(A.n_features, np.int32), out)
    return out


@jit
def _multiply_sparse(A: SparseRows, B: SparseRows, place: np.ndarray, out: np.ndarray) -> None:
    """Spread a few rows of A over just the features they use, then pass over B once for them all.

    `place` maps a feature to its row of that dense tile, and the unused ones to 0.
    """
    total = np.empty(_SPARSE_TILE, out.dtype)
    for first in range(0, len(out), _SPARSE_TILE):
        height = min(_SPARSE_TILE, len(out) - first)
        tile = _spread_rows(A, first, height, place)
        scratch = total, np.empty(len(tile), np.uint32), np.empty(len(tile), out.dtype)
        for j in range(out.shape[1]):
            _combine_rows(tile, place, B, j, scratch)
            for i in range(height):
                out[first + i, j] = total[i]
        for i in range(first, first + height):
            for entry in range(A.starts[i], A.stops[i]):
                place[A.columns[entry]] = 0


@jit(no_cpython_wrapper=True)
def _spread_rows(A: SparseRows, first: int, height: int, place: np.ndarray) -> np.ndarray:
    n_used = 0
    for i in range(first, first + height):
        for entry in range(A.starts[i], A.stops[i]):
            if place[A.columns[entry]] == 0:
                n_used += 1
                place[A.columns[entry]] = n_used
    tile = np.zeros((n_used + 1, _SPARSE_TILE), A.data.dtype)
    for i in range(height):
        for entry in range(A.starts[first + i], A.stops[first + i]):
            tile[place[A.columns[entry]], i] = A.data[entry]
    return tile


@jit(_nrt=False, no_cpython_wrapper=True)
def _combine_rows(
    tile: np.ndarray, place: np.ndarray, B: SparseRows, j: int, scratch: _Scratch
) -> None:
    """Set `scratch.total` to the tile's rows weighted by row j of B."""
    total, rows, values = scratch
    count = 0
    for entry in range(B.starts[j], B.stops[j]):
        rows[count], values[count] = place[np.uint64(B.columns[entry])], B.data[entry]
        count += rows[count] > 0
    for i in range(len(total)):
        total[i] = 0
    add_rows(tile, rows, values[:count], total)
