"""A table with no more rows than columns, whose coefficients are a combination of its rows."""

from functools import partial

import numpy as np

from sklearn_nnss02.glm.linalg import accurate_factor, gram
from sklearn_nnss02.glm.regression.least_squares import noise_variance, sum_of_squares
from sklearn_nnss02.glm.regression.table.columns import Columns
from sklearn_nnss02.glm.regression.table.factorize import (
    LEAST_SHARE,
    NEGLIGIBLE_SHARE,
    Cutoff,
    Vectors,
    factorize,
)
from sklearn_nnss02.glm.regression.table.folds import search_alpha, wide_fold
from sklearn_nnss02.glm.regression.table.outcome import (
    TableFit,
    median_square,
    shares_and_unit,
    uncertainty_from,
)
from sklearn_nnss02.glm.regression.table.roots import NullSpace, Root
from sklearn_nnss02.glm.regression.table.shifted import shifted_solver
from sklearn_nnss02.optimize.conjugate_gradient import Operator

# In float32, a few corrections still converge at this eigenvalue.
ROUGH_SHARE = 2e-5
# A correction leaves about the square of its own share of the coefficients.
_LAST_CORRECTION, _MAX_CORRECTIONS = 1e-3, 3
# Below this eigenvalue, the rounding of huge weights on the rows would spoil the fit.
_LEAST_EIGENVALUE = 1e-16


def fit_wide(
    columns: Columns,
    series: Columns,
    total: np.ndarray,
    alpha: float | list[np.ndarray],
    has_intercept: bool,
    cutoff: Cutoff,
) -> TableFit | None:
    """Return the fit without its intercept, or None if it needs more precision."""
    y = series.centred()
    squares = sum_of_squares(columns.values) - len(y) * columns.mean**2
    vectors, square = _as_vectors(columns, squares, has_intercept, cutoff), median_square(squares)
    decay = 0.0 if isinstance(alpha, list) else alpha * square
    root, upper = factorize(vectors, decay)
    if root is None or root.least < _LEAST_EIGENVALUE:
        return None
    dof = len(y) - root.rank
    if dof and square < NEGLIGIBLE_SHARE * squares.max():  # a huge column hides the others
        return None
    null = NullSpace(root, np.ones(len(y))) if dof else None
    # What the rows cannot fit changes no coefficient, but a small decay would amplify its rounding.
    noise = null.part_of(y) if null else np.zeros_like(y)
    y, rss = y - noise, sum_of_squares(noise)
    variance = noise_variance(rss * (rss > NEGLIGIBLE_SHARE * total), total, dof, len(y))
    shares, unit = shares_and_unit(variance, square)
    search, kernel = None, vectors.products
    if isinstance(alpha, list):
        fold = partial(wide_fold, kernel, series.centred(), has_intercept)
        search = search_alpha(fold, alpha, square * shares, variance, total, columns.values.shape)
        if null:  # the search often ends at a decay that leaves the kernel all but singular
            kernel = kernel + kernel.diagonal().mean() * null.part_of(np.eye(len(y)))
        upper = accurate_factor(kernel, decay := search.alpha * square)
    is_accurate = not vectors.is_rough and root.least > LEAST_SHARE
    coef = plain = _coefficients(columns, y, partial(_solve, root, null), 0.0, is_accurate)
    if decay:
        solve = shifted_solver(kernel, upper, decay, shares)
        coef = solve and _coefficients(columns, y, solve, decay * shares, not vectors.is_rough)
    if coef is None or plain is None:
        return None
    uncertainty = None
    if null and not alpha:  # the factor is as large as the table, which only tests are worth
        uncertainty = uncertainty_from(_design_factor(null, columns, has_intercept), variance, dof)
    return TableFit(coef.T, plain.T, unit, variance, uncertainty, search)


def _as_vectors(columns: Columns, squares: np.ndarray, is_centred: bool, cutoff: Cutoff) -> Vectors:
    """Describe the rows. A `lift` on each product restores the direction that centring takes."""
    kernel, lift = gram(columns.values.T), 0.0
    uncentred = kernel.diagonal().astype(np.float64)
    if is_centred:
        means = kernel.mean(axis=0)
        lift = float(kernel.trace() - means.sum()) / kernel.size
        kernel -= means - lift
        kernel -= (means - means.mean())[:, None]

    def measure(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        combined, sums = columns.dot(weights), weights.sum(axis=0)
        return columns.times(combined) + lift * sums, gram(combined) + lift * np.outer(sums, sums)

    def safe_cutoff() -> Cutoff:
        is_uneven = median_square(squares) < LEAST_SHARE * squares.max()
        is_exact = cutoff == Cutoff.NONE or is_uneven or columns.has_outliers(squares)
        return Cutoff.NONE if is_exact else Cutoff.ALL_NEGLIGIBLE

    lengths = np.sqrt(np.maximum(uncentred, kernel.diagonal()))
    return Vectors(kernel, lengths + (lengths == 0), measure, safe_cutoff, ROUGH_SHARE)


def _solve(root: Root, null: NullSpace | None, y: np.ndarray) -> np.ndarray:
    """Return weights on the rows that fit y as well as any can."""
    return root.weights(root.coordinates(y - null.part_of(y) if null else y))


def _coefficients(
    columns: Columns, y: np.ndarray, solve: Operator, decays: np.ndarray | float, is_accurate: bool
) -> np.ndarray | None:
    """Return the coefficients, corrected from their residuals unless `solve` is accurate."""
    coef = columns.dot(by_row := solve(y))
    if is_accurate:
        return coef
    for _ in range(_MAX_CORRECTIONS):
        change = solve(y - columns.times(coef) - decays * by_row)
        correction = columns.dot(change)
        coef, by_row = coef + correction, by_row + change
        if (sum_of_squares(correction) <= _LAST_CORRECTION**2 * sum_of_squares(coef)).all():
            return coef
    return None


def _design_factor(null: NullSpace, columns: Columns, has_intercept: bool) -> np.ndarray:
    """Return a root of the Gram matrix of the columns as given, followed by any constant."""
    design = np.ones((len(columns.values), len(columns.mean) + has_intercept))
    np.add(columns.values, columns.origin, out=design[:, : len(columns.mean)])
    return null.fold(design)
