"""The steps of DynamicLVQ: counting errors and adding prototypes."""

import numpy as np

from sklearn_nnss02.prototypes.metrics.distances import closest_prototypes
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.training.seeding import fill_missing


def error_rate(batch: Batch, codebook: Codebook) -> float:
    is_wrong = codebook.labels[closest_prototypes(batch.X, codebook)] != batch.labels
    return float(batch.weights @ is_wrong / batch.weights.sum())


def grow(batch: Batch, codebook: Codebook, limit: int, min_errors: int = 1) -> Codebook:
    """Return a copy with a new prototype for each class that has errors, the worst first."""
    winners = closest_prototypes(batch.X, codebook)
    wrong = np.flatnonzero(codebook.labels[winners] != batch.labels)
    groups = []
    for label in np.unique(batch.labels[wrong]):
        rows = wrong[batch.labels[wrong] == label]
        rows = rows[winners[rows] == np.bincount(winners[rows], batch.weights[rows]).argmax()]
        if len(rows) >= min_errors:
            groups.append(batch.take(rows))
    groups.sort(key=lambda group: -group.weights.sum())
    groups = groups[: max(limit - len(codebook.labels), 0)]
    means = [weights @ fill_missing(X, weights) / weights.sum() for X, _, weights in groups]
    labels = np.concatenate([codebook.labels, *(group.labels[:1] for group in groups)])
    prototypes = np.vstack([codebook.prototypes, *means])
    return Codebook(prototypes, labels, codebook.metric, np.zeros_like(labels))
