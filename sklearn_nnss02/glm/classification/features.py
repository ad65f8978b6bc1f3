"""The classifier's features, in the form that makes its problem easiest."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import pieces, thread_map
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.glm.classification.dual import suits_dual
from sklearn_nnss02.glm.classification.kernels import sparse_rows
from sklearn_nnss02.glm.classification.rotation import (
    Rotation,
    repays_rotation,
    rotate,
    sample_rows,
)
from sklearn_nnss02.glm.linalg import subtract
from sklearn_nnss02.glm.newton import reciprocal
from sklearn_nnss02.glm.prior import Prior

# From this density on, dense products are the faster ones.
_DENSE_ENOUGH = 0.15
# Below this share of columns with any entry, leaving out the others repays its cost.
_FEW_USED = 0.8
# Between this mean square and its reciprocal, products of columns stay in float32's range.
_FLOAT32_SQUARES = 1e20
# Columns whose means hold less than this share of their mean square count as centred.
_OFF_CENTRE = 0.02


class Features:
    """X as a `matrix`, the weighted mean `squares` of its columns, and the way back.

    `reach` is roughly how far a row can lie from the others.

    Maps have the `width` of the matrix, plus one for any intercept. Dense columns are centred,
    which parts them from the intercept; sparse ones keep their means, the `offsets`. If the prior
    `is_isotropic`, the optimum lies in the span of the rows. Empty sparse columns are then left
    out, and wide data may be rotated into that span. The matrix is float64, or X as it was given.
    """

    matrix: Any
    squares: np.ndarray

    def __init__(
        self, X: Any, weight: np.ndarray, fit_intercept: bool, prior: Prior, n_maps: int
    ) -> None:
        """`n_maps` is the number of maps that will be fitted, in all. X is checked for NaN here."""
        n_rows, n_columns = X.shape
        self.fit_intercept, self.mean = fit_intercept, np.zeros(n_columns)
        self.is_isotropic = prior.is_ridge
        self.rotation: Rotation | None = None
        self.offsets: np.ndarray | None = None
        self.kept: np.ndarray | slice = slice(None)
        share = weight / weight.sum()
        if sparse.issparse(X) and X.nnz < _DENSE_ENOUGH * n_rows * n_columns:
            self._keep_sparse(sparse.csr_array(X, dtype=np.float64), share)
        else:
            self._centre(readonly(to_dense(X)), share)
        if not self.squares.sum() < 1e280:
            assert_all_finite(X, input_name="X")
            raise ValueError("X holds values whose squares overflow. Scale it.")
        is_dense = not sparse.issparse(self.matrix)
        if is_dense and self.is_isotropic:
            self._rotate(share, n_maps, prior.alpha / weight.sum())
        self.suits_dual = is_dense and suits_dual(self.matrix.shape, n_maps)
        self.width = self.matrix.shape[1] + fit_intercept
        self.squares = np.append(self.squares, 1.0)[: self.width]

    def _keep_sparse(self, X: sparse.csr_array, share: np.ndarray) -> None:
        moments, is_used = np.zeros((X.shape[1], 2)), np.zeros(X.shape[1], bool)
        self.reach = _add_sparse_moments(*sparse_rows(X), share, moments, is_used)
        if self.is_isotropic and 0 < np.count_nonzero(is_used) < _FEW_USED * len(is_used):
            self.kept = np.flatnonzero(is_used)
            columns = np.cumsum(is_used, dtype=X.indices.dtype).take(X.indices) - 1
            X = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(self.kept)))
        self.matrix, self.squares = X, moments[self.kept, 1]
        if self.fit_intercept:
            self.offsets = np.append(moments[self.kept, 0], 0.0)

    def _centre(self, X: np.ndarray, share: np.ndarray) -> None:
        # Measured from the first row, a constant column has a mean and a variance without rounding.
        origin = X[0].astype(np.float64)
        parts = pieces(len(X), 20 * X.size, 2 if len(X) < 2000 else 8)
        moments, reaches = zip(
            *thread_map(lambda rows: _moments(X[rows], origin, share[rows]), parts), strict=True
        )
        self.reach = max(reaches) ** 0.5
        with np.errstate(over="ignore", invalid="ignore"):
            shift, squares = np.sum(moments, axis=0)
            mean, variance = origin + shift, np.maximum(squares - shift**2, 0.0)
            self.matrix, self.squares = X, variance + mean**2
            if self.fit_intercept and np.any(mean**2 > _OFF_CENTRE * self.squares):
                self.matrix, self.squares, self.mean = subtract(X, mean), variance, mean

    @property
    def suits_float32(self) -> bool:
        sizes = self.squares[self.squares > 0]
        return bool(np.all((sizes < _FLOAT32_SQUARES) & (sizes > 1 / _FLOAT32_SQUARES)))

    @cached_property
    def n_directions(self) -> float:
        """In about how many directions dense rows vary, once the columns are scaled."""
        scales = np.sqrt(reciprocal(self.squares[: self.matrix.shape[1]]))
        with np.errstate(over="ignore", invalid="ignore"):  # rows of next to no weight can be huge
            return 1 / max(1 / self.width, sample_rows(self.matrix, scales)[1])

    def _rotate(self, share: np.ndarray, n_maps: int, alpha_per_row: float) -> None:
        ratio = float(self.squares.sum()) / alpha_per_row if alpha_per_row else np.inf
        if repays_rotation(self.matrix, n_maps, self.reach, ratio):
            self.rotation = rotate(self.matrix, self.squares, self.fit_intercept)
        if self.rotation:
            self.matrix = self.rotation.matrix
            self.squares = share @ self.matrix**2

    def coefficients(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients of X and the intercepts, from those of `matrix`."""
        own, offset = maps[:, : self.matrix.shape[1]], np.zeros(len(maps))
        if self.rotation:
            own, offset = self.rotation.undo(own)
        coef = np.zeros((len(maps), len(self.mean)))
        coef[:, self.kept] = own
        if not self.fit_intercept:
            return coef, np.zeros(len(maps))
        return coef, maps[:, -1] + offset - coef @ self.mean


@jit
def _moments(X: np.ndarray, origin: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the columns' two moments about `origin`, and the largest squared distance from it."""
    moments, largest = np.zeros((2, len(origin))), 0.0
    first, second = moments[0], moments[1]
    for i in range(0, len(X), 3):  # three rows to a pass over the moments
        k, m = min(i + 1, len(X) - 1), min(i + 2, len(X) - 1)
        p, q, r = share[i], share[k] * (k > i), share[m] * (m > k)
        to_a = to_b = to_c = 0.0
        for j in range(len(origin)):
            a, b, c = X[i, j] - origin[j], X[k, j] - origin[j], X[m, j] - origin[j]
            first[j] += p * a + q * b + r * c
            second[j] += p * a * a + q * b * b + r * c * c
            to_a, to_b, to_c = to_a + a * a, to_b + b * b, to_c + c * c
        largest = max(largest, to_a, to_b, to_c)
    return moments, largest


@jit
def _add_sparse_moments(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    share: np.ndarray,
    out: np.ndarray,
    is_used: np.ndarray,
) -> float:
    """Add up each column's two moments, mark those with entries, and return the largest entry."""
    largest = 0.0
    for i in range(len(share)):
        weight = share[i]
        for entry in range(starts[i], starts[i + 1]):
            value, column = values[entry], columns[entry]
            out[column, 0] += weight * value
            out[column, 1] += weight * value * value
            is_used[column] = True
            largest = abs(value) if abs(value) > largest else largest
    return largest
