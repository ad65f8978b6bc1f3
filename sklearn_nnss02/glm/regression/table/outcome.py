"""What the fit of a table returns, and the unit in which its prior measures."""

from typing import Literal, NamedTuple

import numpy as np

from sklearn_nnss02.glm.evidence import Evidence
from sklearn_nnss02.glm.linalg import median
from sklearn_nnss02.glm.regression.contrasts import Uncertainty
from sklearn_nnss02.glm.regression.cross_validation import Search
from sklearn_nnss02.glm.regression.least_squares import sum_of_squares

# A value, or how to choose one: by the evidence, or by holding out each of these lists of rows.
Alpha = float | Literal["evidence"] | list[np.ndarray]


class TableFit(NamedTuple):
    """Coefficients have a row for each series. Any intercept is their last column."""

    coef: np.ndarray
    least_squares: np.ndarray
    unit: float
    variance: np.ndarray
    uncertainty: Uncertainty | None
    choice: Evidence | Search | None = None

    def with_intercept(self, x_mean: np.ndarray, y_mean: np.ndarray) -> "TableFit":
        coef, plain = (np.column_stack([w, y_mean - w @ x_mean]) for w in self[:2])
        return self._replace(coef=coef, least_squares=plain)

    def with_constant_series(
        self, is_constant: np.ndarray, levels: np.ndarray | None
    ) -> "TableFit":
        """Insert the marked series, which have no noise and only any intercept, their `levels`."""
        both = np.zeros((2, len(is_constant), self.coef.shape[1]))
        if levels is not None:
            both[..., -1] = levels
        variance = np.zeros(len(is_constant))
        both[:, ~is_constant], variance[~is_constant] = self[:2], self.variance
        known = self.uncertainty
        uncertainty = known and uncertainty_from(known.factor, variance, known.dof)
        return TableFit(both[0], both[1], self.unit, variance, uncertainty, self.choice)


def uncertainty_from(factor: np.ndarray, variance: np.ndarray, dof: float) -> Uncertainty:
    """Leave out the inverse of the design's `factor`, which only a contrast would need."""
    lengths, levels = np.sqrt(sum_of_squares(factor)), np.zeros(len(variance), np.uint8)
    lengths[lengths == 0] = 1.0
    return Uncertainty(None, factor, lengths, levels, variance, dof)  # type: ignore[arg-type]


def median_square(squares: np.ndarray) -> float:
    return median(squares[squares > 0])


def shares_and_unit(variance: np.ndarray, square: float) -> tuple[np.ndarray, float]:
    """Return each series' share of the decay α·`square`, and the unit of `standard_errors`."""
    precision = median(1 / variance)
    return variance * precision, (square * precision) ** -0.5
