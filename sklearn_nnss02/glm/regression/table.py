"""Ridge regression of a plain table, in closed form.

With independent rows and no nuisance columns, one Gram matrix gives the same fit as the general
route, without its orthonormal basis. An ill-conditioned table is left to that route.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_nnss02.glm.evidence import Evidence, maximize_gaussian_evidence
from sklearn_nnss02.glm.linalg import gram, median, multiply, row_triangle
from sklearn_nnss02.glm.regression.contrasts import Uncertainty
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE
from sklearn_nnss02.glm.regression.least_squares import noise_variance, sum_of_squares
from sklearn_nnss02.glm.regression.maps import GaussianLoss

# A column or series that the other columns explain but for this share still keeps ten digits.
_LEAST_SHARE = 1e-6
# Below this share, what is left of a column in a Gram matrix may be rounding.
_NO_SHARE = 1e-13
# Rows that tell whether the columns lie far from zero.
_SAMPLE_ROWS = 16

Alpha = float | Literal["evidence"]


class TableFit(NamedTuple):
    """Coefficients have a row for each series. Any intercept is their last column."""

    coef: np.ndarray
    least_squares: np.ndarray
    unit: float
    variance: np.ndarray
    uncertainty: Uncertainty | None
    evidence: Evidence | None = None


class _Columns(NamedTuple):
    """`values` + `origin` are the columns as given, and `values` − `mean` are centred."""

    values: np.ndarray
    origin: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, has_intercept: bool) -> "_Columns":
        origin = np.zeros(values.shape[1])
        if not has_intercept:
            return cls(values, origin, origin)
        sample = values[:: 1 + len(values) // _SAMPLE_ROWS]
        if (np.abs(values[0]) > 8 * np.ptp(sample, axis=0)).any():
            values, origin = values - values[0], values[0]
        return cls(values, origin, np.ones(len(values)) @ values / len(values))


@np.errstate(all="ignore")  # overflows fail the checks of accuracy
def fit_table(X: np.ndarray, y: np.ndarray, alpha: Alpha, has_intercept: bool) -> TableFit | None:
    """Return the fit, or None if the table needs the general route."""
    columns, series = _Columns.of(X, has_intercept), _Columns.of(y, has_intercept)
    squares = sum_of_squares(series.values)
    total = squares - len(y) * series.mean**2
    if not (total > _LEAST_SHARE**0.5 * squares).all():
        return None
    if len(X) > X.shape[1] + has_intercept:
        fit = _fit_tall(columns, series, total, alpha, has_intercept)
    else:
        fit = (
            None if alpha == "evidence" else _fit_wide(columns, series, total, alpha, has_intercept)
        )
    if fit is None or not has_intercept:
        return fit
    x_mean, y_mean = columns.origin + columns.mean, series.origin + series.mean
    coef, plain = (np.column_stack([w, y_mean - w @ x_mean]) for w in fit[:2])
    return fit._replace(coef=coef, least_squares=plain)


def _fit_tall(
    columns: _Columns, series: _Columns, total: np.ndarray, alpha: Alpha, has_intercept: bool
) -> TableFit | None:
    X, mean, n_rows = columns.values, columns.mean, len(columns.values)
    products = gram(X)
    lengths = np.sqrt(products.diagonal())
    products -= n_rows * mean[:, None] * mean
    root = _root(columns, products, lengths)
    if root is None:
        return None
    factor, inverse = root
    moments = multiply(series.values.T, X).T - n_rows * mean[:, None] * series.mean
    coordinates = inverse.T @ moments
    plain, rss = inverse @ coordinates, total - sum_of_squares(coordinates)
    dof = n_rows - len(factor) - has_intercept
    if not (rss > _LEAST_SHARE * total).all():
        rss = sum_of_squares(series.values - series.mean + mean @ plain - X @ plain)
    variance = noise_variance(rss, total, dof, n_rows)
    unit = _unit(products.diagonal(), variance)
    evidence = None
    if alpha == "evidence":
        evidence = _best_alpha(factor * unit, coordinates, rss, variance, n_rows)
        alpha = evidence.alpha
    coef = _solve(products, moments, alpha * variance / unit**2) if alpha else plain
    if coef is None:
        return None
    if has_intercept:
        factor, inverse = _with_intercept(factor, inverse, columns.origin + mean, n_rows)
    lengths, levels = np.sqrt(sum_of_squares(factor)), np.zeros(len(total), np.uint8)
    lengths[lengths == 0] = 1.0
    uncertainty = Uncertainty(inverse[None], factor, lengths, levels, variance, dof)
    return TableFit(coef.T, plain.T, unit, variance, uncertainty, evidence)


def _fit_wide(
    columns: _Columns, series: _Columns, total: np.ndarray, alpha: float, has_intercept: bool
) -> TableFit | None:
    """The coefficients are a combination of the rows, which fit every series exactly."""
    X, y = columns.values, series.values - series.mean
    kernel = gram(X.T)
    if has_intercept:
        means = kernel.mean(axis=0)
        kernel -= means + (means - means.mean())[:, None]
        kernel += kernel.trace() / kernel.size  # lifts the one direction that centring took
    variance = noise_variance(total, total, 0, len(X))
    unit = _unit(sum_of_squares(X) - len(X) * columns.mean**2, variance)
    plain = _solve(kernel, y, np.zeros(1))
    coef = _solve(kernel, y, alpha * variance / unit**2) if alpha else plain
    if plain is None or coef is None:
        return None
    coef, plain = (by_row.T @ X - np.outer(by_row.sum(0), columns.mean) for by_row in (coef, plain))
    return TableFit(coef, plain, unit, variance, None)


def _root(
    columns: _Columns, products: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return R with RᵀR = `products`, and its pseudo-inverse for columns of unit length."""
    lengths = np.where(lengths > 0, lengths, 1.0)
    scaled = products / lengths / lengths[:, None]
    upper, pivots, rank, _ = lapack.dpstrf(scaled.T, _NO_SHARE)
    if not (rank and np.isfinite(scaled).all() and upper[rank - 1, rank - 1] ** 2 > _LEAST_SHARE):
        return None
    upper, order = np.triu(upper[:rank]), np.argsort(pivots)
    inverse = np.zeros(upper.T.shape)
    inverse[:rank] = lapack.dtrtri(upper[:, :rank])[0]
    if rank < len(order):  # as where one-hot columns add up to the intercept
        null = np.eye(len(order))[:, rank:] - inverse @ upper[:, rank:]
        null = np.linalg.qr(null)[0]
        weights = null[order] / lengths[:, None]
        left = multiply(columns.values, weights) - columns.mean @ weights
        if not sum_of_squares(left).max() < RANK_TOLERANCE**2:
            return None
        inverse -= null @ (null.T @ inverse)
    return upper[:, order] * lengths, inverse[order] / lengths[:, None]


def _best_alpha(
    factor: np.ndarray, coordinates: np.ndarray, rss: np.ndarray, variance: np.ndarray, n_rows: int
) -> Evidence:
    """Along the singular vectors, the prior shrinks each coordinate by itself."""
    vectors, values, _ = np.linalg.svd(factor, full_matrices=False)
    curvatures, signals = values[:, None] ** 2 / variance, (vectors.T @ coordinates) ** 2 / variance
    floor = float(rss @ (1 / variance))

    def measure(alpha: float) -> tuple[float, float]:
        shrunk = signals / (curvatures + alpha) ** 2
        return floor + alpha**2 * shrunk.sum(), 0.5 * float(np.vdot(shrunk, curvatures))

    normalizer = 0.5 * n_rows * np.log(2 * np.pi * variance).sum()
    return maximize_gaussian_evidence(measure, curvatures, 1.0, n_rows * len(rss), normalizer, 1e-6)


def _with_intercept(
    factor: np.ndarray, inverse: np.ndarray, mean: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Extend a root of the centred columns, and its inverse, to the columns and a constant."""
    wider, wider_inverse = np.zeros((2, len(factor) + 1, len(mean) + 1))
    wider[0], wider[1:, :-1] = n_rows**0.5 * np.append(mean, 1.0), factor
    wider_inverse[1:, :-1], wider_inverse[1:, -1] = inverse.T, -mean @ inverse
    wider_inverse[0, -1] = n_rows**-0.5
    return wider, wider_inverse.T


def _unit(squares: np.ndarray, variance: np.ndarray) -> float:
    """Return what `standard_errors` gives under the ridge prior."""
    return (median(squares[squares > 0]) * median(1 / variance)) ** -0.5


def _solve(products: np.ndarray, moments: np.ndarray, decay: np.ndarray) -> np.ndarray | None:
    """Solve (products + decay·I)·w = moments, with one decay for all columns or one for each."""
    if len(decay) > 1:
        levels = np.zeros(len(decay), np.uint8)
        return GaussianLoss(products[None], moments, levels, 1 / decay).ridge_solution(1.0)
    shifted = products.copy()
    shifted.flat[:: len(shifted) + 1] += decay
    upper = row_triangle(shifted)
    return None if upper is None else lapack.dpotrs(upper, moments)[0]
