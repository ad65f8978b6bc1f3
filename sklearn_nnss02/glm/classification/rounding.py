"""Narrow copies of the features. A pass over large data takes as long as reading them does."""

from typing import Any

import numpy as np

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import READ_COST, pieces, thread_map
from sklearn_nnss02.glm.classification.kernels import SparseRows

# int16 spans at least this many of a column's root mean squares, and at most twice as many. Its
# rounding then moves the optimum by about the default tolerance.
_SPAN = 16
_LARGEST = np.iinfo(np.int16).max


def in_float32(X: Any) -> Any:
    if isinstance(X, SparseRows):
        return X._replace(values=readonly(X.values, np.float32))
    if X.dtype == np.float32:
        return X
    rounded = np.empty(X.shape, np.float32)
    thread_map(lambda rows: np.copyto(rounded[rows], X[rows], "same_kind"), _parts(X))
    return readonly(rounded)


def in_int16(X: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return X in whole units, and each column's unit, unless a value is out of range.

    `squares` are the columns' mean squares. Units are powers of two, so that scaling is exact.
    """
    units = np.ldexp(1.0, np.frexp(np.sqrt(squares) * _SPAN / _LARGEST)[1])
    factors, counts = (1 / units).astype(np.float32), np.empty(X.shape, np.int16)
    fits = thread_map(lambda rows: _count_units(X[rows], factors, counts[rows]), _parts(X))
    return (readonly(counts), units) if all(fits) else None


def _parts(X: np.ndarray) -> list[slice]:
    return pieces(len(X), 2 * READ_COST * X.size, 8)


@jit
def _count_units(X: np.ndarray, factors: np.ndarray, out: np.ndarray) -> bool:
    for i in range(len(X)):
        n_beyond = np.int32(0)
        for j in range(len(factors)):
            count = np.rint(np.float32(X[i, j]) * factors[j])
            n_beyond |= abs(count) > np.float32(_LARGEST)
            out[i, j] = np.int32(count)
        if n_beyond:
            return False
    return True
