"""Kernel functions, applied to blocks of inner products."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import exp

LINEAR, POLY, RBF, SIGMOID = range(4)
KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID}

_SPARSE_TILE = 32


class Kernel(NamedTuple):
    kind: int = LINEAR
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


@jit
def apply_kernel(
    kernel: Kernel,
    products: np.ndarray,
    row_norms: np.ndarray,
    column_norms: np.ndarray,
    out: np.ndarray,
    slots: np.ndarray,
    start: int,
) -> None:
    """Write the kernel values for row i of `products` to ``out[slots[i], start:]``.

    The norms are squared. `products` is overwritten, and may be `out` itself.
    """
    real = products.dtype.type
    gamma, coef0, one = real(kernel.gamma), real(kernel.coef0), real(1)
    # Differences of values this small would be denormal, which is slow on many processors.
    floor = real(0.75 * np.log(np.finfo(real).tiny))
    width = products.shape[1]
    scratch = np.empty(width, products.dtype)
    for i in range(len(products)):
        row, target, norm = products[i], out[slots[i], start : start + width], row_norms[i]
        if kernel.kind == RBF:
            for j in range(width):
                exponent = gamma * ((row[j] - norm) + (row[j] - column_norms[j]))
                scratch[j] = floor if exponent < floor else (real(0) if exponent > 0 else exponent)
            for j in range(width):
                target[j] = exp(scratch[j])
            continue
        for j in range(width):
            scratch[j] = gamma * row[j] + coef0
        if kernel.kind == SIGMOID:
            for j in range(width):
                target[j] = one - (one + one) / (exp(scratch[j] + scratch[j]) + one)
        else:
            _power(scratch, kernel.degree, target)


@jit
def _power(base: np.ndarray, degree: int, out: np.ndarray) -> None:
    """Raise to a power by repeated squaring, which overwrites `base`."""
    for j in range(len(base)):
        out[j] = base[j] if degree & 1 else 1
    while degree > 1:
        degree >>= 1
        for j in range(len(base)):
            base[j] *= base[j]
            out[j] *= base[j] if degree & 1 else base.dtype.type(1)


def kernel_values(
    kernel: Kernel, products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> np.ndarray:
    """Turn inner products into kernel values, in place."""
    if kernel.kind != LINEAR:
        slots = np.arange(len(products))
        apply_kernel(kernel, products, row_norms, column_norms, products, slots, 0)
    return products


class SparseRows(NamedTuple):
    """CSR rows whose ends are kept apart, so that taking rows copies no values."""

    data: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    n_features: int

    def take(self, rows: np.ndarray | slice) -> "SparseRows":
        return self._replace(starts=self.starts[rows], stops=self.stops[rows])


def sparse_products(A: SparseRows, B: SparseRows) -> np.ndarray:
    """Return A·Bᵀ as a dense array."""
    out = np.empty((len(A.starts), len(B.starts)), A.data.dtype)
    _multiply_sparse(A, B, np.zeros(A.n_features, np.int32), out)
    return out


@jit
def _multiply_sparse(A: SparseRows, B: SparseRows, place: np.ndarray, out: np.ndarray) -> None:
    """Spread a few rows of A over just the features they use, then pass over B once for them all.

    `place` maps a feature to its row of that dense tile, and the unused ones to a row of zeros.
    """
    total = np.empty(_SPARSE_TILE, out.dtype)
    for first in range(0, len(out), _SPARSE_TILE):
        height = min(_SPARSE_TILE, len(out) - first)
        tile = _spread_rows(A, first, height, place)
        for j in range(out.shape[1]):
            _combine_rows(tile, place, B, j, total)
            for i in range(height):
                out[first + i, j] = total[i]
        for i in range(first, first + height):
            for entry in range(A.starts[i], A.stops[i]):
                place[A.columns[entry]] = 0


@jit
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


@jit(inline="always")
def _combine_rows(
    tile: np.ndarray, place: np.ndarray, B: SparseRows, j: int, total: np.ndarray
) -> None:
    for i in range(len(total)):
        total[i] = 0
    for entry in range(B.starts[j], B.stops[j]):
        row, value = np.uint32(place[np.uint64(B.columns[entry])]), B.data[entry]
        for i in range(len(total)):
            total[i] += value * tile[row, i]
