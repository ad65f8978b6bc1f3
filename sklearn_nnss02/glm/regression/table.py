"""Ridge regression of a plain table, in closed form.

With independent rows and no nuisance columns, one Gram matrix gives the same fit as the general
route, without its orthonormal basis. An ill-conditioned table is left to that route.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.evidence import Evidence, maximize_gaussian_evidence
from sklearn_nnss02.glm.linalg import accurate_factor, gram, median
from sklearn_nnss02.glm.regression.contrasts import Uncertainty
from sklearn_nnss02.glm.regression.least_squares import noise_variance, sum_of_squares
from sklearn_nnss02.glm.regression.maps import GaussianLoss
from sklearn_nnss02.glm.regression.roots import LEAST_SHARE, find_root

# Rows that tell whether the columns lie far from zero.
_SAMPLE_ROWS = 16
# Factorising a matrix of more rows repays waking a thread.
_THREADED_ROWS = 250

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
        return cls(values, origin, gram(values, np.ones((len(values), 1)))[:, 0] / len(values))


@np.errstate(all="ignore")  # overflows fail the checks of accuracy
def fit_table(X: np.ndarray, y: np.ndarray, alpha: Alpha, has_intercept: bool) -> TableFit | None:
    """Return the fit, or None if the table needs the general route."""
    columns, series = _Columns.of(X, has_intercept), _Columns.of(y, has_intercept)
    squares = sum_of_squares(series.values)
    total = squares - len(y) * series.mean**2
    if not (total > LEAST_SHARE**0.5 * squares).all():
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
    moments = gram(X, series.values) - n_rows * mean[:, None] * series.mean

    def shrunk(alpha: float, variance: np.ndarray) -> np.ndarray | None:
        return _solve(
            products, moments, alpha * variance / _unit(products.diagonal(), variance) ** 2
        )

    jobs: list[Callable[[], Any]] = [partial(find_root, products, lengths, X, mean)]
    if len(total) == 1 and alpha != "evidence" and alpha and len(products) > _THREADED_ROWS:
        jobs.append(partial(shrunk, alpha, np.ones(1)))  # the variance of a lone series cancels
    root, *early = thread_map(call, jobs)
    if root is None:
        return None
    coordinates, plain = root.solve(moments)
    rss, dof = total - sum_of_squares(coordinates), n_rows - len(root.factor) - has_intercept
    if not (rss > LEAST_SHARE * total).all():
        rss = sum_of_squares(series.values - series.mean + mean @ plain - X @ plain)
    variance = noise_variance(rss, total, dof, n_rows)
    unit = _unit(products.diagonal(), variance)
    evidence = None
    if alpha == "evidence":
        evidence = _best_alpha(root.factor * unit, coordinates, rss, variance, n_rows)
        alpha = evidence.alpha
    coef = early[0] if early else shrunk(alpha, variance) if alpha else plain
    if coef is None:
        return None
    factor, inverse = root.with_intercept(columns.origin + mean, n_rows) if has_intercept else root
    lengths, levels = np.sqrt(sum_of_squares(factor)), np.zeros(len(total), np.uint8)
    lengths[lengths == 0] = 1.0
    inverses: Any = None if inverse is None else inverse[None]
    uncertainty = Uncertainty(inverses, factor, lengths, levels, variance, dof)
    return TableFit(coef.T, plain.T, unit, variance, uncertainty, evidence)


def _fit_wide(
    columns: _Columns, series: _Columns, total: np.ndarray, alpha: float, has_intercept: bool
) -> TableFit | None:
    """The coefficients are a combination of the rows, which fit every series exactly."""
    X, y = columns.values, series.values - series.mean
    kernel = gram(X.T)
    if has_intercept:
        means = kernel.mean(axis=0)
        # The constant lifts the one direction that centring takes.
        kernel -= means - (kernel.trace() - means.sum()) / kernel.size
        kernel -= (means - means.mean())[:, None]
    variance = noise_variance(total, total, 0, len(X))
    unit = _unit(sum_of_squares(X) - len(X) * columns.mean**2, variance)
    decays = [np.zeros(1), alpha * variance / unit**2][: 2 if alpha else 1]
    solved = thread_map(partial(_solve, kernel, y), decays, None if len(X) > _THREADED_ROWS else 1)
    if solved[0] is None or solved[-1] is None:
        return None
    by_row = np.hstack([solved[0], solved[-1]])
    plain, coef = np.vsplit(by_row.T @ X - np.outer(by_row.sum(axis=0), columns.mean), 2)
    return TableFit(coef, plain, unit, variance, None)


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


def _unit(squares: np.ndarray, variance: np.ndarray) -> float:
    """Return what `standard_errors` gives under the ridge prior."""
    return (median(squares[squares > 0]) * median(1 / variance)) ** -0.5


def _solve(products: np.ndarray, moments: np.ndarray, decay: np.ndarray) -> np.ndarray | None:
    """Solve (products + decay·I)·w = moments, with one decay for all columns or one for each."""
    if len(decay) > 1:
        levels = np.zeros(len(decay), np.uint8)
        return GaussianLoss(products[None], moments, levels, 1 / decay).ridge_solution(1.0)
    upper = accurate_factor(products, decay[0])
    return None if upper is None else lapack.dpotrs(upper, moments)[0]
