"""The classifier's features, in the form that makes its problem easiest."""

from typing import Any

import numpy as np
from scipy import sparse

# From this density on, dense products are the faster ones.
_DENSE_ENOUGH = 0.15
# Up to here, rotating wide data costs less than the Newton steps that it shortens.
_MAX_ROTATED_ROWS = 600


class Features:
    """X with a last column of ones if there is an intercept, and the way back to coefficients.

    Dense columns are centred, which parts them from the intercept. If the prior `is_isotropic`,
    the optimum lies in the span of the rows, and wide data is rotated into that span.
    """

    def __init__(self, X: Any, weight: np.ndarray, fit_intercept: bool, is_isotropic: bool) -> None:
        n_rows, n_columns = X.shape
        self.fit_intercept, self.mean = fit_intercept, np.zeros(n_columns)
        self.rotation: tuple[np.ndarray, np.ndarray] | None = None
        _check_size(X.data if sparse.issparse(X) else X)
        if sparse.issparse(X) and X.nnz < _DENSE_ENOUGH * n_rows * n_columns:
            ones = sparse.csr_array(np.ones((n_rows, int(fit_intercept))))
            self.matrix = sparse.hstack([sparse.csr_array(X), ones], format="csr", dtype=np.float64)
            return
        X = X.toarray() if sparse.issparse(X) else X
        if fit_intercept:
            mean = (weight / weight.sum()).astype(X.dtype) @ X
            # A constant column must become exactly 0, or its rounding acts as a second intercept.
            self.mean = np.where(np.abs(mean - X[0]) <= 1e-4 * np.abs(mean), X[0], mean)
        self.matrix = np.empty((n_rows, n_columns + fit_intercept))
        centred = np.subtract(X, self.mean, out=self.matrix[:, :n_columns], dtype=np.float64)
        self.matrix[:, n_columns:] = 1.0
        if is_isotropic and n_rows <= min(_MAX_ROTATED_ROWS, n_columns // 2):
            self._rotate(centred)

    def _rotate(self, centred: np.ndarray) -> None:
        kernel = centred @ centred.T
        squares, vectors = np.linalg.eigh(kernel)
        # Centring leaves one zero. Any other tiny eigenvalue has lost its digits.
        kept = squares > 1e-9 * squares[-1]
        if np.sum(~kept) <= self.fit_intercept:
            lengths = np.sqrt(squares[kept])
            self.rotation = (vectors[:, kept] / lengths).T, centred
            self.matrix = np.hstack(
                [vectors[:, kept] * lengths, self.matrix[:, centred.shape[1] :]]
            )

    def coefficients(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients of X, and the intercepts."""
        coef = maps[:, : maps.shape[1] - self.fit_intercept]
        if self.rotation:
            coef = coef @ self.rotation[0] @ self.rotation[1]
        return coef, maps[:, -1] - coef @ self.mean if self.fit_intercept else np.zeros(len(maps))


def _check_size(values: np.ndarray) -> None:
    flat = values.ravel(order="K")
    if flat.dtype == np.float64 and np.vdot(flat, flat) > 1e280:
        raise ValueError("X holds values whose squares overflow. Scale it.")
