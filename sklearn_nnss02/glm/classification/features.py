"""The classifier's features, in the form that makes its problem easiest."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.glm.linalg import gram, row_triangle

# From this density on, dense products are the faster ones.
_DENSE_ENOUGH = 0.15
# Up to here, rotating wide data costs less than the Newton steps that it shortens.
_MAX_ROTATED_ROWS = 700
# Columns whose means hold less than this share of their mean square count as centred.
_OFF_CENTRE = 0.02


class Features:
    """X as a float64 `matrix`, the weighted mean `squares` of its columns, and the way back.

    `reach` is roughly how far a row can lie from the others.

    Maps have the `width` of the matrix, plus one for any intercept. Dense columns are centred,
    which parts them from the intercept. If the prior `is_isotropic`, the optimum lies in the span
    of the rows, and wide data is rotated into that span.
    """

    def __init__(self, X: Any, weight: np.ndarray, fit_intercept: bool, is_isotropic: bool) -> None:
        n_rows, n_columns = X.shape
        self.fit_intercept, self.mean = fit_intercept, np.zeros(n_columns)
        self.rotation: tuple[np.ndarray, np.ndarray] | None = None
        share = weight / weight.sum()
        if sparse.issparse(X) and X.nnz < _DENSE_ENOUGH * n_rows * n_columns:
            self.matrix = sparse.csr_array(X, dtype=np.float64)
            with np.errstate(over="ignore"):
                squares = share.repeat(np.diff(self.matrix.indptr)) * self.matrix.data**2
            self.squares = np.bincount(self.matrix.indices, squares, n_columns)
            self.reach = float(np.abs(self.matrix.data).max(initial=0.0))
        else:
            self._centre(readonly(to_dense(X), np.float64), share)
        if not self.squares.sum() < 1e280:
            raise ValueError("X holds values whose squares overflow. Scale it.")
        is_wide = n_rows <= min(_MAX_ROTATED_ROWS, n_columns // 4)
        if is_isotropic and is_wide and not sparse.issparse(self.matrix):
            self._rotate(share)
        self.width = self.matrix.shape[1] + fit_intercept
        self.squares = np.append(self.squares, 1.0)[: self.width]

    def _centre(self, X: np.ndarray, share: np.ndarray) -> None:
        # Measured from the first row, a constant column has a mean and a variance without rounding.
        shift, squares = np.zeros((2, X.shape[1]))
        self.reach = _add_moments(X, share, shift, squares) ** 0.5
        with np.errstate(over="ignore", invalid="ignore"):
            mean, variance = X[0] + shift, np.maximum(squares - shift**2, 0.0)
            self.matrix, self.squares = X, variance + mean**2
            if self.fit_intercept and np.any(mean**2 > _OFF_CENTRE * self.squares):
                self.matrix, self.squares, self.mean = X - mean, variance, mean

    def _rotate(self, share: np.ndarray) -> None:
        """Replace X by a triangle with the same inner products between its rows."""
        kernel = gram(self.matrix.T)
        # Centring made the kernel singular. This adds a constant feature, which a free intercept
        # leaves unused.
        kernel += self.fit_intercept * kernel.trace() / kernel.size
        if (upper := row_triangle(kernel)) is not None:
            self.rotation, self.matrix = (upper, self.matrix), readonly(upper.T)
            self.squares = np.full(len(kernel), share @ kernel.diagonal() / len(kernel))

    def coefficients(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients of X and the intercepts, from those of `matrix`."""
        coef = maps[:, : self.matrix.shape[1]]
        offset = np.zeros(len(maps))
        if self.rotation:
            upper, X = self.rotation
            by_row = solve_triangular(upper, coef.T, check_finite=False).T
            # What the constant feature was given belongs to the intercept.
            offset = (coef @ upper[:, :1] - by_row @ (X @ X[:1].T))[:, 0]
            coef = by_row @ X
        if not self.fit_intercept:
            return coef, np.zeros(len(maps))
        return coef, maps[:, -1] + offset - coef @ self.mean


@jit
def _add_moments(X: np.ndarray, share: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Measure from the first row, and return the largest squared distance from it."""
    largest = 0.0
    for i in range(len(X)):
        distance = 0.0
        for j in range(X.shape[1]):
            offset = X[i, j] - X[0, j]
            first[j] += share[i] * offset
            second[j] += share[i] * offset * offset
            distance += offset * offset
        largest = max(largest, distance)
    return largest
