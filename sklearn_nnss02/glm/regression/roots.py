"""Square roots of the Gram matrix of a table's centred columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_nnss02.glm.linalg import lapack_in_place, multiply
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE
from sklearn_nnss02.glm.regression.least_squares import sum_of_squares

# A column or series that the other columns explain but for this share still keeps ten digits.
LEAST_SHARE = 1e-6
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
        coordinates = lapack.dtrtrs(self.factor, moments, trans=1)[0]
        return coordinates, lapack.dtrtrs(self.factor, coordinates)[0]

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


def find_root(
    products: np.ndarray, lengths: np.ndarray, X: np.ndarray, mean: np.ndarray
) -> Root | None:
    """Return the root of the `products` of X − mean, or None if it would lose too many digits.

    `lengths` are those of the columns of X, on which the rounding of the products depends.
    """
    lengths = np.where(lengths > 0, lengths, 1.0)
    lower = _scaled(products, lengths)
    if not np.isfinite(lower.diagonal()).all():
        return None
    if lapack_in_place("dpotrf", lower) and lapack.dpocon(lower.T, 1.0)[0] > LEAST_SHARE:
        lower *= np.tri(len(lower), dtype=bool)
        lower *= lengths[:, None]
        return Root(lower.T, None)
    return _pivoted_root(_scaled(products, lengths), lengths, X, mean)


def _scaled(products: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    scaled = products * (1 / lengths)
    scaled *= 1 / lengths[:, None]
    return scaled


def _pivoted_root(
    scaled: np.ndarray, lengths: np.ndarray, X: np.ndarray, mean: np.ndarray
) -> Root | None:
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
        if not sum_of_squares(multiply(X, weights) - mean @ weights).max() < RANK_TOLERANCE**2:
            return None
        inverse -= null @ (null.T @ inverse)
    return Root((lower[order] * lengths[:, None]).T, inverse[order] / lengths[:, None])
