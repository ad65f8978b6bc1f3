"""A table's columns, centred without a copy where that costs no digits."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs

from sklearn_nnss02.glm.linalg import gram, multiply

# Rows that tell where the columns lie.
_SAMPLE_ROWS = 16
# By the size of a value: the distance from zero, in ranges of the sample, that products can bear.
_HARMLESS_OFFSET = {4: 0.5, 8: 8.0}
# Between this range and its reciprocal, a column's products stay inside float32's range.
_FLOAT32_RANGE = 1e8


class Columns(NamedTuple):
    """`values` + `origin` are the columns as given, and `values` − `mean` are centred.

    Products are computed in the precision of the values.
    """

    values: np.ndarray
    origin: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, has_intercept: bool) -> "Columns":
        origin = np.zeros(values.shape[1])
        if not has_intercept:
            return cls(values, origin, origin)
        sample = _sample(values)
        bearable = _HARMLESS_OFFSET[values.itemsize] * np.ptp(sample, axis=0)
        if (np.abs(sample.mean(axis=0)) > bearable).any():
            origin = np.sort(sample, axis=0)[len(sample) // 2]
            values = values - origin
        sums = gram(values, np.ones((len(values), 1), values.dtype))[:, 0]
        return cls(values, origin, sums.astype(np.float64) / len(values))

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

    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the centred columns' Gram matrix, and the lengths that decide its rounding."""
        products = gram(self.values)
        lengths, update = np.sqrt(products.diagonal()), get_blas_funcs("ger", [products])
        centred = update(-len(self.values), self.mean, self.mean, a=products.T, overwrite_a=True)
        return centred.T, lengths

    def kernel(self, is_centred: bool) -> np.ndarray:
        """Return the rows' inner products. A constant lifts the direction that centring takes."""
        kernel = gram(self.values.T)
        if is_centred:
            means = kernel.mean(axis=0)
            kernel -= means - (kernel.trace() - means.sum()) / kernel.size
            kernel -= (means - means.mean())[:, None]
        return kernel


def suits_float32(X: np.ndarray, y: np.ndarray) -> bool:
    """Guess whether float32 has the range for a table, and whether its columns are independent.

    Columns of two values are often one-hot, and then add up to the intercept.
    """
    sample = _sample(X)
    lowest, highest = sample.min(axis=0), sample.max(axis=0)
    ranges = np.append(highest - lowest, np.ptp(_sample(y), axis=0))
    n_indicators = ((sample == lowest) | (sample == highest)).all(axis=0).sum()
    is_in_range = ranges.max() < _FLOAT32_RANGE and ranges.min() > 1 / _FLOAT32_RANGE
    return bool(is_in_range and n_indicators < 2)


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // _SAMPLE_ROWS]
