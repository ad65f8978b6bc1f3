"""X @ weights + bias for prediction: one layer of a network, or a whole linear model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.products import apply_weights
from sklearn_nnss02._core.simd import combine_rows
from sklearn_nnss02._core.tiles import map_tiles
from sklearn_nnss02._core.validation import check_predict_input, is_finite_number, require_finite

# BLAS first packs its factors, which fewer rows do not repay.
_FEW_ROWS = 8
# Up to this many multiplications a linear model is left to NumPy, which needs no compilation.
_SMALL_WORK = 10**5
_MANY_OUTPUTS = 500
# A tile of a linear model repays waking a thread, and packing the weights.
_TILE_NANOSECONDS, _LEAST_TILE_ROWS = 6e5, 256


def is_for_blas(n_in: int, n_out: int) -> bool:
    """Tell whether BLAS is the quicker on many rows, since the weights outgrow the cache."""
    return n_in * n_out >= 2**18 or (n_in >= 500 and n_out >= 32)


def affine(X: Any, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Return X @ weights + bias in the weights' precision. X is an array or in CSR form.

    The shapes must fit.
    """
    if not isinstance(X, np.ndarray):
        out = np.tile(bias, (X.shape[0], 1))
        add_sparse_product(*csr_arrays(X, bias.dtype), readonly(weights), out)
        return out
    if len(X) > _FEW_ROWS:
        is_transposed = X.size > _SMALL_WORK // 10 and X.strides[0] < X.strides[1]
        if is_transposed or is_for_blas(*weights.shape):
            return _by_numpy(X.astype(bias.dtype, copy=False), weights, bias)
    rows = np.ascontiguousarray(X, bias.dtype if X.itemsize > bias.itemsize else None)
    if not rows.flags.writeable:  # a copy is cheaper than a second compilation
        rows = rows.copy()
    return _dense_affine(rows, np.ascontiguousarray(weights), bias)


def map_affine(
    function: Callable[[Any, np.ndarray], np.ndarray],
    X: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
) -> np.ndarray:
    """Join ``function(rows, rows @ coef.T + intercept)`` over tiles of X."""
    n_outputs, is_dense = len(coef), isinstance(X, np.ndarray)
    if X.size * n_outputs <= _SMALL_WORK or not (is_dense or n_outputs > 1):
        return function(X, _by_numpy(X, coef.T, intercept))
    if is_dense and _fans_out(coef):
        return function(X, _fanned_out(X, coef, intercept))
    if coef.shape[1] != X.shape[1]:  # users may assign coefficients, and kernels check no bounds
        raise ValueError(f"coef_ has {coef.shape[1]} columns, but X has {X.shape[1]}.")
    weights = np.ascontiguousarray(coef.T, np.float64)
    bias = np.full(n_outputs, intercept, np.float64)
    row_nanoseconds = X.size / X.shape[0] * (0.3 + 0.04 * n_outputs) + 2 * n_outputs
    height = max(int(_TILE_NANOSECONDS / row_nanoseconds), _LEAST_TILE_ROWS)
    if not is_dense:  # a tile of sparse rows would be a copy
        height = X.shape[0]
    return map_tiles(
        lambda rows: function(rows, affine(rows, weights, bias)), X, height, X.shape[0] > height
    )


def _fans_out(coef: np.ndarray) -> bool:
    """Tell whether writing the outputs is most of the work."""
    return len(coef) > max(_MANY_OUTPUTS, 4 * coef.shape[1])


def _fanned_out(X: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    if len(X) <= 4 * X.shape[1]:
        return _by_numpy(X, coef.T, intercept)
    # Copying both factors costs less than a second pass over their product.
    bias = np.broadcast_to(intercept, len(coef))
    return np.column_stack([X, np.ones(len(X))]) @ np.vstack([coef.T, bias])


def predict_linear(
    estimator: Any, X: Any, finish: Callable[[np.ndarray], np.ndarray], **options: Any
) -> np.ndarray:
    """Return `finish` of the (n_rows, n_outputs) values of `coef_` and `intercept_` on new data.

    NaN and infinity in X show in those values, which spares a pass to look for them.
    """

    def checked(rows: Any, values: np.ndarray) -> np.ndarray:
        if not is_finite_number(rows if is_input_smaller else values):
            require_finite(estimator, rows)
            if not np.isfinite(values).all():
                raise ValueError("X holds values so large that the model's outputs overflow.")
        return finish(values)

    X = check_predict_input(estimator, X, ensure_all_finite=False, **options)
    coef = np.atleast_2d(estimator.coef_)
    is_input_smaller = isinstance(X, np.ndarray) and _fans_out(coef)
    return map_affine(checked, X, coef, estimator.intercept_)


@np.errstate(over="ignore", invalid="ignore")  # callers check the result
def _by_numpy(X: Any, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return np.add(product := X @ weights, bias, out=product)


@jit
def _dense_affine(X: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    out = np.empty((len(X), len(bias)), bias.dtype)
    apply_weights(X, weights, bias, out)
    return out


def csr_arrays(X: Any, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, indices and row pointers of X, in the types that the kernels take."""
    return readonly(X.data, dtype), readonly(X.indices, np.int32), readonly(X.indptr, np.int64)


@jit
def add_sparse_product(
    values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        combine_rows(values, indices, indptr[row], indptr[row + 1], right, out, row)
