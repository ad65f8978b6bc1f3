"""From distances to calibrated class scores.

A class's margin is (d − d_c)/(d + d_c), where d_c is the squared distance to its closest
prototype and d that to the closest of all. Its score is margin/temperature + ln prior.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.prototypes.metrics.distances import map_blocks, squared_distances
from sklearn_nnss02.prototypes.problem import Batch, Codebook, resample

# The Gaussian prior on the sharpness, 1/temperature. It decides only where the training rows are
# few or are separated without error, and the likelihood alone would go to infinity.
PRIOR_SHARPNESS, _PRIOR_PRECISION = 10.0, 0.1
# Held-out rows do not flatter the model, so they need less restraint.
HELD_OUT_BELIEF = PRIOR_SHARPNESS, _PRIOR_PRECISION / 10
# One number is well determined by this many rows.
_CALIBRATION_ROWS = 10_000
# Stands for ln 0: finite, but its exponential is 0.
_NEVER = -1000.0
# Margins must keep some say, even if they are useless on the training rows.
_LEAST_SHARPNESS = 1e-3
_MAX_NEWTON_STEPS = 30


def log_prior(prior: np.ndarray) -> np.ndarray:
    return np.log(prior, out=np.full(len(prior), _NEVER), where=prior > 0)


def class_margins(X: np.ndarray, codebook: Codebook, n_classes: int) -> np.ndarray:
    """Return the (n_classes, n_rows) margins of a block of rows. They lie in [−1, 0]."""
    return _margins(squared_distances(X, codebook), codebook.labels, n_classes)


@jit
def _margins(distances: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    n_rows = distances.shape[1]
    margins, least = np.empty((n_classes, n_rows)), np.empty(n_rows)
    for c in range(n_classes):
        for i in range(n_rows):
            margins[c, i] = least[i] = np.inf
    for p in range(len(labels)):
        c = labels[p]
        for i in range(n_rows):
            margins[c, i] = min(margins[c, i], distances[p, i])
            least[i] = min(least[i], distances[p, i])
    for c in range(n_classes):
        for i in range(n_rows):
            total = least[i] + margins[c, i]
            margins[c, i] = 2 * least[i] / total - 1 if total > 0 else 0.0
    return margins


@jit
def best_classes(scores: np.ndarray) -> np.ndarray:
    """Do ``scores.argmax(axis=0)``, which in NumPy takes as long as the distances."""
    best, highest = np.empty(scores.shape[1], np.intp), np.empty(scores.shape[1])
    for i in range(len(best)):
        best[i], highest[i] = 0, scores[0, i]
    for c in range(1, len(scores)):
        for i in range(len(best)):
            best[i] = c if scores[c, i] > highest[i] else best[i]
            highest[i] = max(highest[i], scores[c, i])
    return best


def fit_sharpness(
    batch: Batch, codebook: Codebook, log_priors: np.ndarray, belief: tuple[float, float]
) -> tuple[float, float]:
    """Return the most probable 1/temperature and its precision, given an earlier `belief`."""
    if len(batch.X) > _CALIBRATION_ROWS:
        batch = _stratified_sample(batch)
    belief = belief[0], max(belief[1], _PRIOR_PRECISION)
    margins = all_margins(batch.X, codebook, len(log_priors))
    return sharpness_of_margins(margins, batch, log_priors, belief)


def all_margins(X: np.ndarray, codebook: Codebook, n_classes: int) -> np.ndarray:
    by_row = map_blocks(lambda rows: class_margins(rows, codebook, n_classes).T, X, codebook)
    return np.ascontiguousarray(by_row.T)


def sharpness_of_margins(
    margins: np.ndarray,
    batch: Batch,
    log_priors: np.ndarray,
    belief: tuple[float, float],
) -> tuple[float, float]:
    """Do the work of `fit_sharpness` by Newton's method, on the given margins of the rows."""
    own = margins[batch.labels, np.arange(len(batch.X))]
    sharpness, precision = belief
    for _ in range(_MAX_NEWTON_STEPS):
        odds = np.exp(sharpness * margins + log_priors[:, None])
        mass = odds.sum(axis=0)
        odds *= margins
        mean = odds.sum(axis=0) / mass
        variance = np.einsum("ci,ci->i", odds, margins) / mass - mean * mean
        slope = batch.weights @ (mean - own) + belief[1] * (sharpness - belief[0])
        precision = max(batch.weights @ variance, 0.0) + belief[1]
        previous = sharpness
        sharpness = max(min(previous - slope / precision, 3 * previous), previous / 2)
        if abs(sharpness - previous) < 1e-2 * previous or sharpness < _LEAST_SHARPNESS:
            break
    return float(max(sharpness, _LEAST_SHARPNESS)), float(precision)


def _stratified_sample(batch: Batch) -> Batch:
    """Draw as many rows from a rare class as from a common one, and keep each class's weight."""
    mass = np.bincount(batch.labels, batch.weights)
    X, labels, _ = batch.take(resample(batch.weights / mass[batch.labels], _CALIBRATION_ROWS))
    return Batch(X, labels, mass[labels] / np.bincount(labels)[labels])
