"""Starting prototypes and matrices, which depend on the data alone."""

import math

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.prototypes.problem import Batch, resample

# Enough rows to place a prototype to a few per cent of its cluster's spread.
_ROWS_PER_PROTOTYPE = 500
# A cut needs only a rough principal axis.
_POWER_ITERATIONS = 3
_ROWS_FOR_AXES = 1000
# The rows' own spread only supplies the axes that the class means leave open.
_WITHIN_SHARE = 0.1


def seed_prototypes(batch: Batch, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `counts[c]` prototypes for each class c in the batch, and their classes."""
    order = np.argsort(batch.labels, kind="stable")
    bounds = np.searchsorted(batch.labels[order], np.arange(len(counts) + 1))
    prototypes, labels = [np.empty((0, batch.X.shape[1]))], []
    for label in np.flatnonzero((counts > 0) & (np.diff(bounds) > 0)):
        X, _, weights = batch.take(order[bounds[label] : bounds[label + 1]])
        prototypes.append(cluster_means(fill_missing(X, weights), weights, counts[label]))
        labels += [label] * len(prototypes[-1])
    return np.concatenate(prototypes), np.array(labels, dtype=np.intp)


def fill_missing(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Put each column's mean in place of its missing values, or 0 if it has no others."""
    is_missing = np.isnan(X)
    if not is_missing.any():
        return X
    sums, mass = weights @ np.where(is_missing, 0.0, X), weights @ ~is_missing
    return np.where(is_missing, np.divide(sums, mass, out=sums, where=mass > 0), X)


def cluster_means(X: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Halve the widest cluster across its principal axis until there are `count` of them.

    There are fewer if X has fewer distinct rows (Boley 1998).
    """
    clusters = [np.arange(len(X))]
    if len(X) > _ROWS_PER_PROTOTYPE * count:
        clusters = [np.unique(resample(weights, _ROWS_PER_PROTOTYPE * count))]
    summaries = [_summarise(X, weights, clusters[0])]
    while len(clusters) < count:
        widest = max(range(len(clusters)), key=lambda index: summaries[index][1])
        mean, scatter, farthest = summaries[widest]
        if scatter == 0:
            break
        rows = clusters[widest]
        is_above = _is_above_cut(X, weights, rows, mean, X[farthest] - mean)
        if not 0 < np.count_nonzero(is_above) < len(rows):  # they differ by rounding only
            break
        del clusters[widest], summaries[widest]
        for half in rows[is_above], rows[~is_above]:
            clusters.append(half)
            summaries.append(_summarise(X, weights, half))
    return np.array([mean for mean, _, _ in summaries])


@jit
def _summarise(
    X: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, float, int]:
    """Return the rows' mean, their scatter (exactly 0 if all are equal) and the farthest."""
    mean, mass = np.zeros(X.shape[1]), 0.0
    for i in rows:
        mass += weights[i]
        for k in range(len(mean)):
            mean[k] += weights[i] * (X[i, k] - X[rows[0], k])
    for k in range(len(mean)):
        mean[k] = X[rows[0], k] + mean[k] / mass
    scatter, largest, farthest = 0.0, 0.0, rows[0]
    for i in rows:
        distance = 0.0
        for k in range(len(mean)):
            distance += (X[i, k] - mean[k]) ** 2
        scatter += weights[i] * distance
        if distance > largest:
            largest, farthest = distance, i
    return mean, scatter, farthest


@jit
def _is_above_cut(
    X: np.ndarray, weights: np.ndarray, rows: np.ndarray, mean: np.ndarray, axis: np.ndarray
) -> np.ndarray:
    """Turn `axis` toward the principal one, and tell which rows lie beyond the mean on it."""
    is_above = np.empty(len(rows), np.bool_)
    for _ in range(_POWER_ITERATIONS + 1):
        following, mass = np.zeros(len(axis)), 0.0
        for n, i in enumerate(rows):
            height = 0.0
            for k in range(len(axis)):
                height += (X[i, k] - mean[k]) * axis[k]
            is_above[n] = height > 0
            mass += weights[i] * abs(height)
            for k in range(len(axis)):
                following[k] += weights[i] * height * (X[i, k] - mean[k])
        for k in range(len(axis)):
            axis[k] = following[k] / mass
    return is_above


def seed_matrix(batch: Batch, rank: int) -> np.ndarray:
    """Return a starting Ω: the identity, or else the axes along which the classes differ."""
    n_features = batch.X.shape[1]
    if rank >= n_features:
        return np.eye(n_features) / math.sqrt(n_features)
    if len(batch.X) > _ROWS_FOR_AXES:
        batch = batch.take(resample(batch.weights, _ROWS_FOR_AXES))
        batch = batch._replace(weights=np.ones(len(batch.X)))
    X, shares = fill_missing(batch.X, batch.weights), batch.weights / batch.weights.sum()
    X = X - shares @ X
    members = (batch.labels == np.unique(batch.labels)[:, None]) * shares
    between = members @ X / np.sqrt(members.sum(axis=1, keepdims=True))
    within = _WITHIN_SHARE * np.sqrt(shares)[:, None] * X
    spread = np.concatenate([between, within, np.zeros((rank, n_features))])  # `rank` rows at least
    axes = randomized_svd(spread, rank, n_iter=2, transpose=False, random_state=0)[2]
    return axes / math.sqrt(rank)
