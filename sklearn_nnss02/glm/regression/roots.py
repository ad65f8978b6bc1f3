"""Square roots of the Gram matrix of a table's centred columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs, lapack

from sklearn_nnss02.glm.linalg import lapack_in_place, substitute
from sklearn_nnss02.glm.regression.columns import Columns
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE
from sklearn_nnss02.glm.regression.least_squares import sum_of_squares

# A column or series that the other columns explain but for this share still keeps ten digits.
LEAST_SHARE = 1e-6
# In float32 this share keeps three digits of a standard error at worst, and usually five.
_ROUGH_SHARE = 2e-4
# Below this share, what is left of a column in a Gram matrix may be rounding.
_NO_SHARE = 1e-13


class Root(NamedTuple):
    """A `factor` R with RᵀR = the Gram matrix, and its pseudo-inverse for columns of unit length.

    The inverse is None if R is an upper triangle: only a contrast would need it.
    """

    factor: np.ndarray
    inverse: np.ndarray | None

    def solve(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the series' coordinates in an orthonormal basis, and their coefficients."""
        if self.inverse is not None:
            coordinates = self.inverse.T @ moments
            return coordinates, self.inverse @ coordinates
        solve = get_lapack_funcs("trtrs", [self.factor])
        coordinates = solve(self.factor, moments, trans=1)[0]
        return coordinates.astype(np.float64), solve(self.factor, coordinates)[0].astype(np.float64)

    def with_intercept(self, mean: np.ndarray, n_rows: int) -> "Root":
        """Return the root of the columns before centring, followed by a constant."""
        wider = np.zeros((len(self.factor) + 1, len(mean) + 1), order="F")
        wider[0], wider[1:, :-1] = n_rows**0.5 * np.append(mean, 1.0), self.factor
        if self.inverse is None:
            return Root(wider, None)
        inverse = np.zeros(wider.T.shape)
        inverse[:-1, 1:], inverse[-1, 1:] = self.inverse, -mean @ self.inverse
        inverse[-1, 0] = n_rows**-0.5
        return Root(wider, inverse)


def invert_triangle(factor: np.ndarray, has_intercept: bool) -> np.ndarray:
    """Return the inverse that a `Root` left out. An intercept's column belongs in front."""
    triangle = np.roll(factor, has_intercept, axis=1)
    return np.roll(lapack.dtrtri(triangle)[0], -has_intercept, axis=0)


def find_root(products: np.ndarray, lengths: np.ndarray, columns: Columns) -> Root | None:
    """Return the root of the centred columns' `products`, or None if it would lose too many digits.

    `lengths` are those of the uncentred columns, on which the rounding of the products depends.
    """
    if not np.isfinite(products.diagonal()).all():
        return None
    lengths, lower = np.where(lengths > 0, lengths, 1.0), np.tril(products)
    is_rough = products.dtype == np.float32
    least = _ROUGH_SHARE if is_rough else LEAST_SHARE
    if lapack_in_place("potrf", lower) and _least_eigenvalue(lower.T, lengths) > least:
        return Root(lower.T, None)
    if is_rough:
        return None
    return _pivoted_root(products / np.outer(lengths, lengths), lengths, columns)


def _least_eigenvalue(upper: np.ndarray, lengths: np.ndarray) -> float:
    """Estimate it for columns of unit length, by inverse iteration. LAPACK's `pocon` is slower."""
    vector = np.cos(np.arange(1.0, len(upper) + 1) ** 2)  # unrelated to any data
    for _ in range(3):
        vector = lengths * substitute(upper, lengths * vector / np.linalg.norm(vector))
    return float(1 / np.linalg.norm(vector))


def _pivoted_root(scaled: np.ndarray, lengths: np.ndarray, columns: Columns) -> Root | None:
    upper, pivots, rank, _ = lapack.dpstrf(scaled.T, _NO_SHARE, overwrite_a=True)
    if not (rank and upper[rank - 1, rank - 1] ** 2 > LEAST_SHARE):
        return None
    # Both have a contiguous row for each column of X, so that they are quick to put in order.
    lower, order = np.tril(upper.T[:, :rank]), np.argsort(pivots)
    inverse = np.zeros(lower.shape)
    inverse[:rank] = lapack.dtrtri(lower[:rank], lower=True)[0].T
    if rank < len(order):  # as where one-hot columns add up to the intercept
        null = np.eye(len(order))[:, rank:] - inverse @ lower[rank:].T
        null = np.linalg.qr(null)[0]
        weights = null[order] / lengths[:, None]
        if not sum_of_squares(columns.times(weights)).max() < RANK_TOLERANCE**2:
            return None
        inverse -= null @ (null.T @ inverse)
    return Root((lower[order] * lengths[:, None]).T, inverse[order] / lengths[:, None])
