"""Ridge regression of a plain table, in closed form.

With independent rows and no nuisance columns, one Gram matrix gives the same fit as the general
route, without its orthonormal basis. An ill-conditioned table is left to that route.

A large float32 table is factorised in float32, and its solution is corrected once from its
residuals. Where the columns are too dependent for that, float64 takes over.
"""

from functools import partial
from operator import call
from typing import Any, Literal, NamedTuple

import numpy as np

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.evidence import Evidence, maximize_gaussian_evidence
from sklearn_nnss02.glm.linalg import accurate_factor, median
from sklearn_nnss02.glm.regression.columns import Columns, suits_float32
from sklearn_nnss02.glm.regression.contrasts import Uncertainty
from sklearn_nnss02.glm.regression.least_squares import noise_variance, sum_of_squares
from sklearn_nnss02.glm.regression.roots import LEAST_SHARE, Root, find_root
from sklearn_nnss02.glm.regression.shifted import shifted_solver

# Factorising a matrix of more rows repays waking a thread.
_THREADED_ROWS = 250
# The multiplications in a Gram matrix, in all and for each series, that repay the correction.
_FLOAT32_WORK, _FLOAT32_COLUMNS = 5e7, 8
# A correction leaves about the square of its own share of the coefficients.
_MAX_CORRECTION = 1e-3
# Where least squares missed less than this share of the series, the ridge fit needs no correction.
_CLOSE_ENOUGH = 2e-6

Alpha = float | Literal["evidence"]


class TableFit(NamedTuple):
    """Coefficients have a row for each series. Any intercept is their last column."""

    coef: np.ndarray
    least_squares: np.ndarray
    unit: float
    variance: np.ndarray
    uncertainty: Uncertainty | None
    evidence: Evidence | None = None


@np.errstate(all="ignore")  # overflows fail the checks of accuracy
def fit_table(X: np.ndarray, y: np.ndarray, alpha: Alpha, has_intercept: bool) -> TableFit | None:
    """Return the fit, or None if the table needs the general route."""
    side = min(X.shape)
    repays = X.size * side > _FLOAT32_WORK and side > _FLOAT32_COLUMNS * y.shape[1]
    is_rough = X.dtype == np.float32 and repays and suits_float32(X, y)
    if is_rough and (fit := _fit(X, y, alpha, has_intercept)):
        return fit
    return _fit(X.astype(np.float64, copy=False), y, alpha, has_intercept)


def _fit(X: np.ndarray, y: np.ndarray, alpha: Alpha, has_intercept: bool) -> TableFit | None:
    columns, series = Columns.of(X, has_intercept), Columns.of(y, has_intercept)
    squares = sum_of_squares(series.values)
    total = squares - len(y) * series.mean**2
    if not (total > LEAST_SHARE**0.5 * squares).all():
        return None
    if len(X) > X.shape[1] + has_intercept:
        fit = _fit_tall(columns, series, total, alpha, has_intercept)
    elif alpha != "evidence":
        fit = _fit_wide(columns, series.centred(), total, alpha, has_intercept)
    else:
        return None
    if fit is None or not has_intercept:
        return fit
    x_mean, y_mean = columns.origin + columns.mean, series.origin + series.mean
    coef, plain = (np.column_stack([w, y_mean - w @ x_mean]) for w in fit[:2])
    return fit._replace(coef=coef, least_squares=plain)


def _fit_tall(
    columns: Columns, series: Columns, total: np.ndarray, alpha: Alpha, has_intercept: bool
) -> TableFit | None:
    (products, lengths), n_rows = columns.products(), len(series.values)
    square, is_rough = _median_square(products.diagonal()), products.dtype == np.float32
    if is_rough:  # rounding an offset would cost digits
        series = Columns(series.centred(), series.origin + series.mean, 0 * series.mean)
    moments = columns.dot(series.values, n_rows * series.mean)

    def factorize(alpha: Alpha) -> np.ndarray | None:
        return None if alpha in (0, "evidence") else accurate_factor(products, alpha * square)

    jobs: list[Any] = [partial(find_root, products, lengths, columns), partial(factorize, alpha)]
    root, upper = thread_map(call, jobs, None if len(products) > _THREADED_ROWS else 1)
    if root is None:
        return None
    coordinates, plain, rss, error = _least_squares(columns, series, root, moments, total)
    dof = n_rows - len(root.factor) - has_intercept
    variance = noise_variance(rss, total, dof, n_rows)
    shares, unit = _shares_and_unit(variance, square)
    coef, evidence = plain, None
    if alpha == "evidence":
        evidence = _best_alpha(root.factor * np.float64(unit), coordinates, rss, variance, n_rows)
        alpha, upper = evidence.alpha, factorize(evidence.alpha)
    if alpha:
        if not (solve := shifted_solver(products, upper, alpha * square, shares)):
            return None
        coef = solve(moments)
        if is_rough and error > _CLOSE_ENOUGH:
            residuals = series.values - columns.times(coef)
            coef += solve(columns.dot(residuals) - alpha * square * shares * coef)
    if has_intercept:
        root = root.with_intercept(columns.origin + columns.mean, n_rows)
    return TableFit(coef.T, plain.T, unit, variance, _uncertainty(root, variance, dof), evidence)


def _least_squares(
    columns: Columns, series: Columns, root: Root, moments: np.ndarray, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return what `Root.solve` does, the residual squares, and the share that was corrected."""
    coordinates, coef = root.solve(moments)
    rss = total - sum_of_squares(coordinates)
    if root.factor.dtype == np.float64 and (rss > LEAST_SHARE * total).all():
        return coordinates, coef, rss, 0.0
    residuals = series.centred() - columns.times(coef)
    missed, correction = root.solve(columns.dot(residuals))
    gain = sum_of_squares(missed)
    rss, error = sum_of_squares(residuals) - gain, float(np.max(gain / total)) ** 0.5
    return coordinates + missed, coef + correction, rss, error


def _uncertainty(root: Root, variance: np.ndarray, dof: int) -> Uncertainty:
    factor = root.factor.astype(np.float64, copy=False)
    lengths, levels = np.sqrt(sum_of_squares(factor)), np.zeros(len(variance), np.uint8)
    lengths[lengths == 0] = 1.0
    inverses: Any = None if root.inverse is None else root.inverse[None]
    return Uncertainty(inverses, factor, lengths, levels, variance, dof)


def _fit_wide(
    columns: Columns, y: np.ndarray, total: np.ndarray, alpha: float, has_intercept: bool
) -> TableFit | None:
    """The coefficients are a combination of the rows, which fit every series exactly."""
    kernel, variance = columns.kernel(has_intercept), noise_variance(total, total, 0, len(y))
    square = _median_square(sum_of_squares(columns.values) - len(y) * columns.mean**2)
    shares, unit = _shares_and_unit(variance, square)

    def fit(decay: float) -> np.ndarray | None:
        if not (solve := shifted_solver(kernel, accurate_factor(kernel, decay), decay, shares)):
            return None
        coef = columns.dot(by_row := solve(y))
        if kernel.dtype == np.float64:
            return coef
        correction = columns.dot(solve(y - columns.times(coef) - decay * shares * by_row))
        is_small = sum_of_squares(correction) < _MAX_CORRECTION**2 * sum_of_squares(coef)
        return coef + correction if is_small.all() else None

    fits = thread_map(fit, sorted({0.0, alpha * square}), None if len(y) > _THREADED_ROWS else 1)
    if fits[0] is None or fits[-1] is None:
        return None
    return TableFit(fits[-1].T, fits[0].T, unit, variance, None)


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


def _median_square(squares: np.ndarray) -> float:
    return median(squares[squares > 0])


def _shares_and_unit(variance: np.ndarray, square: float) -> tuple[np.ndarray, float]:
    """Return each series' share of the decay α·`square`, and the unit of `standard_errors`."""
    precision = median(1 / variance)
    return variance * precision, (square * precision) ** -0.5
