"""Cross-validate a table's α: one eigendecomposition of a fold serves every value.

The criterion is the general route's: what the held-out rows add to the training rows' loss.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.linalg import gram, gram_spectra
from sklearn_nnss02.glm.regression.cross_validation import RIDGE_STEPS, Search, summarize
from sklearn_nnss02.glm.regression.table.columns import Columns

_THREADED_SIZE = 60
_VALUES_AT_ONCE = 2**20


class Fold(NamedTuple):
    """The fit c = `signal` / (`values` + decay) adds cᵀ·`bend`·c − 2cᵀ·`pull` to the squares."""

    values: np.ndarray
    signal: np.ndarray
    bend: np.ndarray
    pull: np.ndarray

    def excess(self, decays: np.ndarray) -> np.ndarray:
        """Return what it adds under each of the (n_alphas, n_series) `decays`."""
        c = self.signal.T / (self.values + decays[..., None])
        bent = (c.reshape(-1, len(self.values)) @ self.bend).reshape(c.shape)
        return np.vecdot(c, bent - 2 * self.pull.T)


def tall_fold(
    columns: Columns,
    y: np.ndarray,
    products: np.ndarray,
    moments: np.ndarray,
    has_intercept: bool,
    rows: np.ndarray,
) -> Fold:
    """Hold out `rows`, given the centred series y, and the centred columns' products."""
    X, own = columns.values[rows] - columns.mean, y[rows]
    sums = X.sum(axis=0)
    drift = sums * has_intercept / (len(y) - len(rows))  # of the training rows' mean
    bend, pull = gram(X) + np.outer(drift, sums), X.T @ own + np.outer(drift, own.sum(axis=0))
    (values,), (vectors,) = gram_spectra((products - bend)[None])
    return Fold(values, vectors.T @ (moments - pull), vectors.T @ bend @ vectors, vectors.T @ pull)


def wide_fold(kernel: np.ndarray, y: np.ndarray, has_intercept: bool, rows: np.ndarray) -> Fold:
    """Hold out `rows`, given the products of all rows."""
    training = np.delete(np.arange(len(y)), rows)
    products = kernel[training]
    if has_intercept:
        products -= products.mean(axis=0)
        products -= products[:, training].mean(axis=1, keepdims=True)
        y = y - y[training].mean(axis=0)
    values, vectors = np.linalg.eigh(products[:, training])
    images = products[:, rows].T @ vectors
    centred = images - has_intercept * images.sum(axis=0) / len(y)
    return Fold(
        np.maximum(values, 0), vectors.T @ y[training], centred.T @ images, centred.T @ y[rows]
    )


def search_alpha(
    make_fold: Callable[[np.ndarray], Fold],
    folds: list[np.ndarray],
    decays: np.ndarray,
    variance: np.ndarray,
    total: np.ndarray,
    shape: tuple[int, ...],
) -> Search:
    """Search for a table of this `shape`. Each series has its `decays` at α = 1."""
    trials = np.outer(10 ** (np.array(RIDGE_STEPS) / 2), decays)
    chunks = np.array_split(
        trials, min(trials.size * min(shape) // _VALUES_AT_ONCE + 1, len(trials))
    )

    def losses(rows: np.ndarray) -> np.ndarray:
        return np.vstack(list(map(make_fold(rows).excess, chunks))) @ (0.5 / variance)

    summed = np.sum(thread_map(losses, folds, None if min(shape) > _THREADED_SIZE else 1), axis=0)
    by_step = dict(zip(RIDGE_STEPS, summed.tolist(), strict=True))
    return summarize(by_step, float(total @ (1 / variance)), shape[0] * len(total))
