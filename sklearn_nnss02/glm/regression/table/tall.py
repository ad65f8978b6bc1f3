"""A table with more rows than columns, by the Gram matrix of its columns."""

from functools import partial

import numpy as np
from scipy.linalg import get_blas_funcs

from sklearn_nnss02.glm.evidence import Evidence, maximize_gaussian_evidence
from sklearn_nnss02.glm.linalg import accurate_factor, gram
from sklearn_nnss02.glm.regression.cross_validation import Search
from sklearn_nnss02.glm.regression.least_squares import noise_variance, sum_of_squares
from sklearn_nnss02.glm.regression.table.columns import Columns
from sklearn_nnss02.glm.regression.table.factorize import LEAST_SHARE, Cutoff, Vectors, factorize
from sklearn_nnss02.glm.regression.table.folds import search_alpha, tall_fold
from sklearn_nnss02.glm.regression.table.outcome import (
    Alpha,
    TableFit,
    median_square,
    shares_and_unit,
    uncertainty_from,
)
from sklearn_nnss02.glm.regression.table.roots import NullSpace, Root
from sklearn_nnss02.glm.regression.table.shifted import shifted_solver

# In float32 this eigenvalue keeps three digits of a standard error at worst, and usually five.
ROUGH_SHARE = 2e-4
# Where least squares missed less than this share of the series, the ridge fit needs no correction.
_CLOSE_ENOUGH = 2e-6


def fit_tall(
    columns: Columns,
    series: Columns,
    total: np.ndarray,
    alpha: Alpha,
    has_intercept: bool,
    cutoff: Cutoff,
) -> TableFit | None:
    """Return the fit without its intercept, or None if it needs more precision."""
    vectors, n_rows = _as_vectors(columns, cutoff), len(series.values)
    products, lengths = vectors.products, vectors.lengths
    square, is_rough = median_square(products.diagonal()), vectors.is_rough
    if is_rough:  # rounding an offset would cost digits
        series = Columns(series.centred(), series.origin + series.mean, 0 * series.mean)
    moments = columns.dot(series.values, n_rows * series.mean)
    decay = 0.0 if isinstance(alpha, str | list) else alpha * square
    root, upper = factorize(vectors, decay)
    if root is None:
        return None
    coordinates, plain, rss, error = _least_squares(columns, series, root, moments, total)
    plain = _shortest(plain, root, lengths)
    dof = n_rows - root.rank - has_intercept
    variance = noise_variance(rss, total, dof, n_rows)
    shares, unit = shares_and_unit(variance, square)
    choice: Evidence | Search | None = None
    if isinstance(alpha, list):
        fold = partial(tall_fold, columns, series.centred(), products, moments, has_intercept)
        choice = search_alpha(fold, alpha, square * shares, variance, total, columns.values.shape)
    elif alpha == "evidence":
        choice = _best_alpha(root.upper * np.float64(unit), coordinates, rss, variance, n_rows)
    if choice:
        upper = accurate_factor(products, decay := choice.alpha * square)
    coef = plain
    if decay:
        if not (solve := shifted_solver(products, upper, decay, shares)):
            return None
        coef = solve(moments)
        if is_rough and error > _CLOSE_ENOUGH:
            coef += solve(columns.dot(series.values - columns.times(coef)) - decay * shares * coef)
    if is_rough:  # along redundant directions, a small decay amplifies the rounding
        coef = _shortest(coef, root, np.ones(len(coef)))
    uncertainty = uncertainty_from(_design_factor(root, columns, has_intercept), variance, dof)
    return TableFit(coef.T, plain.T, unit, variance, uncertainty, choice)


def _as_vectors(columns: Columns, cutoff: Cutoff) -> Vectors:
    products, mean = gram(columns.values), columns.mean
    lengths, update = np.sqrt(products.diagonal(), dtype=float), get_blas_funcs("ger", [products])
    centred = update(-len(columns.values), mean, mean, a=products.T, overwrite_a=True).T

    def measure(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        combined = columns.times(weights)
        return columns.dot(combined), gram(combined)

    def safe_cutoff() -> Cutoff:
        return Cutoff.NONE if columns.has_outliers(centred.diagonal()) else cutoff

    return Vectors(centred, lengths + (lengths == 0), measure, safe_cutoff, ROUGH_SHARE)


def _least_squares(
    columns: Columns, series: Columns, root: Root, moments: np.ndarray, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the coordinates, coefficients and residual squares, and the share that was missed."""
    coordinates, is_rough = root.coordinates(moments), columns.values.dtype == np.float32
    coef, rss = root.weights(coordinates), total - sum_of_squares(coordinates)
    if not is_rough and root.least > LEAST_SHARE and (rss > LEAST_SHARE * total).all():
        return coordinates, coef, rss, 0.0
    if is_rough and root.least < ROUGH_SHARE**2:
        columns = columns.in_float64()
    residuals = series.centred() - columns.times(coef)
    missed = root.coordinates(columns.dot(residuals))
    gain = sum_of_squares(missed)
    rss, error = sum_of_squares(residuals) - gain, float(np.max(gain / total)) ** 0.5
    return coordinates + missed, coef + root.weights(missed), rss, error


def _shortest(coef: np.ndarray, root: Root, lengths: np.ndarray) -> np.ndarray:
    """Return the shortest coefficients with the same fit, for columns divided by `lengths`."""
    if root.rank == len(coef):
        return coef
    return coef - NullSpace(root, lengths).part_of(coef * lengths[:, None]) / lengths[:, None]


def _design_factor(root: Root, columns: Columns, has_intercept: bool) -> np.ndarray:
    """Return a root of the Gram matrix of the columns as given, followed by any constant."""
    own = root.factor
    if not has_intercept:
        return own.astype(np.float64)
    factor = np.zeros((len(own) + 1, own.shape[1] + 1), order="F")
    factor[0] = len(columns.values) ** 0.5 * np.append(columns.origin + columns.mean, 1.0)
    factor[1:, :-1] = own
    return factor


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
