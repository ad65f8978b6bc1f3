"""Wide rows in the coordinates of their own span, where the ridge prior's optimum lies."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from sklearn_nnss02._core.jit import readonly
from sklearn_nnss02.glm.linalg import gram, median, pivoted_factor

# Up to here, rotating costs less than the Newton steps that it shortens.
_MAX_ROWS = 700
# Up to here it does so however few steps there are. A single map has the dual as well, and is
# rotated only while its fit must be very exact. Beyond, a sample of the rows decides.
_ROWS_PER_MAP, _ROWS_OF_ONE_MAP, _SAMPLED_ROWS = 70, 49, 24
# For more correlated rows than this, a sketch of the Hessian costs less.
_CORRELATED_ROWS_PER_MAP = 250
# Where all the loss's curvature is within this factor of the prior's, few steps are needed anyway.
_EASY_RATIO = 3e3
# A usual row, or column, is at least this share of the longest.
_USUAL_SHARE = 0.05
# What is left of a row beside the others is rounding, if it is this share of the longest. In the
# rows' products it is this share of their squares, and a root is accurate from the next share on.
_ROUNDING, _ROUNDING_OF_SQUARES, _ACCURATE_SQUARES = 1e-14, 1e-13, 1e-8
# The multiplications of a QR decomposition that Ctrl-C can wait for. Where rows and columns are of
# even sizes, the passes that it saves are worth far fewer.
_QR_WORK, _QR_WORK_IF_EVEN = 1e9, 1e7


class Rotation(NamedTuple):
    """The rows of `matrix` have the inner products of X's, in the basis `upper`⁻ᵀ·`rows`."""

    matrix: np.ndarray
    upper: np.ndarray
    rows: np.ndarray
    first_row: np.ndarray

    def undo(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients of X, and what they leave to the intercepts."""
        coef = solve_triangular(self.upper, maps.T, check_finite=False).T @ self.rows
        return coef, maps @ self.matrix[0] - coef @ self.first_row


def repays_rotation(X: np.ndarray, n_maps: int, reach: float, ratio: float) -> bool:
    """Decide for rows that lie within `reach`, whose weighted squares add up to `ratio` times α."""
    n_rows, n_columns = X.shape
    if n_rows > min(_MAX_ROWS, n_columns // 4):
        return False
    if n_rows <= (_ROWS_PER_MAP * n_maps if n_maps > 1 else _ROWS_OF_ONE_MAP):
        return True
    # Rows at right angles to one another need few passes as they are.
    squares, overlap = sample_rows(X, 1 / (reach or 1.0))
    is_correlated = overlap * n_rows > 1 and n_rows <= _CORRELATED_ROWS_PER_MAP * n_maps
    return ratio > _EASY_RATIO and (is_correlated or median(squares) < _USUAL_SHARE**2)


def sample_rows(X: np.ndarray, scales: np.ndarray | float) -> tuple[np.ndarray, float]:
    """Return the squared lengths of some scaled rows, and about their mean squared cosine.

    Its reciprocal is the number of directions in which the rows effectively vary.
    """
    sample = X[:: max(len(X) // _SAMPLED_ROWS, 1)] * scales
    products = sample @ sample.T
    squares = products.diagonal()
    own = float(squares @ squares)
    return squares, float(np.vdot(products, products) - own) / (len(sample) * own or 1.0)


def rotate(X: np.ndarray, squares: np.ndarray, fit_intercept: bool) -> Rotation | None:
    """Rotate X, whose columns have these mean `squares`, unless that is slow or inaccurate."""
    X = X.astype(np.float64, copy=False)
    kernel = gram(X.T)
    # Centring made the kernel singular. This adds a constant feature, which a free intercept
    # leaves unused.
    kernel += fit_intercept * kernel.trace() / kernel.size
    sizes = kernel.diagonal(), squares
    is_even = all(median(each) >= _USUAL_SHARE**2 * each.max() > 0 for each in sizes)
    if rotation := _by_independent_rows(X, kernel, is_even):
        return rotation
    return _by_qr(X) if X.size * len(X) < (_QR_WORK_IF_EVEN if is_even else _QR_WORK) else None


def _by_independent_rows(X: np.ndarray, kernel: np.ndarray, is_even: bool) -> Rotation | None:
    """Rows may repeat or combine others, but where sizes are uneven they may only seem to."""
    largest = kernel.diagonal().max()
    upper, order = pivoted_factor(kernel, _ROUNDING_OF_SQUARES * largest)
    rank = len(upper)
    is_accurate = rank and upper[-1, rank - 1] ** 2 > _ACCURATE_SQUARES * largest
    if not (is_accurate and (is_even or rank == len(X))):
        return None
    return Rotation(readonly(upper.T[order.argsort()]), upper[:, :rank], X[order[:rank]], X[0])


def _by_qr(X: np.ndarray) -> Rotation:
    """Outliers drown the other rows' products. QR is slow, but squares nothing."""
    basis, upper, order = qr(X.T, mode="economic", pivoting=True, check_finite=False)
    rank = max(1, int(np.sum(np.abs(upper.diagonal()) > _ROUNDING * abs(upper[0, 0]))))
    matrix = readonly(upper[:rank, order.argsort()].T)
    return Rotation(matrix, np.eye(rank), basis[:, :rank].T, matrix[0] @ basis[:, :rank].T)
