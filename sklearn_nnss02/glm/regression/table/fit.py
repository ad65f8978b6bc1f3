"""Choose the precision and the Gram matrix with which a table is fitted.

A large float32 table is factorised in float32, and its solution is corrected once from its
residuals. Where that would lose too many digits float64 takes over, and then the general route.
"""

from typing import Any

import numpy as np

from sklearn_nnss02.glm.regression.least_squares import sum_of_squares
from sklearn_nnss02.glm.regression.table import tall, wide
from sklearn_nnss02.glm.regression.table.columns import Columns, sample
from sklearn_nnss02.glm.regression.table.factorize import LEAST_SHARE, Cutoff, has_many_weak
from sklearn_nnss02.glm.regression.table.outcome import Alpha, TableFit

# The multiplications in a Gram matrix, in all and for each series, that repay the correction.
_FLOAT32_WORK, _FLOAT32_COLUMNS = 5e7, 8
# Between this range and its reciprocal, a column's products stay inside float32's range.
_FLOAT32_RANGE = 1e8
# The corner of a table that tells whether float32 is worth a try.
_TRIAL_VECTORS, _TRIAL_LENGTH = 48, 128


@np.errstate(all="ignore")  # overflows and NaN fail the checks of accuracy
def fit_table(X: np.ndarray, y: np.ndarray, alpha: Alpha, has_intercept: bool) -> TableFit | None:
    """Return the fit, or None if the table needs the general route."""
    series = Columns.of(y, has_intercept)
    squares = sum_of_squares(series.values)
    if squares.any() and not squares.all():
        fit = fit_table(X, y[:, squares != 0], alpha, has_intercept)
        return fit and fit.with_constant_series(squares == 0, y[0] if has_intercept else None)
    total = squares - len(y) * series.mean**2
    is_wide = len(X) <= X.shape[1] + has_intercept
    if not (total > LEAST_SHARE**0.5 * squares).all() or (is_wide and alpha == "evidence"):
        return None
    cutoff = Cutoff.ALL_NEGLIGIBLE if X.dtype == np.float32 else Cutoff.MANY_NEGLIGIBLE
    if alpha in (0, "evidence"):  # least squares is then more than a by-product
        cutoff = Cutoff.NONE
    solve: Any = wide.fit_wide if is_wide else tall.fit_tall
    may_be_rough = not isinstance(alpha, list) and _suits_float32(X, y)
    for dtype in (np.float32, np.float64) if may_be_rough else (np.float64,):
        columns = Columns.of(X, has_intercept, dtype)
        if fit := solve(columns, series, total, alpha, has_intercept, cutoff):
            means = (each.origin + each.mean for each in (columns, series))
            return fit.with_intercept(*means) if has_intercept else fit
    return None


def _suits_float32(X: np.ndarray, y: np.ndarray) -> bool:
    side = min(X.shape)
    repays = X.size * side > _FLOAT32_WORK and side > _FLOAT32_COLUMNS * y.shape[1]
    if X.dtype != np.float32 or not repays:
        return False
    ranges = np.append(np.ptp(sample(X), axis=0), np.ptp(sample(y), axis=0))
    is_in_range = (ranges < _FLOAT32_RANGE) & ((ranges > 1 / _FLOAT32_RANGE) | (ranges == 0))
    vectors, share = (X, tall.ROUGH_SHARE) if len(X) > side else (X.T, wide.ROUGH_SHARE)
    corner = sample(vectors, _TRIAL_LENGTH)[:, -_TRIAL_VECTORS:].astype(np.float64)
    corner -= corner.mean(axis=int(vectors is not X), keepdims=True)
    return bool(is_in_range.all()) and not has_many_weak(corner, share)
