"""The arrays that the solvers work on, all in standardised units."""

from typing import NamedTuple

import numpy as np

# The fractional parts of its multiples cover [0, 1) evenly.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Batch(NamedTuple):
    """Training rows. X is C-contiguous float64, with NaN where a value is missing."""

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(self.X[rows], self.labels[rows], self.weights[rows])


class Codebook(NamedTuple):
    """Labelled prototypes and their metric.

    The metric is a vector of relevances λ, or a stack of matrices Ω, (n_matrices, rank,
    n_features), of which prototype p uses number `owners[p]`.
    """

    prototypes: np.ndarray
    labels: np.ndarray
    metric: np.ndarray
    owners: np.ndarray

    @property
    def work_per_row(self) -> int:
        """The multiplications that one row's distances may take."""
        return self.prototypes.size * (1 if self.metric.ndim == 1 else self.metric.shape[1])


def resample(weights: np.ndarray, count: float, offset: float = 0.5) -> np.ndarray:
    """Return about `count` ascending row numbers, each row in proportion to its weight.

    This is systematic sampling: equal weights and a count of all rows give each row once.
    """
    ends = np.cumsum(weights)
    ends = (ends * (count / ends[-1]) + offset).astype(np.intp)
    return np.repeat(np.arange(len(weights)), ends - np.concatenate([[0], ends[:-1]]))


def deal_folds(batch: Batch, n_folds: int) -> np.ndarray:
    """Return each row's fold, or −1 if its class has no other row to learn from.

    The distinct rows of each class are dealt out in their order along an oblique line. So copies
    share a fold, and neither the order of the rows nor their weights have a say.
    """
    heights = np.nansum(batch.X * np.sin(1 + np.arange(batch.X.shape[1])), axis=1)
    distinct, ranks = np.unique(batch.labels + 1j * heights, return_inverse=True)
    has_others = np.bincount(distinct.real.astype(np.intp)) > 1
    return np.where(has_others[batch.labels], ranks % n_folds, -1)


def visiting_order(
    weights: np.ndarray, count: float, epoch: int, random: np.random.RandomState | None
) -> np.ndarray:
    """Return the rows of one pass: shuffled, or in their order if `random` is None.

    A heavy row is visited more often rather than with a longer step, which could overshoot.
    A light row is visited in some epochs only.
    """
    order = resample(weights, count, (0.5 + epoch * _GOLDEN_RATIO) % 1)
    return order if random is None else random.permutation(order)
