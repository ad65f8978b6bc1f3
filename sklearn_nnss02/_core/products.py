"""Matrix products inside kernels.

At the size of a minibatch, BLAS spends much of its time on packing and on waking threads, and its
rounding depends on the shape. Here each entry is summed in one fixed order, so a row's result
depends neither on the other rows nor on how threads share the work.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.simd import (
    SQUARE,
    TILE_ROWS,
    TILE_VECTORS,
    VECTOR_BYTES,
    as_matrix,
    product_tile,
    transpose_square,
)

_SHORT = 2
_tall_1, _tall_2, _tall_3 = (product_tile(TILE_ROWS, n) for n in (1, 2, 3))
_short_1, _short_2, _short_3 = (product_tile(_SHORT, n) for n in (1, 2, 3))


@jit(inline="always")
def multiply(left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to left @ right + bias. Only `left` may be strided; `bias` may be empty."""
    _multiply(left[:, :], right, bias, out)  # the slice counts as strided, so this compiles once


@jit(no_cpython_wrapper=True)
def _multiply(left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    n_rows, n_columns = out.shape
    lanes = VECTOR_BYTES // out.itemsize
    for column in range(0, n_columns, TILE_VECTORS * lanes):
        width = n_columns - column
        for row in range(0, n_rows, TILE_ROWS):
            if n_rows - row > _SHORT:
                if width > 2 * lanes:
                    _tall_3(left, right, bias, out, row, column)
                elif width > lanes:
                    _tall_2(left, right, bias, out, row, column)
                else:
                    _tall_1(left, right, bias, out, row, column)
            elif width > 2 * lanes:
                _short_3(left, right, bias, out, row, column)
            elif width > lanes:
                _short_2(left, right, bias, out, row, column)
            else:
                _short_1(left, right, bias, out, row, column)


@jit(inline="always")
def apply_weights(rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """Do `multiply` for contiguous rows. A single column would leave its vectors nearly empty."""
    if len(bias) > 1:
        multiply(rows, weights, bias, out)
        return
    column = as_matrix(weights[0], 0, 1, len(weights))
    for i in range(len(rows)):
        total = bias[0]
        for k in range(len(weights)):
            total += rows[i, k] * column[0, k]
        out[i, 0] = total


@jit
def transpose(source: np.ndarray, target: np.ndarray) -> None:
    """Set `target` to source.T."""
    n_rows, n_columns = source.shape
    if min(n_rows, n_columns) == 1:
        line, copy = as_matrix(source, 0, 1, source.size), as_matrix(target, 0, 1, source.size)
        for i in range(source.size):
            copy[0, i] = line[0, i]
        return
    if min(n_rows, n_columns) < SQUARE:
        for column in range(n_columns):
            for row in range(n_rows):
                target[column, row] = source[row, column]
        return
    # The last squares overlap their neighbours.
    for row in range(0, n_rows, SQUARE):
        for column in range(0, n_columns, SQUARE):
            transpose_square(
                source, target, min(row, n_rows - SQUARE), min(column, n_columns - SQUARE)
            )
