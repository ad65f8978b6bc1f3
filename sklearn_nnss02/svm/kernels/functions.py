"""Kernel functions, applied to blocks of inner products."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from sklearn_nnss02._core.jit import OPTIONS, jit
from sklearn_nnss02._core.products import inner_products
from sklearn_nnss02._core.vectormath import decay_in_place, exp

LINEAR, POLY, RBF, SIGMOID = range(4)
KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID}

_TILE_COLUMNS = 256


class Kernel(NamedTuple):
    kind: int = LINEAR
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


class _Gaussian(NamedTuple):
    gamma: float


TypedKernel = Kernel | _Gaussian


def typed(kernel: Kernel) -> TypedKernel:
    """Give the Gaussian a type of its own, so that compiled code holds only the formula in use."""
    return _Gaussian(kernel.gamma) if kernel.kind == RBF else kernel


def apply_kernel(
    kernel: TypedKernel, products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> None:
    """Turn inner products into kernel values, in place. The norms are squared."""
    formula = _gaussian if isinstance(kernel, _Gaussian) else _of_products
    formula(kernel, products, row_norms, column_norms)


@overload(apply_kernel, jit_options=OPTIONS, strict=False)
def _apply_kernel(kernel: Any, products: Any, row_norms: Any, column_norms: Any) -> Any:
    return (_gaussian if kernel.instance_class is _Gaussian else _of_products).py_func


@jit
def _gaussian(
    kernel: _Gaussian, products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> None:
    gamma = products.dtype.type(kernel.gamma)
    for i in range(len(products)):
        row, norm = products[i], row_norms[i]
        for j in range(len(row)):
            row[j] = gamma * ((row[j] - norm) + (row[j] - column_norms[j]))
        decay_in_place(row)


@jit
def _of_products(
    kernel: Kernel, products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> None:
    """Apply a kernel that needs no norms: the linear, the polynomial or the sigmoid."""
    if kernel.kind == LINEAR:
        return
    real = products.dtype.type
    gamma, coef0, one = real(kernel.gamma), real(kernel.coef0), real(1)
    base = np.empty(products.shape[1], products.dtype)
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            base[j] = gamma * row[j] + coef0
            row[j] = base[j] if kernel.degree & 1 else one
        if kernel.kind == SIGMOID:
            for j in range(len(row)):
                row[j] = one - (one + one) / (exp(base[j] + base[j]) + one)
            continue
        remaining = kernel.degree >> 1
        while remaining:  # by repeated squaring
            for j in range(len(row)):
                base[j] *= base[j]
                row[j] *= base[j] if remaining & 1 else one
            remaining >>= 1


def kernel_values(
    kernel: Kernel, products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> np.ndarray:
    """Return `products`, turned into kernel values."""
    if kernel.kind != LINEAR:
        apply_kernel(typed(kernel), products, row_norms, column_norms)
    return products


@jit
def dense_sums(
    kernel: TypedKernel,
    X: np.ndarray,
    norms: np.ndarray,
    vectors: np.ndarray,
    vector_norms: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """Return ``k(X, vectors[group]) @ weights[group]`` for each group between `bounds`.

    One call covers many tiles, so that threads seldom meet at Python's lock.
    """
    n, n_outputs = len(X), weights.shape[1]
    width = max(_TILE_COLUMNS, _TILE_COLUMNS**2 // (4 * n), min(X.shape[1] // 2, 4 * _TILE_COLUMNS))
    sums = np.empty((len(bounds) - 1, n, n_outputs))
    memory, term = np.empty(n * width, X.dtype), np.empty((n, n_outputs), X.dtype)
    for group in range(len(sums)):
        total = sums[group].reshape(-1)
        for k in range(len(total)):
            total[k] = 0
        for start in range(bounds[group], bounds[group + 1], width):
            stop = min(start + width, bounds[group + 1])
            block = memory[: n * (stop - start)].reshape(n, stop - start)
            inner_products(X, vectors[start:stop], block)
            apply_kernel(kernel, block, norms, vector_norms[start:stop])
            _add_product(block, weights[start:stop], term, total)
    return sums


@jit(inline="always")
def _add_product(A: np.ndarray, B: np.ndarray, scratch: np.ndarray, total: np.ndarray) -> None:
    if B.shape[1] == 1:  # for which a matrix product is slow
        column = B.reshape(-1)
        for i in range(len(A)):
            row, partial = A[i], A.dtype.type(0)
            for j in range(len(row)):
                partial += row[j] * column[j]
            total[i] += partial
    else:
        term = np.dot(A, B, scratch).reshape(-1)
        for k in range(len(total)):
            total[k] += term[k]


def float32_error(kernel: Kernel, norms: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a and b such that float32 gets kernel value (i, j) right to within a[i]·b[j].

    An inner product has `width` terms, whose rounding errors add up as a random walk.
    """
    kind, gamma, coef0, degree = kernel
    unit = 2.0**-24 * (4 + math.sqrt(width))
    norms = np.abs(norms, dtype=np.float64)
    if kind == RBF:
        # A far point j has a large error in the exponent, but a vanishing kernel value.
        return unit * (1 + 4 * gamma * norms), np.ones(len(norms))
    size = np.sqrt(gamma * norms + abs(coef0) + (kind == SIGMOID))
    if kind == POLY:
        size, unit = size**degree, unit * (degree + 1)
    size += 1e-12  # covers underflow
    return unit * size, size
