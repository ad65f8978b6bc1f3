"""Hebbian learning, one row at a time. The kernels change the codebook in place."""

from collections.abc import Iterator

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.prototypes.metrics import matrices, relevances
from sklearn_nnss02.prototypes.metrics.distances import find_rivals, kind_of
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.training.cost import differentiate

# Multiplications between two returns to Python, where Ctrl-C is seen: under a tenth of a second.
_WORK_PER_CALL = 5e7
# Rows between two steps on the penalty, which costs as much as tens of rows do.
_ROWS_PER_RELAXATION = 64
_ENOUGH_STEPS = 500_000


def default_epochs(n_rows: int) -> int:
    """Return 30, or fewer where that would be more steps than a small model can use."""
    return min(max(_ENOUGH_STEPS // n_rows, 2), 30)


def winner_pass(
    batch: Batch, order: np.ndarray, codebook: Codebook, rate: float, metric_rate: float
) -> None:
    """Apply the rule of LVQ and RLVQ to the rows in `order`."""
    for rows in _portions(order, _WORK_PER_CALL / codebook.work_per_row):
        _move_winners(batch.X, batch.labels, rows, codebook, rate, metric_rate)


def gradient_pass(
    batch: Batch,
    order: np.ndarray,
    codebook: Codebook,
    rate: float,
    metric_rate: float,
    alpha: float,
    beta: float,
) -> None:
    """Step down the generalised LVQ cost of each row in `order`."""
    metric = codebook.metric
    size = _WORK_PER_CALL / codebook.work_per_row
    is_penalised = alpha * metric_rate > 0
    for rows in _portions(order, min(size, _ROWS_PER_RELAXATION) if is_penalised else size):
        _move_rivals(batch.X, batch.labels, rows, codebook, metric, rate, metric_rate, beta)
        if is_penalised and np.isfinite(metric).all():
            metric[:] = kind_of(metric).relax(metric, alpha * metric_rate * len(rows))


def _portions(order: np.ndarray, size: float) -> Iterator[np.ndarray]:
    step = max(int(size), 1)
    for start in range(0, len(order), step):
        raise_if_cancelled()
        yield order[start : start + step]


@jit
def _move_winners(
    X: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    codebook: Codebook,
    rate: float,
    metric_rate: float,
) -> None:
    prototypes = codebook.prototypes
    distances, by_metric = np.empty((len(prototypes), 1)), np.empty(X.shape[1])
    for i in order:
        relevances.fill_distances(X[i : i + 1], codebook, distances)
        winner = 0
        for p in range(len(prototypes)):
            winner = p if distances[p, 0] < distances[winner, 0] else winner
        sign = 1.0 if codebook.labels[winner] == labels[i] else -1.0
        for k in range(X.shape[1]):
            delta = relevances.difference(X[i, k], prototypes[winner, k])
            prototypes[winner, k] += sign * rate * delta
            by_metric[k] = sign * delta * delta
        if metric_rate > 0:
            relevances.descend(codebook.metric, by_metric, metric_rate)


@jit
def _move_rivals(
    X: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    codebook: Codebook,
    metric: np.ndarray,
    rate: float,
    metric_rate: float,
    beta: float,
) -> None:
    """`metric` is the codebook's. As an argument, it lets numba drop the other kind's branches."""
    distances, weight = np.empty((len(codebook.prototypes), 1)), np.ones(1)
    winners, slopes = np.empty((2, 1), np.intp), np.empty((2, 1))
    by_prototypes, by_metric = np.zeros(codebook.prototypes.shape), np.zeros(metric.shape)
    for i in order:
        row = X[i : i + 1]
        if metric.ndim == 1:
            relevances.fill_distances(row, codebook, distances)
        else:
            matrices.fill_distances(row, codebook, distances)
        find_rivals(distances, labels[i : i + 1], codebook.labels, winners, slopes)
        differentiate(slopes, weight, beta)
        if metric.ndim == 1:
            relevances.add_gradient(row, codebook, winners, slopes, by_prototypes, by_metric)
            if metric_rate > 0:
                relevances.descend(metric, by_metric, metric_rate)
            by_metric.fill(0.0)
        else:
            matrices.add_gradient(row, codebook, winners, slopes, by_prototypes, by_metric)
            for p in winners[:, 0]:
                omega = metric[codebook.owners[p]].ravel()
                _spend(omega, by_metric[codebook.owners[p]].ravel(), metric_rate)
                matrices.normalise(omega)
        for p in winners[:, 0]:
            _spend(codebook.prototypes[p], by_prototypes[p], rate)


@jit
def _spend(parameters: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    """Step down the gradient, and clear it for the next row."""
    for k in range(len(parameters)):
        parameters[k] -= rate * gradient[k]
        gradient[k] = 0
