"""The compiled passes: the loss with its gradient, and products with its Hessian.

A pass takes a tile of rows forward to their logits and, while it is still in the cache, back to
the weights. The weights are (n_columns + 1, n_outputs), with the intercepts last.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from sklearn_nnss02._core.jit import OPTIONS, jit, readonly
from sklearn_nnss02._core.processor import flush_denormals, restore_mode
from sklearn_nnss02._core.products import (
    add_rows,
    apply_weights,
    multiply,
    multiply_vector,
    transpose,
)
from sklearn_nnss02._core.simd import as_matrix, combine_rows, scatter_row
from sklearn_nnss02.objective import losses

MOST_TILE_ROWS = 512
_IN_ORDER = np.arange(MOST_TILE_ROWS)


class SparseRows(NamedTuple):
    """CSR arrays. Unsigned indices spare a kernel the test for negative ones."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Job(NamedTuple):
    """What a pass reads and writes. Part i has the rows from bounds[i] to bounds[i + 1].

    It leaves its loss in values[i], and its gradient at the start of results[i]: output after
    output if X is dense, and like the weights if X is sparse.
    """

    X: Any
    labels: np.ndarray
    weight: np.ndarray
    expected: np.ndarray
    height: int
    bounds: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    results: np.ndarray


def sparse_rows(X: Any) -> SparseRows:
    starts, columns = (readonly(part).view(f"u{part.itemsize}") for part in (X.indptr, X.indices))
    return SparseRows(starts, columns, readonly(X.data))


@jit
def loss_pass(job: Job, part: int) -> None:
    """Compute the part's loss and gradient, and write its `expected` targets."""
    X, labels, weight, expected, height, bounds, weights, values, results = job
    n_outputs, total, last = len(expected), 0.0, bounds[part + 1]
    gradient = _zero_gradient(results[part], X, weights)
    memory = np.empty((4, n_outputs * height), weights.dtype)
    scratch = np.empty(n_outputs * max(len(weights), height), weights.dtype)
    for start in range(bounds[part], last, height):
        n = min(height, last - start)
        by_row, raw = as_matrix(memory[0], 0, n, n_outputs), as_matrix(memory[1], 0, n_outputs, n)
        target, slope = as_matrix(memory[2], 0, n_outputs, n), as_matrix(memory[3], 0, n_outputs, n)
        _forward(X, start, weights, by_row)
        transpose(by_row, raw)
        own, share = labels[start : start + n], weight[start : start + n]
        for k in range(n_outputs):
            for i in range(n):
                target[k, i] = own[i] == k + (n_outputs == 1)
        if n_outputs == 1:
            total += losses.logistic_loss(0.0, raw, target, share, slope)
        else:
            total += losses.multinomial_loss(0.0, raw, target, share, slope)
        for k in range(n_outputs):
            probability = expected[k, start:]
            for i in range(n):
                probability[i] = slope[k, i] / share[i] + target[k, i]
        _pull_back(X, start, slope, scratch, gradient)
    values[part] = total


@jit
def curvature_pass(job: Job, part: int) -> None:
    """Multiply the weights by the part's Hessian at the `expected` targets."""
    X, _, weight, expected, height, bounds, weights, _, results = job
    mode, n_outputs, mean = flush_denormals(), len(expected), np.empty(height)
    product, last = _zero_gradient(results[part], X, weights), bounds[part + 1]
    memory = np.empty((2, n_outputs * height), weights.dtype)
    scratch = np.empty(n_outputs * max(len(weights), height), weights.dtype)
    for start in range(bounds[part], last, height):
        n = min(height, last - start)
        by_row, raw = as_matrix(memory[0], 0, n, n_outputs), as_matrix(memory[1], 0, n_outputs, n)
        _forward(X, start, weights, by_row)
        transpose(by_row, raw)
        # A row's Hessian is diag(p) − p·pᵀ, for one output as for many.
        share = weight[start:]
        for i in range(n):
            mean[i] = 0
        for k in range(n_outputs):
            probability = expected[k, start:]
            for i in range(n):
                mean[i] += probability[i] * raw[k, i]
        for k in range(n_outputs):
            probability = expected[k, start:]
            for i in range(n):
                raw[k, i] = share[i] * probability[i] * (raw[k, i] - mean[i])
        _pull_back(X, start, raw, scratch, product)
    restore_mode(mode)


@jit(no_cpython_wrapper=True)
def _pull_back(X: Any, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` what a tile's (n_outputs, n_rows) `slope` gives each weight and intercept."""
    for k in range(len(slope)):
        total = 0.0
        for i in range(slope.shape[1]):
            total += slope[k, i]
        out[k, -1] += total
    _backward(X, start, slope, scratch, out)


@jit(inline="always")
def _zero_gradient(memory: np.ndarray, X: Any, weights: np.ndarray) -> np.ndarray:
    for i in range(len(memory)):
        memory[i] = 0
    return _as_gradient(X, memory, len(weights), weights.shape[1])


def _as_gradient(X: Any, memory: np.ndarray, width: int, n_outputs: int) -> Any:
    """Return `memory` as an (n_outputs, width) array in X's layout. Only kernels call this."""


def _forward(X: Any, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to the logits of the rows from `start` on. Only kernels call this."""


def _backward(X: Any, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Add `slope` times the rows from `start` on to `out`. Only kernels call this."""


@overload(_as_gradient, jit_options=OPTIONS, strict=False)
def _choose_layout(X: Any, memory: Any, width: Any, n_outputs: Any) -> Callable[..., Any]:
    if isinstance(X, types.Array):
        return lambda X, memory, width, n_outputs: as_matrix(memory, 0, n_outputs, width)
    return lambda X, memory, width, n_outputs: as_matrix(memory, 0, width, n_outputs).T


@overload(_forward, jit_options=OPTIONS, strict=False)
def _choose_forward(X: Any, start: Any, weights: Any, out: Any) -> Callable[..., None]:
    if not isinstance(X, types.Array):
        return _sparse_forward
    return _short_forward if X.dtype == types.int16 else _dense_forward


@overload(_backward, jit_options=OPTIONS, strict=False)
def _choose_backward(X: Any, start: Any, slope: Any, scratch: Any, out: Any) -> Callable[..., None]:
    if not isinstance(X, types.Array):
        return _sparse_backward
    return _short_backward if X.dtype == types.int16 else _dense_backward


def _dense_forward(X: np.ndarray, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    apply_weights(X[start : start + len(out)], weights[:-1], weights[-1], out)


def _dense_backward(
    X: np.ndarray, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    rows, term = X[start : start + slope.shape[1]], as_matrix(scratch, 0, len(slope), X.shape[1])
    if len(slope) == 1:
        add_rows(rows, _IN_ORDER, slope[0], out[0, :-1])
        return
    multiply(slope, rows, scratch[:0], term)
    for k in range(len(term)):
        for j in range(X.shape[1]):
            out[k, j] += term[k, j]


def _short_forward(X: np.ndarray, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Rows of int16 serve a single output."""
    flat, logits = as_matrix(weights, 0, 1, len(weights))[0], as_matrix(out, 0, 1, len(out))[0]
    multiply_vector(X[start : start + len(out)], flat[:-1], flat[-1], logits)


def _short_backward(
    X: np.ndarray, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    add_rows(X[start : start + slope.shape[1]], _IN_ORDER, slope[0], out[0, :-1])


def _sparse_forward(X: SparseRows, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    (starts, columns, values), flat = X, weights.reshape(-1)
    for i in range(len(out)):
        low, high = starts[start + i], starts[start + i + 1]
        if out.shape[1] == 1:
            total = flat[-1]
            for entry in range(low, high):
                total += values[entry] * flat[columns[entry]]
            out[i, 0] = total
        else:
            for k in range(out.shape[1]):
                out[i, k] = weights[-1, k]
            combine_rows(values, columns, low, high, weights, out, i)


def _sparse_backward(
    X: SparseRows, start: int, slope: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    (starts, columns, values), by_row = X, as_matrix(scratch, 0, slope.shape[1], len(slope))
    by_column = out.T
    flat = as_matrix(by_column, 0, 1, out.size)[0]
    transpose(slope, by_row)
    for i in range(len(by_row)):
        low, high = starts[start + i], starts[start + i + 1]
        if len(slope) == 1:
            factor = by_row[i, 0]
            for entry in range(low, high):
                flat[columns[entry]] += factor * values[entry]
        else:
            scatter_row(values, columns, low, high, by_row, i, by_column)
