"""The generalised LVQ cost L = Σ weight·sigmoid(β·μ), with μ = (d₁ − d₂)/(d₁ + d₂).

d₁ is the squared distance to the closest prototype of the row's class, d₂ to that of another.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02._core.vectormath import exp
from sklearn_nnss02.prototypes.metrics.distances import (
    find_rivals,
    kind_of,
    row_blocks,
    squared_distances,
)
from sklearn_nnss02.prototypes.problem import Batch, Codebook

# A row this far out on the sigmoid's tails pulls with a millionth of the greatest force.
_NEGLIGIBLE = 2.5e-7


def loss_and_gradient(
    batch: Batch, codebook: Codebook, beta: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return L, and its gradients by the prototypes and by the metric."""
    add_gradient = kind_of(codebook.metric).add_gradient
    gradients = np.zeros(codebook.prototypes.shape), np.zeros(codebook.metric.shape)
    loss = 0.0
    for rows in row_blocks(len(batch.X), codebook.prototypes):
        raise_if_cancelled()
        X, labels, weights = batch.take(rows)
        winners, closest = np.empty((2, len(X)), np.intp), np.empty((2, len(X)))
        find_rivals(squared_distances(X, codebook), labels, codebook.labels, winners, closest)
        loss += differentiate(closest, weights, beta)
        add_gradient(X, codebook, winners, closest, *gradients)
    return loss, *gradients


@jit
def differentiate(closest: np.ndarray, weights: np.ndarray, beta: float) -> float:
    """Return L, and replace d₁ and d₂ by L's derivatives by them.

    A row counts as undecided, and pulls at nothing, if it lies on both prototypes or lacks one.
    """
    loss = 0.0
    for i in range(len(weights)):
        right, wrong = closest[0, i], closest[1, i]
        is_defined = (right + wrong > 0) & (right + wrong < np.inf)
        inverse = 1 / (right + wrong)
        mu = (right - wrong) * inverse if is_defined else 0.0
        sigmoid = 1 / (1 + exp(-beta * mu))
        loss += weights[i] * sigmoid
        steepness = sigmoid * (1 - sigmoid)
        pulls = is_defined & (steepness > _NEGLIGIBLE)
        slope = weights[i] * beta * steepness * inverse
        closest[0, i] = slope * (1 - mu) if pulls else 0.0
        closest[1, i] = -slope * (1 + mu) if pulls else 0.0
    return loss
