"""Minimise F = L + αR over the prototypes and the metric at once, by L-BFGS or Adam."""

import math
from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.optimize.first_order import adam_rate, adam_step
from sklearn_nnss02.optimize.lbfgs import iterate_lbfgs
from sklearn_nnss02.prototypes.metrics.distances import kind_of
from sklearn_nnss02.prototypes.problem import Batch, Codebook, visiting_order
from sklearn_nnss02.prototypes.training.cost import loss_and_gradient

# The cost has kinks, at which one iteration may gain little, so progress is judged over several.
_PROGRESS_WINDOW = 5
# Minibatches grow with the data, up to a size beyond which the gradient gets no more useful.
_STEPS_PER_EPOCH, _SMALLEST_BATCH, _LARGEST_BATCH = 32, 32, 512
# A fit has only about a thousand steps, so the second moment forgets sooner than is usual.
_ADAM_DECAYS = 0.9, 0.99
_ADAM_FLOOR = 1e-12


class FlatObjective(NamedTuple):
    """F as a function of one unconstrained vector.

    A unit step in that vector moves the prototypes by `prototype_step` and the metric's free
    parameters by `metric_step`. A `metric_step` of zero fixes the metric.
    """

    start: Codebook
    alpha: float
    beta: float
    prototype_step: float
    metric_step: float

    def flat_start(self) -> np.ndarray:
        parts = [self.start.prototypes / self.prototype_step]
        if self.metric_step:
            parts.append(kind_of(self.start.metric).to_free(self.start.metric) / self.metric_step)
        return np.concatenate(parts, axis=None)

    def codebook(self, flat: np.ndarray) -> Codebook:
        prototypes, labels, metric, owners = self.start
        if self.metric_step:
            metric = kind_of(metric).from_free(self._free(flat))
        prototypes = flat[: prototypes.size].reshape(prototypes.shape) * self.prototype_step
        return Codebook(prototypes, labels, metric, owners)

    def _free(self, flat: np.ndarray) -> np.ndarray:
        return self.metric_step * flat[self.start.prototypes.size :].reshape(
            self.start.metric.shape
        )

    def __call__(self, flat: np.ndarray, batch: Batch) -> tuple[float, np.ndarray]:
        codebook = self.codebook(flat)
        value, by_prototypes, by_metric = loss_and_gradient(batch, codebook, self.beta)
        by_prototypes *= self.prototype_step
        if not self.metric_step:
            return value, by_prototypes.ravel()
        kind = kind_of(codebook.metric)
        if self.alpha:
            penalty, slope = kind.penalty(codebook.metric)
            value, by_metric = value + self.alpha * penalty, by_metric + self.alpha * slope
        by_free = kind.free_gradient(self._free(flat), codebook.metric, by_metric)
        by_free *= self.metric_step
        return value, np.concatenate([by_prototypes, by_free], axis=None)


def descend_lbfgs(
    objective: FlatObjective, batch: Batch, max_iter: int, tol: float
) -> tuple[Codebook, int]:
    """Descend until an iteration gains less than `tol` on average. Return the iterations too."""
    batch = batch._replace(weights=batch.weights / batch.weights.sum())
    points = iterate_lbfgs(lambda flat: objective(flat, batch), objective.flat_start())
    recent: deque[float] = deque([math.inf], _PROGRESS_WINDOW + 1)
    for point in islice(points, max_iter + 1):
        recent.append(point.value)
        if recent[0] - point.value < tol * _PROGRESS_WINDOW:
            break
    return objective.codebook(point.x), point.n_iter


def descend_adam(
    objective: FlatObjective, batch: Batch, n_epochs: int, random: np.random.RandomState | None
) -> Codebook:
    """Take Adam steps on minibatches, at a rate that falls from 1 to 0."""
    n_rows = len(batch.X)
    n_steps = math.ceil(
        n_rows / min(max(n_rows // _STEPS_PER_EPOCH, _SMALLEST_BATCH), _LARGEST_BATCH)
    )
    flat = objective.flat_start()
    mean, mean_square = np.zeros((2, len(flat)))
    step = 0
    for epoch in range(n_epochs):
        for rows in np.array_split(visiting_order(batch.weights, n_rows, epoch, random), n_steps):
            raise_if_cancelled()
            weights = np.full(len(rows), 1 / len(rows))
            _, gradient = objective(flat, Batch(batch.X.take(rows, 0), batch.labels[rows], weights))
            rate = 1 - step / (n_epochs * n_steps)
            step += 1
            rate = adam_rate(rate, step, *_ADAM_DECAYS)
            adam_step(flat, gradient, mean, mean_square, rate, *_ADAM_DECAYS, _ADAM_FLOOR)
    if not np.isfinite(mean_square).all():
        raise ValueError("Training diverged. Lower the learning rates.")
    return objective.codebook(flat)
