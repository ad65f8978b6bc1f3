"""Kernel functions, applied to blocks of inner products."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import exp

LINEAR, POLY, RBF, SIGMOID = range(4)
KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID}


class Kernel(NamedTuple):
    kind: int = LINEAR
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


def kernel_values(
    kernel: Kernel, products: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray
) -> np.ndarray:
    """Turn inner products into kernel values, in place. The norms are squared."""
    if kernel.kind == RBF:
        gaussian(products, kernel.gamma, row_norms, column_norms)
    elif kernel.kind == POLY:
        polynomial(products, kernel.gamma, kernel.coef0, kernel.degree)
    elif kernel.kind == SIGMOID:
        products *= kernel.gamma
        products += kernel.coef0
        np.tanh(products, out=products)
    return products


@jit
def gaussian(
    products: np.ndarray, gamma: float, row_norms: np.ndarray, column_norms: np.ndarray
) -> None:
    real = products.dtype.type
    # Differences of smaller values would be denormal, which is slow on many processors.
    floor, zero = real(0.75 * np.log(np.finfo(real).tiny)), real(0)
    for i in range(len(products)):
        row, norm = products[i], row_norms[i]
        for j in range(len(row)):
            exponent = real(gamma) * ((row[j] - norm) + (row[j] - column_norms[j]))
            exponent = floor if exponent < floor else exponent
            row[j] = exp(zero if exponent > zero else exponent)


@jit
def polynomial(products: np.ndarray, gamma: float, coef0: float, degree: int) -> None:
    real = products.dtype.type
    base = np.empty(products.shape[1], products.dtype)
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            base[j] = real(gamma) * row[j] + real(coef0)
            row[j] = base[j] if degree & 1 else real(1)
        remaining = degree >> 1
        while remaining:  # by repeated squaring
            for j in range(len(row)):
                base[j] *= base[j]
                row[j] *= base[j] if remaining & 1 else real(1)
            remaining >>= 1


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
