"""A table's columns, centred without a copy where that costs no digits."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02.glm.linalg import gram, multiply, subtract

# Rows that tell where the columns lie.
_SAMPLE_ROWS = 16
# By the size of a value: the distance from zero, in ranges of the sample, that products can bear.
_HARMLESS_OFFSET = {4: 0.5, 8: 8.0}
# Where usual rows hold less than this share of the columns' squares, a few others hold the rest.
_USUAL_SHARE = 1e-3


class Columns(NamedTuple):
    """`values` + `origin` are the columns as given, and `values` − `mean` are centred.

    Products are computed in the precision of the values.
    """

    values: np.ndarray
    origin: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, has_intercept: bool, dtype: type = np.float64) -> "Columns":
        origin = np.zeros(values.shape[1])
        rows: np.ndarray = np.asarray(sample(values), dtype)
        bearable = _HARMLESS_OFFSET[rows.itemsize] * np.ptp(rows, axis=0)
        if has_intercept and (np.abs(rows.mean(axis=0)) > bearable).any():
            origin = np.sort(rows, axis=0)[len(rows) // 2]
        if values.dtype != dtype or origin.any():
            values = subtract(values, origin.astype(dtype))
        if not has_intercept:
            return cls(values, origin, origin)
        sums = gram(values, np.ones((len(values), 1), dtype))[:, 0]
        return cls(values, origin, sums.astype(np.float64) / len(values))

    def in_float64(self) -> "Columns":
        return self._replace(values=subtract(self.values, np.zeros(len(self.mean))))

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Return the centred columns times `weights`."""
        rounded = weights.astype(self.values.dtype, copy=False)
        return multiply(self.values, rounded) - self.mean @ rounded

    def centred(self) -> np.ndarray:
        return self.values - self.mean

    def dot(self, others: np.ndarray, sums: np.ndarray | None = None) -> np.ndarray:
        """Return the centred columns' inner products with others, whose `sums` may be known."""
        products = gram(self.values, others.astype(self.values.dtype, copy=False))
        return products - np.outer(self.mean, others.sum(axis=0) if sums is None else sums)

    def has_outliers(self, squares: np.ndarray) -> bool:
        """Tell whether a few rows dwarf the others, given the centred columns' sums of squares."""
        shares = np.ptp(sample(self.values), axis=0)[squares > 0] ** 2 / squares[squares > 0]
        return bool(len(self.values) * shares.sum() < _USUAL_SHARE * len(shares))


def sample(values: np.ndarray, n_rows: int = _SAMPLE_ROWS) -> np.ndarray:
    return values[:: 1 + len(values) // n_rows]
