"""Passes over the classifier's rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map

_TILE_VALUES = 2**17
# Under a millisecond, starting threads costs more than they save.
THREADED_COST = 1e6
# Up to here BLAS is faster with X on the left, even though the result must be transposed.
_MAX_THIN_OUTPUTS = 12


class Tiles:
    """The `parts` of X, at slices of `rows`, that stay in the cache between two products.

    `cost` is the rough time of one pass in nanoseconds. Costs choose among routes, and are
    formulas, not measurements, so that the result does not depend on the machine.
    """

    def __init__(self, X: Any, n_outputs: int) -> None:
        n_rows, n_columns = X.shape
        per_value = 2 * n_outputs if sparse.issparse(X) else 0.5 + 0.05 * n_outputs
        self.cost = 3e4 + per_value * X.size + 2 * n_outputs * n_rows
        # Each tile returns a whole gradient, which must stay small beside the tile itself.
        n_values = X.size + 3 * n_outputs * n_rows
        count = 1 + n_values // max(_TILE_VALUES, 16 * n_outputs * n_columns)
        self.rows = [
            slice(*ends) for ends in pairwise(n_rows * i // count for i in range(count + 1))
        ]
        self.parts = [_cut(X, rows) for rows in self.rows]

    def sum(self, work: Callable[[int], np.ndarray]) -> np.ndarray:
        """Add up `work(tile)`, in an order that does not depend on the number of threads."""

        def add_up(tiles: range) -> np.ndarray:
            total = work(tiles[0]).astype(np.float64, order="C", copy=False)
            for tile in tiles[1:]:
                raise_if_cancelled()
                total += work(tile)
            return total

        tiles = range(len(self.rows))
        if self.cost < THREADED_COST:
            return add_up(tiles)
        return np.sum(thread_map(add_up, [tiles[first::8] for first in tiles[:8]]), axis=0)


def _cut(X: Any, rows: slice) -> Any:
    if not sparse.issparse(X):
        return X[rows]
    # SciPy's own slicing inspects every entry.
    starts = X.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    arrays = X.data[entries], X.indices[entries], starts - starts[0]
    return sparse.csr_array(arrays, shape=(len(starts) - 1, X.shape[1]))


def forward(maps: np.ndarray, X: Any) -> np.ndarray:
    """Return maps @ X.T. An entry of the maps beyond X's width is an intercept."""
    coef = maps[:, : X.shape[1]]
    if sparse.issparse(X) and _is_few(maps):
        raw = np.empty((len(maps), X.shape[0]))
        _gather(*_entries(X), readonly(maps), raw)
    elif _is_few(maps):
        raw = np.matvec(X, coef)
    elif sparse.issparse(X) or len(maps) <= _MAX_THIN_OUTPUTS:
        raw = (X @ coef.T.copy()).T.copy()
    else:
        raw = coef @ X.T
    if maps.shape[1] > X.shape[1]:
        raw += maps[:, -1:]
    return raw


def backward(responses: np.ndarray, X: Any, width: int) -> np.ndarray:
    """Return responses @ X, followed by the intercept's entry if `width` leaves room."""
    maps = np.zeros((len(responses), width), X.dtype)
    if not _is_few(responses):
        maps[:, : X.shape[1]] = responses @ X
    elif sparse.issparse(X):
        _scatter(*_entries(X), readonly(responses), False, maps)
    else:
        np.vecmat(responses, X, out=maps[:, : X.shape[1]])
    if width > X.shape[1]:
        maps[:, -1] = responses.sum(axis=1)
    return maps


def column_squares(weights: np.ndarray, X: Any) -> np.ndarray:
    """Return weights @ X², for sparse X."""
    squares = np.zeros((len(weights), X.shape[1]))
    _scatter(*_entries(X), readonly(weights), True, squares)
    return squares


def _is_few(vectors: np.ndarray) -> bool:
    """A product with a matrix takes at least as long as four products with vectors."""
    return len(vectors) <= 4


def _entries(X: Any) -> tuple[np.ndarray, ...]:
    """Unsigned indices spare a kernel the test for negative ones."""
    starts, columns = (readonly(part).view(f"u{part.itemsize}") for part in (X.indptr, X.indices))
    return starts, columns, readonly(X.data)


@jit
def _gather(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, maps: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(maps)):
        for i in range(len(starts) - 1):
            total = 0.0
            for entry in range(starts[i], starts[i + 1]):
                total += values[entry] * maps[k, columns[entry]]
            out[k, i] = total


@jit
def _scatter(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    is_squared: bool,
    out: np.ndarray,
) -> None:
    for k in range(len(factors)):
        for i in range(len(starts) - 1):
            factor = factors[k, i]
            for entry in range(starts[i], starts[i + 1]):
                value = values[entry]
                out[k, columns[entry]] += factor * (value * value if is_squared else value)
